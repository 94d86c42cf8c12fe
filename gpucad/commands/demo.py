"""``gpucad demo``: the whole path on synthetic volumes, with no data of the user's."""

from pathlib import Path
from tempfile import TemporaryDirectory

import nibabel
import numpy as np
import pandas as pd

from gpucad.atomic import atomic_path
from gpucad.commands.run import AnyPath, user_path
from gpucad.commands.score import score
from gpucad.commands.summary import Summary
from gpucad.commands.train import train
from gpucad.errors import InputError
from gpucad.phantoms import phantom
from gpucad.words import BackendName, Label

NOTICE = "SYNTHETIC: these are generated speckle phantoms, and say nothing about real accuracy."

_NOTICE_FILE = "SYNTHETIC.txt"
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

    Parameters
    ----------
    output
        A new or empty folder, or an earlier demo's, to keep the archive, model and scores in.

    Returns
    -------
    pandas.DataFrame
        The scores of the unseen phantoms, with their true labels.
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

    model = root / "model.json"
    train(root / "train", model, recipe="ovarian", backend=backend, overwrite=True, quiet=quiet)
    return score(
        root / "test",
        root / "scores.csv",
        model=model,
        backend=backend,
        quiet=quiet,
        summary=summary,
    )


def describe_demo(scores: pd.DataFrame) -> str:
    """Set the demo's predictions beside the truth."""
    shown = scores[["id", "label", "prediction", "probability", "worst_slice"]]
    right = (scores["prediction"] == scores["label"]).sum()
    return (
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
        volume = phantom(label, seed)
        affine = np.diag([*volume.spacing[::-1], 1])
        for ending, voxels in ("", volume.pixels), ("_mask", volume.mask.astype(np.uint8)):
            image = nibabel.Nifti1Image(voxels.T, affine)
            image.header.set_xyzt_units("mm")
            with atomic_path(folder / f"phantom_{seed:02}{ending}.nii.gz") as draft:
                nibabel.save(image, draft)
