"""What release 0.1.0 measured and stored: `make.py` wrote it."""

import json
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import gpucad
from tests.pinned.pinned_inputs import pinned_phantom, write_archive

HERE = Path(__file__).parent
RUN = {"backend": "cpu", "workers": 1, "quiet": True}

NEW_GROUP = """
import numpy as np
from gpucad.features.groups import FeatureGroup

def measure(batch, backend):
    areas = [one.mask[one.slices - one.corner[0]].sum((1, 2)) for one in batch.sections]
    return {"area": np.concatenate(areas)}

GROUP = FeatureGroup("area", ("area",), measure)
"""
WITH_ONE_MORE_LINE = """
import importlib.util, pathlib, sys
import area, gpucad

spec = importlib.util.find_spec("gpucad.features.recipes")
source = pathlib.Path(spec.origin).read_text(encoding="utf-8")
recipes = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
recipes.area = area
exec(source.replace("# A new group is one more line here.", "area.GROUP,"), vars(recipes))

pinned, run = pathlib.Path(sys.argv[1]), dict(backend="cpu", workers=1, quiet=True)
gpucad.feature_table("archive", "new.csv", recipe="full", **run)
for name, source in ("images", "archive"), ("old", pinned / "table.csv"), ("new", "new.csv"):
    gpucad.score(source, f"{name}-scores.csv", model=pinned / "model.json", **run)
assert "area" not in gpucad.train(pinned / "table.csv", recipe="full", **run).needed
"""


def assert_pinned_scores(scores):
    pinned = pd.read_csv(HERE / "scores.csv")
    for column in ("id", "status", "prediction", "worst_slice", "samples"):
        assert scores[column].tolist() == pinned[column].tolist()
    np.testing.assert_allclose(scores["decision"], pinned["decision"], atol=1e-9)


@pytest.mark.parametrize("name", ["image", "volume", "image field", "volume field"])
def test_features_of_given_masks_and_of_the_field(backend, name):
    pinned = pd.DataFrame(**json.loads((HERE / "features.json").read_text())[name])
    scan, mask = pinned_phantom(name.split()[0])
    region = "field" if "field" in name else "mask"
    measured = gpucad.extract_features(scan, mask, "full", backend.NAME, region=region)
    assert_frame_equal(measured[pinned.columns], pinned, check_exact=True, check_names=False)


def test_its_model_gives_its_decisions_on_its_table_and_on_the_images(tmp_path):
    for source in (HERE / "table.csv", write_archive(tmp_path)):
        scores = gpucad.score(source, model=HERE / "model.json", **RUN)
        assert_pinned_scores(scores)
        assert set(scores["lesions"]) == {1}


def test_its_tables_own_columns_keep_clear_of_later_ones():
    table = pd.read_csv(HERE / "table.csv").assign(review="yes", lesion="left", probe="L12-5")
    scores = gpucad.score(table, model=HERE / "model.json", **RUN)
    assert_pinned_scores(scores)
    assert scores.loc[0, ["manifest_review", "manifest_probe"]].tolist() == ["yes", "L12-5"]
    tested = gpucad.evaluate(table, model=HERE / "model.json", by="probe", **RUN)
    assert list(tested.metrics["comparisons"]["by"]["probe"]) == ["L12-5"]


def test_its_journal_opens_and_keeps_its_entries(tmp_path):
    journal = shutil.copy(HERE / "table.csv.journal", tmp_path)
    gpucad.feature_table(
        write_archive(tmp_path / "a"), tmp_path / "table.csv", recipe="full", **RUN
    )
    pinned, table = (pd.read_csv(folder / "table.csv") for folder in (HERE, tmp_path))
    assert_frame_equal(table[pinned.columns], pinned, check_exact=True)
    with closing(sqlite3.connect(journal)) as connection:
        assert connection.execute("SELECT count(*) FROM outcomes").fetchone() == (12,)


def test_a_group_is_one_file_and_one_line_and_breaks_nothing_stored(tmp_path):
    write_archive(tmp_path / "archive")
    (tmp_path / "area.py").write_text(NEW_GROUP)
    script = f"import sys; sys.path += {sys.path}\n{WITH_ONE_MORE_LINE}"
    subprocess.run([sys.executable, "-c", script, HERE], cwd=tmp_path, check=True)
    table = pd.read_csv(tmp_path / "new.csv")
    masks = sorted(tmp_path.glob("archive/*/*_mask.png"))
    assert table["area"].tolist() == [np.count_nonzero(gpucad.read(path).pixels) for path in masks]
    for name in ("images", "old", "new"):
        assert_pinned_scores(pd.read_csv(tmp_path / f"{name}-scores.csv"))
