import numpy as np
import pandas as pd
import pytest
from PIL import Image

from gpucad.archive.cases import Case
from gpucad.engine.coordinator import analyse_archive
from gpucad.engine.jobs import Execution
from gpucad.features.recipes import RECIPES
from gpucad.lesions import Plan
from gpucad.outputs.tables import feature_chunks


@pytest.fixture
def make_cases(tmp_path):
    """Write a PNG of noise for each name. Its pixels depend on the name alone."""

    def make(*names, shape=(40, 48)):
        folder = tmp_path / "archive"
        folder.mkdir(exist_ok=True)
        cases = [Case(str(name), folder / f"{name}.png") for name in names]
        for case in cases:
            rng = np.random.default_rng(list(case.id.encode()))
            Image.fromarray(rng.integers(1, 256, shape, np.uint8)).save(case.image)
        return cases

    return make


@pytest.fixture
def measure():
    """Return the whole features table of some cases."""

    def run(cases, journal=None, recipe="ovarian", region="field", axis=0, **execution):
        execution = Execution(**{"backend": "cpu", "progress": False, **execution})
        plan = Plan(region, RECIPES[recipe], axis)
        chunks = feature_chunks(analyse_archive(cases, plan, execution, journal), plan)
        return pd.concat(chunks, ignore_index=True)

    return run
