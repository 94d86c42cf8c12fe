"""How well lesions are found and outlined, in real images and in stand-in volumes.

    python benchmarks/detection_accuracy.py FITS [--volumes N] [--seed N]

FITS is the folder that scripts/fit_networks.py and scripts/build_breast_model.py wrote. Nothing is
scored by a network that has seen its patient.
"""

import argparse
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest import mock

import numpy as np
import pandas as pd
from held_out import CORNERS, RUN, read_images, without
from scipy import ndimage
from stand_ins import SPACING, stand_in

import cpu_fallback
import gpucad
from gpucad.lesions import Box, whole_window
from gpucad.segmentation import search
from gpucad.segmentation.outline import Prompt, outline_lesions
from gpucad.segmentation.overlap import dice
from gpucad.segmentation.steps import IMAGE

ABLATIONS = {
    "all steps": {},
    "no diffusion or sticks": {"diffusion_steps": 0, "stick_length": 1},
    "no blend": {"blend_weights": (0, 0)},
    "no level set": {"level_set_steps": 0},
}
CONFIDENCES = (0.7, 0.8, 0.9, 0.95, 0.98)
# Stand-ins take their normal tissue in turn from a hospital that was seen, and one that was not.
TISSUES = ("bus-uclm", "busi")


def blind_ellipsoid(box: Box, shape: tuple[int, ...]) -> np.ndarray:
    """What a box alone says: an ellipsoid across three quarters of it."""
    mask = np.zeros(shape, bool)
    inside = mask[box.window]
    offsets = np.ix_(*((2 * np.arange(size) + 1) / size - 1 for size in inside.shape))
    inside[...] = sum(offset**2 for offset in offsets) < 0.75**2
    return mask


def from_boxes(lesions: pd.DataFrame) -> dict[str, float]:
    scores = []
    for row in lesions.itertuples():
        scan, truth = gpucad.read(row.image), gpucad.read(row.mask).pixels > 0
        box = Box(*(int(getattr(row, corner)) for corner in CORNERS))
        scores.append({"blind ellipse": dice(blind_ellipsoid(box, truth.shape), truth)})
        for name, changes in ABLATIONS.items():
            (found,) = outline_lesions([Prompt(scan, box)], cpu_fallback, replace(IMAGE, **changes))
            mask = found[0].within(whole_window(truth.shape)) if isinstance(found, list) else False
            scores[-1][name] = dice(mask, truth)
    return pd.DataFrame(scores).mean().round(3).to_dict()


def unprompted(images: pd.DataFrame, model: gpucad.Model) -> None:
    scores = gpucad.score(images[["image"]], model=model, **RUN)
    overlaps = [
        dice(gpucad.segment(gpucad.read(row.image)), gpucad.read(row.mask).pixels > 0)
        if row.mask
        else np.nan
        for row in images.itertuples()
    ]
    found = images.assign(
        dice=overlaps,
        no_lesion=(scores["status"] == "no-lesion").to_numpy(),
        malignant_call=(scores["prediction"] == "malignant").to_numpy(),
    )
    for keys in ["hospital", "label"], "label", "hospital":
        print(found.groupby(keys)[["dice", "no_lesion", "malignant_call"]].mean().round(3), "\n")


def searched(volume, model: gpucad.Model) -> pd.DataFrame:
    """Return a volume's findings, each with the true lesion that its middle lies in, or 0."""
    with mock.patch.object(search, "CONFIDENCE", min(CONFIDENCES)):
        found = gpucad.find_lesions(volume.pixels, spacing=SPACING, model=model, backend="cpu")
    middles = [((found[f"{a}0"] + found[f"{a}1"]) // 2).to_numpy(int) for a in "zyx"]
    return found.assign(truth=volume.labels[tuple(middles)])


def loosened(tight: tuple[slice, ...], shape: tuple[int, ...], rng: np.random.Generator) -> Box:
    """Loosen bounds by 2 to 40% a side."""
    bounds = np.array([(side.start, side.stop) for side in tight])
    slack = np.rint(rng.uniform(0.02, 0.4, (3, 2)) * np.diff(bounds) * (-1, 1)).astype(int)
    return Box.of(
        tuple(slice(*side) for side in (bounds + slack).clip(0, np.c_[list(shape)]).tolist())
    )


def boxed(volume, model: gpucad.Model, rng: np.random.Generator) -> list[dict[str, float]]:
    """Outline and call each true lesion from a loose box, whole and on its central slice."""
    rows = []
    for number, tight in enumerate(ndimage.find_objects(volume.labels), start=1):
        box, truth = loosened(tight, volume.labels.shape, rng), volume.labels == number
        middle = (tight[0].start + tight[0].stop) // 2
        with TemporaryDirectory() as scratch:
            np.save(path := Path(scratch, "volume.npy"), volume.pixels)
            boxes = pd.DataFrame([box, box._replace(z0=middle, z1=middle + 1)])
            manifest = boxes.assign(id=["whole", "central"], image=str(path))
            whole, central = gpucad.score(manifest, model=model, spacing=SPACING, **RUN)[
                "prediction"
            ]
        rows.append(
            {
                "Dice": dice(gpucad.segment(volume.pixels, box, SPACING, "cpu"), truth),
                "blind ellipsoid": dice(blind_ellipsoid(box, truth.shape), truth),
                "call as the central slice's": whole == central,
                "review": whole == "review",
            }
        )
    return rows


def turned(volume, model: gpucad.Model) -> float:
    """Return how far a lesion's probability moves when stored upside down, or coronally."""
    coronal = volume.pixels.transpose(1, 0, 2), (SPACING[1], SPACING[0], SPACING[2])
    upright, *others = (
        gpucad.find_lesions(pixels, spacing=spacing, model=model, backend="cpu")["probability"]
        for pixels, spacing in (
            (volume.pixels, SPACING),
            (volume.pixels[:, ::-1], SPACING),
            coronal,
        )
    )
    return max(np.abs(other - upright).fillna(1).to_numpy().max(initial=0) for other in others)


def volumes(images: pd.DataFrame, model: gpucad.Model, count: int, seed: int) -> None:
    findings, outlines, moves, rng = [], [], [], np.random.default_rng(seed)
    for number in range(count):
        tissue = TISSUES[number % 2]
        volume = stand_in(images.query("label != 'normal' or hospital == @tissue"), seed + number)
        findings.append(searched(volume, model).assign(volume=number, tissue=tissue))
        outlines += boxed(volume, model, rng)
        moves += [turned(volume, model)] if number < 4 else []
    found = pd.concat(findings)
    print(f"{count} stand-ins, {len(outlines)} lesions")
    for least in sorted({*CONFIDENCES, search.CONFIDENCE}):
        kept = found[found["confidence"] >= least]
        hits = len(kept.query("truth > 0").drop_duplicates(["volume", "truth"]))
        default = " (default)" if least == search.CONFIDENCE else ""
        false = kept[(kept["truth"] == 0) | kept.duplicated(["volume", "truth"])]
        rates = (2 * false["tissue"].value_counts() / count).round(2).to_dict()
        print(f"  confidence {least}{default}: {hits / len(outlines):.0%} found; false: {rates}")
    print("  from boxes:", pd.DataFrame(outlines).mean().round(3).to_dict())
    print(f"  stored otherwise, a probability moves by at most {max(moves):.3f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("fits", type=Path)
    parser.add_argument("--volumes", type=int, default=48)
    parser.add_argument("--seed", type=int, default=1000)
    arguments = parser.parse_args()
    images = read_images(arguments.fits)
    for hospital in ("busi", "bus-uclm", "oasbud"):
        with without(arguments.fits, hospital):
            lesions = images.query("hospital == @hospital and mask != ''")
            print(f"{hospital} left out, from boxes:", from_boxes(lesions), flush=True)
    unseen = images.query("unseen_by_busi")
    with without(arguments.fits, "busi") as model:
        print("\nWith no prompt. Rows of bus-uclm are unseen patients of a hospital that was seen.")
        unprompted(unseen, model)
        volumes(unseen, model, arguments.volumes, arguments.seed)


if __name__ == "__main__":
    main()
