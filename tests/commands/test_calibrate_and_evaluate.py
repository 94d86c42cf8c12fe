"""Calibration, comparisons, covariates and near copies, as a user runs them."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from sklearn.metrics import recall_score, roc_auc_score

import gpucad
from gpucad.phantoms import phantom
from tests.classifier.pictures import resized, screen
from tests.classifier.synthetic import NAMES, cases, join

RUN = {"backend": "cpu", "workers": 1, "quiet": True}


@pytest.fixture
def site(tmp_path, monkeypatch):
    """Write a model, and the features of a site whose decisions lie lower than in training."""
    monkeypatch.chdir(tmp_path)
    gpucad.train(cases(80, shift=1.2), "model.json", recipe="ovarian", kernel="linear", **RUN)
    frame, rng = cases(200, shift=1.2, seed=1), np.random.default_rng(0)
    frame[NAMES[:2]] -= 0.8
    malignant = frame["label"] == "malignant"
    frame = frame.assign(
        birads=np.array(["2", "3", "4a", "4b", "4c"])[rng.integers(3, size=200) + 2 * malignant],
        probability=rng.random(200),
        scanner=["<b>A</b>", "B"] * 100,
        age=np.round(rng.normal(45, 8, 200) + 16 * malignant),
    )
    frame.to_csv("site.csv", index=False)
    return frame


def test_calibration_keeps_the_svm_and_reaches_the_sensitivity(site, cli):
    said = cli(
        "calibrate site.csv --model model.json -o site.json --sensitivity 0.95 --backend cpu"
    )
    old, new = (gpucad.score(site, model=name, **RUN) for name in ("model.json", "site.json"))
    malignant = site["label"] == "malignant"
    before, after = ((each["prediction"][malignant] == "malignant").mean() for each in (old, new))
    assert new["decision"].equals(old["decision"])
    assert before < 0.7 < 0.95 <= after < 0.98
    assert new["probability"].mean() == pytest.approx(0.5, abs=0.02)

    model = gpucad.load_model("site.json")
    figure = model.site.sensitivity
    assert figure.before == pytest.approx(before, abs=0.01)
    assert figure.low < 0.95 < figure.high
    assert f"{figure.value:.1%}" in said.out
    assert f"{figure.value:.1%}" in cli("info site.json").out
    assert gpucad.calibrate(site, model="model.json", sensitivity=0.95, **RUN).site == model.site
    assert gpucad.evaluate(site, model=model, **RUN).metrics["in_training"] > 190


def test_a_prevalence_moves_the_odds_and_no_call(site):
    even, rare = (
        gpucad.calibrate(site, model="model.json", prevalence=share, **RUN) for share in (0.5, 0.1)
    )
    even, rare = (gpucad.score(site, model=model, **RUN) for model in (even, rare))
    odds = [scores["probability"] / (1 - scores["probability"]) for scores in (even, rare)]
    np.testing.assert_allclose(odds[0] / odds[1], 9)
    assert even["prediction"].equals(rare["prediction"])


def test_calibration_leaves_out_what_training_saw(site):
    trained = cases(80, shift=1.2)
    alone = gpucad.calibrate(site[trained.columns], model="model.json", **RUN)
    mixed = gpucad.calibrate(join(trained, site[trained.columns]), model="model.json", **RUN)
    assert (mixed.threshold, mixed.site.left_out) == (alone.threshold, 80)
    with pytest.raises(
        gpucad.InputError, match="leaving out 80 cases of patients seen in training"
    ):
        gpucad.calibrate(trained, model="model.json", **RUN)


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ("-o new.json --sensitivity 0.999", "too few cases"),
        ("-o new.json --prevalence 10", "below 1"),
        ("-o model.json --overwrite", "is an input"),
    ],
)
def test_a_calibration_that_cannot_be_made_writes_nothing(site, cli, line, complaint):
    model = Path("model.json").read_bytes()
    said = cli(f"calibrate site.csv --model model.json --backend cpu {line}", code=1)
    assert complaint in said.last
    assert Path("model.json").read_bytes() == model
    assert not Path("new.json").exists()


@pytest.mark.parametrize("subject", ["--model model.json", "--recipe ovarian --kernel linear"])
def test_columns_reach_the_metrics_the_summary_and_the_report(site, cli, subject):
    said = cli(f"evaluate site.csv -o out {subject} --against birads,probability --by Scanner")
    metrics = json.loads(Path("out/metrics.json").read_text())
    found, malignant = metrics["comparisons"]["against"], site["label"] == "malignant"
    birads = found["birads"]
    assert birads["auc"]["value"] == pytest.approx(roc_auc_score(malignant, site["birads"].rank()))
    assert birads["specificity"]["value"] == recall_score(~malignant, site["birads"] < "4")
    assert birads["difference"]["auc"]["value"] == metrics["auc"]["value"] - birads["auc"]["value"]
    assert found["probability"]["auc"]["value"] == pytest.approx(
        roc_auc_score(malignant, site["probability"])
    )
    assert list(metrics["comparisons"]["by"]["Scanner"]) == ["<b>A</b>", "B"]
    page = Path("out/report.html").read_text(encoding="utf-8")
    for text in (said.out, page):
        assert "Against birads" in text
        assert "By Scanner" in text
        assert f"{birads['difference']['auc']['value']:+.3f}" in text
    assert "<b>A</b>" not in page


def test_hospitals_as_folds_with_a_covariate(site, cli):
    options = "--recipe ovarian --kernel linear --hold-out scanner --covariates age"
    cli(f"evaluate site.csv -o out {options}")
    metrics = json.loads(Path("out/metrics.json").read_text())
    assert pd.read_csv("out/predictions.csv")["fold"].tolist() == [0, 1] * 100
    assert metrics["auc"]["value"] > 0.94  # 0.88 from the images alone, and 0.97 with age
    said = cli(f"train site.csv -o both.json {options}")
    assert "with each scanner left out" in said.err


@pytest.fixture
def manifest(archive):
    frame = gpucad.scan(archive, "cases.csv", quiet=True)
    frame = frame.assign(age=[str(40 + at) for at in range(12)], reader="unsure")
    frame.to_csv("cases.csv", index=False)
    return frame


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ("--against birads", "columns are: age, reader"),
        ("--against reader", "cannot read 'unsure'"),
        ("--by site", "'site' that the cases lack"),
        ("--covariates age,label", "'label' that the cases lack"),
        ("--hold-out site", "'site' that the cases lack"),
    ],
)
def test_a_wrong_column_stops_the_run_before_it_measures(manifest, cli, options, complaint):
    said = cli(f"evaluate cases.csv --recipe ovarian {options}", code=1)
    assert complaint in said.last
    assert "Measuring" not in said.err


def test_a_model_with_covariates_needs_them(manifest, cli):
    manifest.assign(age=manifest["age"].mask(manifest.index == 2)).to_csv("cases.csv", index=False)
    said = cli("train cases.csv -o aged.json --recipe ovarian --covariates age", code=3)
    assert "11 ok, 1 error" in said.err
    assert "1 missing covariate" in said.err
    cli("score cases.csv -o scores.csv --lesions lesions.csv --model aged.json", code=3)
    scores, lesions = pd.read_csv("scores.csv"), pd.read_csv("lesions.csv")
    assert (scores["status"] == "error").tolist() == [at == 2 for at in range(12)]
    assert lesions["findings"].equals(scores["findings"])
    assert scores["findings"].notna().sum() > 8
    assert "takes covariate age" in cli("score archive --model aged.json", code=1).last


def test_a_model_of_textures_does_not_call_a_zoomed_scan_or_noise(archive):
    model = gpucad.train(archive, recipe="ovarian", spacing=(1, 0.3, 0.3), **RUN)
    for path in archive.rglob("*.png"):
        image = Image.open(path)
        image.resize((120, 120), Image.Resampling.NEAREST if "mask" in path.name else None).save(
            path
        )
    zoomed = gpucad.score(archive, model=model, spacing=(1, 0.2, 0.2), **RUN)
    assert zoomed["message"].str.startswith("unfamiliar: pixels of 0.2 mm").all()
    assert (zoomed["prediction"] == "review").all()

    noise = np.random.default_rng(0).integers(256, size=(120, 120), dtype=np.uint8)
    Image.fromarray(noise).save(archive / "benign/000.png")
    assert "noise or print" in gpucad.score(archive, model=model, **RUN)["message"][0]


def test_scoring_measures_only_the_slices_that_a_model_of_appearance_takes(archive):
    model = gpucad.train(archive, recipe="full", kernel="linear", **RUN)
    made = phantom("benign", 0, shape=(24, 80, 80), size=(0.5, 0.5, 0.5))
    Path("volume").mkdir()
    np.save("volume/scan.npy", made.pixels)
    np.save("volume/scan_mask.npy", made.mask.astype(np.uint8))
    table = gpucad.feature_table("volume", recipe="full", **RUN)
    from_table = gpucad.score(table, model=model, **RUN)
    from_pixels = gpucad.score("volume", "scores.csv", model=model, **RUN)
    pd.testing.assert_frame_equal(from_pixels, from_table)
    assert from_pixels["samples"][0] <= 9 < len(table)


def test_random_labels_on_near_copies_give_chance(tmp_path):
    rng = np.random.default_rng(0)
    for number, label in enumerate(rng.permutation(["benign", "malignant"] * 40)):
        image = screen(number, grain=rng.uniform(1.5, 5, 2), gain=rng.uniform(0.3, 1.5))
        (folder := tmp_path / label).mkdir(exist_ok=True)
        image.save(folder / f"{number}a.png")
        image.save(folder / f"{number}b.jpg", quality=95)
        resized(image, 0.9).save(folder / f"{number}c.png")
    table = gpucad.feature_table(tmp_path, recipe="ovarian", **RUN)
    result = gpucad.evaluate(table, recipe="ovarian", folds=3, **RUN)
    original = result.predictions["id"].str.extract(r"(\d+)")[0]
    assert result.metrics["groups"] == 80
    assert (result.predictions["fold"].groupby(original).nunique() == 1).all()
    assert result.metrics["auc"]["low"] < 0.5
    assert result.metrics["auc"]["value"] < 0.6

    is_trained = table["id"].str.contains(r"[0-4]a")
    model = gpucad.train(table[is_trained], recipe="ovarian", kernel="linear", **RUN)
    marked = gpucad.evaluate(table, model=model, **RUN).predictions["in_training"]
    assert marked.equals(table["id"].str.contains(r"[0-4][abc]"))
