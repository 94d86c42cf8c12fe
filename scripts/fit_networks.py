"""Fit the three networks, on all the data and without each hospital in turn.

    python scripts/fit_networks.py DATA FITS [--only NAME...]

DATA holds the public sets that docs/model-card.md lists. FITS receives a folder of graphs for each
fit, and images.csv, which says what each left out. A graph that exists is kept. To ship a fit, copy
FITS/all/*.onnx to gpucad/networks, and run build_breast_model.py.
"""

import argparse
import os
from pathlib import Path

import cv2
import torch
from fitting.examples import Examples
from fitting.export import export
from fitting.images import HOSPITALS, left_out, list_images, read_brains
from fitting.resnet import pretrained
from fitting.training import batch_of, fit

import gpucad

# Each network's batches and greatest learning rate.
SCHEDULES = {"search": (3000, 1e-3), "lesion": (2400, 8e-4), "overview": (1200, 1.5e-3)}
# Multirez comes first: the networks fitted without it compute its masks for the other fits.
FITS = ("multirez", "busi", "bus-uclm", "oasbud", "all")
# These sets are only ever tested from boxes.
UNSEARCHED = ("bus-uclm", "oasbud")


def fit_one(data: Path, fits: Path, name: str) -> None:
    images = list_images(data, fits / "masks")
    examples = Examples(images[~left_out(images, name)], read_brains(data), seed=0)
    (fits / name).mkdir(parents=True, exist_ok=True)
    for form, schedule in SCHEDULES.items():
        path = fits / name / f"{form}.onnx"
        if not path.exists() and not (form == "search" and name in UNSEARCHED):
            torch.manual_seed(0)
            draw = getattr(examples, form)
            export(fit(pretrained(form), draw, *schedule), batch_of(draw, 64)[0], path)


def compute_masks(data: Path, fits: Path) -> None:
    """Outline each image of multirez in which the search finds one lesion."""
    os.environ["GPUCAD_NETWORKS"] = str(fits / "multirez")
    (fits / "masks").mkdir()
    for row in list_images(data, fits / "masks").query("hospital == 'multirez'").itertuples():
        mask = gpucad.segment(gpucad.read(row.image))[0].astype("u1")
        if cv2.connectedComponents(mask)[0] == 2:
            cv2.imwrite(fits / "masks" / f"{row.id}.png", 255 * mask)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("fits", type=Path)
    parser.add_argument("--only", nargs="+", choices=FITS, default=FITS)
    arguments = parser.parse_args()
    data, fits = arguments.data.resolve(), arguments.fits.resolve()
    for name in arguments.only:
        if name != "multirez" and not (fits / "masks").exists():
            compute_masks(data, fits)
        fit_one(data, fits, name)
    images = list_images(data, fits / "masks")
    unseen = {f"unseen_by_{hospital}": left_out(images, hospital) for hospital in HOSPITALS}
    images.assign(**unseen).to_csv(fits / "images.csv", index=False)


if __name__ == "__main__":
    main()
