"""Rebuild the shipped breast model, with every choice made by leaving one hospital out.

    python scripts/build_breast_model.py FITS

FITS is the folder that fit_networks.py wrote. Each hospital's lesions are outlined and measured by
the networks that were fitted without it, so the SVM learns how far to trust them on new data.
Drawn masks are not measured, because the style of BUSI's gives the label away. Run this again
after any change to the networks, the features or the contours.
"""

import argparse
import os
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest import mock

import pandas as pd
from PIL import Image

import gpucad
from gpucad.classifier.copies import write_fitted_on
from gpucad.classifier.model import SHIPPED, save_model
from gpucad.classifier.options import TrainingOptions
from gpucad.classifier.training import fit_model
from gpucad.features.recipes import PORTABLE, RECIPES, versions_of

CORNERS = ["x0", "y0", "x1", "y1"]
# Folds of a few hospitals cannot show that the papers' features would fail at another.
OPTIONS = TrainingOptions("rbf", features=PORTABLE, select=False, hold_out="hospital")

View = Callable[[Image.Image], Image.Image]

# How other scanners might show a lesion. Each view is one sample of its case, so it shares the
# case's weight and its fold.
VIEWS: list[View] = [
    lambda image: image,
    lambda image: image.point(lambda grey: round(255 * (grey / 255) ** 1.5)),
    lambda image: image.point(lambda grey: round(255 * (grey / 255) ** 0.67)),
    lambda image: image.resize([round(0.6 * side) for side in image.size]),
]


def measure(cases: pd.DataFrame, view: View) -> pd.DataFrame:
    """Measure one view of each case: from its box, or else the surest lesion of a search."""
    cases = cases.copy()
    with TemporaryDirectory() as scratch:
        for number, path in cases["image"].items():
            image = Image.open(path).convert("L")
            viewed = view(image)
            cases.loc[number, "image"] = str(Path(scratch, f"{number}.bmp"))
            viewed.save(cases.loc[number, "image"])
            cases.loc[number, CORNERS] = cases.loc[number, CORNERS] * viewed.width // image.width
        table = gpucad.feature_table(cases, recipe="full", workers=1, quiet=True)
    return table.query("status == 'ok' and lesion == 1")


def unseen_samples(fits: Path) -> pd.DataFrame:
    """Return a features table of every hospital's lesions, as networks new to it measure them."""
    images = pd.read_csv(fits / "images.csv", dtype={"id": str, "patient": str})
    lesions = images.query("label in ['benign', 'malignant']")
    named = {name: lesions["hospital"] + "/" + lesions[name] for name in ("id", "patient")}
    lesions = lesions.assign(**named)[["id", "image", "label", "patient", "hospital", *CORNERS]]
    tables = []
    for hospital, cases in lesions.groupby("hospital"):
        with mock.patch.dict(os.environ, GPUCAD_NETWORKS=str(fits / hospital)):
            tables += [measure(cases, view).assign(slice=k) for k, view in enumerate(VIEWS)]
    table = pd.concat(tables).sort_values(["id", "slice"], ignore_index=True)
    return table.assign(pixels=1, region="box", versions=versions_of(RECIPES["full"], "box"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("fits", type=Path)
    fits = parser.parse_args().fits
    table = unseen_samples(fits)
    table.to_parquet(fits / "unseen.parquet")
    model = fit_model(lambda: [table], "full", OPTIONS, "cpu")
    save_model(model, SHIPPED / "breast.json")
    write_fitted_on(table.query("slice == 0")["fingerprint"])
    print(gpucad.info("breast"))


if __name__ == "__main__":
    main()
