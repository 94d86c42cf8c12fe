"""``gpucad demo``: the whole path on synthetic volumes, with no data of the user's."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import nibabel
import numpy as np
import pandas as pd

from gpucad.atomic import atomic_path
from gpucad.choices import BackendName, Label
from gpucad.commands.run import AnyPath, user_path
from gpucad.commands.score import score
from gpucad.commands.summary import Summary
from gpucad.commands.train import train
from gpucad.errors import InputError
from gpucad.phantoms import Phantom, phantom, wide_phantom

NOTICE = "SYNTHETIC: these are generated speckle phantoms, and say nothing about real accuracy."

_NOTICE_FILE = "SYNTHETIC.txt"
_LESIONS = "lesions.csv"
_VOLUMES_A_CLASS = {"train": 10, "test": 4}
_LABELS: tuple[Label, ...] = ("benign", "malignant")


def demo(
    output: AnyPath | None = None,
    *,
    backend: BackendName = "auto",
    quiet: bool = False,
    summary: Summary | None = None,
) -> pd.DataFrame:
    """Make a small archive of 3D phantoms, train on some and score the others.

    A wide phantom with three lesions is also searched, with no prompt.

    Parameters
    ----------
    output
        A new or empty folder, or an earlier demo's, to keep the archive, model and scores in.

    Returns
    -------
    pandas.DataFrame
        The scores of the unseen phantoms, with their true labels. ``attrs["lesions"]`` holds the
        columns of the wide phantom's lesions table.
    """
    if output is None:
        with TemporaryDirectory(prefix="gpucad-demo-") as folder:
            return demo(folder, backend=backend, quiet=quiet, summary=summary)
    root = user_path(output)
    root.mkdir(parents=True, exist_ok=True)
    if any(root.iterdir()) and not (root / _NOTICE_FILE).exists():
        raise InputError(f"{root} is not empty: give the demo a new folder")
    (root / _NOTICE_FILE).write_text(f"{NOTICE}\n", encoding="utf-8")
    _make_archive(root)
    _write(wide_phantom(), root / "wide" / "phantom.nii.gz", with_mask=False)
    searching: dict[str, Any] = {"backend": backend, "overwrite": True, "quiet": quiet}
    score(root / "wide", root / "wide.csv", model="breast", lesions=root / _LESIONS, **searching)

    model = root / "model.json"
    train(root / "train", model, recipe="ovarian", backend=backend, overwrite=True, quiet=quiet)
    scores = score(
        root / "test",
        root / "scores.csv",
        model=model,
        backend=backend,
        quiet=quiet,
        summary=summary,
    )
    scores.attrs["lesions"] = pd.read_csv(root / _LESIONS).to_dict("list")
    return scores


def describe_demo(scores: pd.DataFrame) -> str:
    """Set the demo's predictions beside the truth."""
    shown = scores[["id", "label", "prediction", "probability", "worst_slice"]]
    right = (scores["prediction"] == scores["label"]).sum()
    sizes = ["lesion", "depth_mm", "long_mm", "short_mm", "volume_mm3", "confidence"]
    lesions = pd.DataFrame(scores.attrs["lesions"])[sizes]
    return (
        "Lesions found in a wide volume, with no prompt:\n"
        f"{lesions.to_string(index=False, float_format='{:.2f}'.format)}\n\n"
        f"{shown.to_string(index=False, float_format='{:.3f}'.format)}\n\n"
        f"{right} of {len(scores)} unseen synthetic volumes were called correctly.\n{NOTICE}"
    )


def _make_archive(root: Path) -> None:
    folders = [
        (root / part / label, label)
        for part, count in _VOLUMES_A_CLASS.items()
        for label in _LABELS
        for _ in range(count)
    ]
    for seed, (folder, label) in enumerate(folders):
        _write(phantom(label, seed), folder / f"phantom_{seed:02}.nii.gz", with_mask=True)


def _write(volume: Phantom, path: Path, with_mask: bool) -> None:
    files = {path: volume.pixels}
    if with_mask:
        files[path.with_name(path.name.replace(".", "_mask.", 1))] = volume.mask.view(np.uint8)
    for target, voxels in files.items():
        image = nibabel.Nifti1Image(voxels.T, np.diag([*volume.spacing[::-1], 1]))
        image.header.set_xyzt_units("mm")
        with atomic_path(target) as draft:
            nibabel.save(image, draft)
