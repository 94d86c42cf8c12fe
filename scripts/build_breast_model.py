"""Rebuild the shipped breast model: recipe full, on contours computed from boxes.

    python scripts/build_breast_model.py DATA

DATA holds busi/cases.csv and bus-uclm/cases.csv. Their drawn masks are not measured, because the
style of BUSI's gives the label away. Run this again after any change to the features, the
segmentation or the model's format.
"""

import argparse
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
from PIL import Image

import gpucad
from gpucad.classifier.model import SHIPPED, describe, save_model
from gpucad.classifier.options import TrainingOptions
from gpucad.classifier.training import fit_model
from gpucad.features.recipes import PORTABLE

SETS = ("busi", "bus-uclm")
CORNERS = ["x0", "y0", "x1", "y1"]

View = Callable[[Image.Image], Image.Image]

# How other scanners might show a lesion. Each view is one sample of its case, so it shares the
# case's weight and its fold.
VIEWS: list[View] = [
    lambda image: image,
    lambda image: image.point(lambda grey: round(255 * (grey / 255) ** 1.5)),
    lambda image: image.point(lambda grey: round(255 * (grey / 255) ** 0.67)),
    lambda image: image.point(lambda grey: max(round((grey - 25) * 255 / 230), 0)),
    lambda image: image.resize([round(0.6 * side) for side in image.size]),
]


def measure(folder: Path, view: View) -> pd.DataFrame:
    """Outline and measure one view of each of a set's cases."""
    cases = pd.read_csv(folder / "cases.csv").drop(columns="mask")
    with TemporaryDirectory() as scratch:
        for number, path in cases["image"].items():
            image = Image.open(folder / path).convert("L")
            viewed = view(image)
            viewed.save(Path(scratch, f"{number}.bmp"))
            cases.loc[number, "image"] = f"{number}.bmp"
            cases.loc[number, CORNERS] = cases.loc[number, CORNERS] * viewed.width // image.width
        manifest = Path(scratch, "cases.csv")
        cases.to_csv(manifest, index=False)
        return gpucad.feature_table(manifest, recipe="full", region="box", workers=1, quiet=True)


def samples(folder: Path) -> pd.DataFrame:
    """Make a set's features table, with ids and patients that no other set shares."""
    tables = [measure(folder, view).assign(slice=number) for number, view in enumerate(VIEWS)]
    table = pd.concat(tables, ignore_index=True).query("status == 'ok'")
    prefix = f"{folder.name}/"
    return table.assign(id=prefix + table["id"], group=prefix + table["group"], pixels=1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("-o", "--output", type=Path, default=SHIPPED / "breast.json")
    arguments = parser.parse_args()
    tables = [samples(arguments.data / name) for name in SETS]
    table = pd.concat(tables, join="inner", ignore_index=True)
    # Folds of two hospitals cannot show that the other features would fail at a third.
    model = fit_model(lambda: [table], "full", TrainingOptions(features=PORTABLE), "cpu")
    save_model(model, arguments.output)
    print(describe(model))


if __name__ == "__main__":
    main()
