import numpy as np
import pandas as pd
import pytest
from PIL import Image, ImageDraw

import gpucad
from gpucad.features.recipes import PORTABLE, groups_of, moved_since, versions_of

OPTIONS = {"model": "breast", "backend": "cpu", "workers": 1, "quiet": True}


def test_it_takes_only_portable_features_of_computed_contours():
    model = gpucad.load_model("breast")
    assert (model.recipe, model.region) == ("full", "box")
    assert set(model.features) <= set(PORTABLE)


def test_it_was_built_with_todays_networks_features_and_contours():
    model = gpucad.load_model("breast")
    today = versions_of(groups_of(model.needed), model.region)
    assert not moved_since(model.versions, today), "run scripts/build_breast_model.py"


def test_most_frames_of_an_unseen_benign_sweep_are_benign(shared):
    frames = gpucad.read(shared / "data" / "breast-3d" / "benign_sweep.nii.gz").pixels[::2]
    calls = [gpucad.find_lesions(frame, backend="cpu")["prediction"].tolist() for frame in frames]
    assert calls.count(["benign"]) >= 0.85 * len(frames)


@pytest.mark.parametrize("region", ["box", "auto"])
def test_unseen_ovaries_get_no_call(shared, region):
    folder = shared / "data" / "mmotu"
    cases = pd.read_csv(folder / "test.csv")[::4]
    cases[["image", "mask"]] = cases[["image", "mask"]].map(lambda name: str(folder / name))
    scores = gpucad.score(cases, region=region, **OPTIONS)
    assert scores["prediction"].isin(["benign", "malignant"]).mean() <= 0.1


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
