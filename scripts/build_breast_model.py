"""Rebuild the shipped breast model: recipe full, on contours computed from boxes.

    python scripts/build_breast_model.py DATA

DATA holds busi/cases.csv and bus-uclm/cases.csv. Their drawn masks are not measured, because the
style of BUSI's gives the label away. Run this again after any change to the features, the
segmentation or the model's format.
"""

import argparse
from pathlib import Path

import pandas as pd

import gpucad
from gpucad.classifier.model import SHIPPED, describe, save_model
from gpucad.classifier.options import TrainingOptions
from gpucad.classifier.training import fit_model
from gpucad.features.recipes import PORTABLE

SETS = ("busi", "bus-uclm")


def join(tables: dict[str, pd.DataFrame]) -> pd.DataFrame:
    """Make one features table of several sets', keeping their cases and patients apart."""
    return pd.concat(
        [
            t.assign(id=f"{name}/" + t["id"], group=f"{name}/" + t["group"])
            for name, t in tables.items()
        ],
        join="inner",
        ignore_index=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("-o", "--output", type=Path, default=SHIPPED / "breast.json")
    arguments = parser.parse_args()
    table = join(
        {
            name: gpucad.feature_table(
                arguments.data / name / "cases.csv", recipe="full", region="box", workers=1
            )
            for name in SETS
        }
    )
    # Folds of two hospitals cannot show that the other features would fail at a third.
    model = fit_model(lambda: [table], "full", TrainingOptions(features=PORTABLE), "cpu")
    save_model(model, arguments.output)
    print(describe(model))


if __name__ == "__main__":
    main()
