import numpy as np
import pandas as pd
import pytest
from PIL import Image, ImageDraw

import gpucad
from gpucad.features.recipes import PORTABLE

OPTIONS = {"model": "breast", "backend": "cpu", "workers": 1, "quiet": True}


def test_it_takes_only_portable_features_of_computed_contours():
    model = gpucad.load_model("breast")
    assert (model.recipe, model.region) == ("full", "box")
    assert set(model.features) <= set(PORTABLE)


@pytest.mark.parametrize("name", ["busi", "bus-uclm"])
def test_it_was_built_with_todays_features_and_contours(shared, tmp_path, name):
    """Each support vector is a training case, so measuring the cases again must find some."""
    cases = pd.read_csv(shared / "data" / name / "cases.csv").drop(columns="mask")[::12]
    cases["image"] = [shared / "data" / name / image for image in cases["image"]]
    cases.to_csv(tmp_path / "cases.csv", index=False)
    table = gpucad.feature_table(tmp_path / "cases.csv", recipe="full", workers=1, quiet=True)
    model = gpucad.load_model("breast")
    standard = (table[list(model.features)].to_numpy() - model.svm.mean) / model.svm.scale
    nearest = np.abs(standard[:, None] - model.svm.support_vectors).max(axis=2).min()
    assert nearest < 1e-9, "run scripts/build_breast_model.py"


def test_noise_and_text_are_sent_for_review(tmp_path):
    rng = np.random.default_rng(0)
    Image.fromarray(rng.integers(0, 256, (300, 400), np.uint8)).save(tmp_path / "noise.png")
    page = Image.new("L", (400, 300), 255)
    ImageDraw.Draw(page).multiline_text(
        (10, 10), ("Ultrasound of the left breast. " * 3 + "\n") * 20
    )
    page.save(tmp_path / "text.png")
    cases = {"image": ["noise.png", "text.png"], "x0": 90, "y0": 80, "x1": 280, "y1": 210}
    pd.DataFrame(cases).to_csv(tmp_path / "cases.csv", index=False)
    scores = gpucad.score(tmp_path / "cases.csv", **OPTIONS)
    assert scores["prediction"].tolist() == ["review", "review"]
    unprompted = gpucad.score(tmp_path / "cases.csv", region="auto", **OPTIONS)
    assert unprompted["prediction"].tolist() == ["review", "review"]
