"""What the accuracy benchmarks share: networks and models that have not seen a hospital."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import pandas as pd

import gpucad
from gpucad.classifier.options import TrainingOptions
from gpucad.classifier.training import fit_model

RUN = {"backend": "cpu", "workers": 1, "quiet": True}
CORNERS = ["x0", "y0", "x1", "y1"]


def read_images(fits: Path) -> pd.DataFrame:
    """Return the table of images that scripts/fit_networks.py wrote."""
    images = pd.read_csv(fits / "images.csv", dtype={"id": str, "patient": str, "birads": str})
    return images.fillna({"mask": ""})


@contextmanager
def without(fits: Path, hospital: str) -> Iterator[gpucad.Model]:
    """Use the networks fitted without a hospital, and yield the breast model refitted likewise."""
    table = pd.read_parquet(fits / "unseen.parquet").query("hospital != @hospital")
    shipped = gpucad.load_model("breast")
    options = TrainingOptions("rbf", features=shipped.features, select=False, hold_out="hospital")
    model = fit_model(lambda: [table], "full", options, "cpu")
    with mock.patch.dict(os.environ, GPUCAD_NETWORKS=str(fits / hospital)):
        yield model
