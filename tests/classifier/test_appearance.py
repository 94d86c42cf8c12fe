"""What the classifier does differently for the features of a network that has seen diagnoses."""

import numpy as np
import pandas as pd
import pytest

from gpucad.classifier import copies
from gpucad.classifier.evaluation import cross_validate, external_test
from gpucad.classifier.model import APPEARANCE, OTHER_ORGAN
from gpucad.classifier.options import TrainingOptions
from gpucad.classifier.scoring import score_chunks
from gpucad.classifier.training import fit_model
from gpucad.features.recipes import RADIOLOGY, feature_names
from tests.classifier.synthetic import cases, join

OPTIONS = TrainingOptions("linear", features=(*RADIOLOGY, APPEARANCE, OTHER_ORGAN), select=False)


def lesions(count, seed, slices=1, organ=-4, **columns):
    """Only the network tells the classes apart."""
    rng = np.random.default_rng(seed)
    frame = cases(count, slices, 0, seed, names=list(feature_names("full")), **columns)
    frame[APPEARANCE] += 5 * (frame["label"] == "malignant")
    frame[OTHER_ORGAN] += organ
    return frame.assign(fingerprint=np.repeat([rng.bytes(32).hex() for _ in range(count)], slices))


def fit(frame, options=OPTIONS):
    return fit_model(lambda: [frame], "full", options, "cpu")


def score(model, frame):
    return pd.concat(score_chunks(model, [frame], "cpu"), ignore_index=True)


@pytest.fixture(scope="module")
def learned():
    return fit(lesions(80, 0))


@pytest.fixture
def remembered(tmp_path, monkeypatch):
    """Cases that the network was fitted on."""
    monkeypatch.setattr(copies, "FITTED_ON", tmp_path / "fitted_on.txt")
    frame = lesions(60, 1)
    copies.write_fitted_on(frame["fingerprint"])
    return frame


def test_cross_validation_scores_the_networks_own_cases_without_it(remembered):
    frame = join(remembered, lesions(40, 2))
    result = cross_validate(lambda: [frame], "full", OPTIONS, "cpu", folds=3)
    rows = result.predictions
    right = (rows["prediction"] == rows["label"]).groupby(rows["in_training"]).mean()
    assert rows["in_training"].tolist() == [True] * 60 + [False] * 40
    assert right[True] < 0.7 < 0.9 < right[False]
    assert "the diagnoses of 60 of 100 cases" in result.summary()


def test_a_model_has_seen_the_networks_cases_only_if_it_takes_its_features(learned, remembered):
    frame = join(remembered, lesions(40, 2))
    metrics = external_test(learned, [frame], "cpu").metrics
    assert (metrics["in_training"], sum(metrics["counts"]["total"].values())) == (60, 40)
    plain = fit(lesions(80, 0), TrainingOptions("linear", features=RADIOLOGY))
    assert external_test(plain, [frame], "cpu").metrics["in_training"] == 0


def test_another_organ_is_for_review_by_a_model_of_breasts_only(learned):
    ovaries = lesions(40, 3, organ=5)
    assert OTHER_ORGAN not in learned.features
    assert score(learned, ovaries)["message"].str.endswith("not look like a breast").all()
    assert not score(learned, lesions(40, 3))["unfamiliar"].any()
    assert not score(fit(lesions(80, 0, organ=5)), ovaries)["unfamiliar"].any()


def test_a_lesions_tips_count_neither_in_training_nor_in_scoring():
    frame = lesions(30, 0, slices=4, pixels=[100, 900, 1000, 499] * 30)
    middles = frame[frame["slice"].isin([1, 2])]
    model = fit(frame)
    assert model.digest == fit(middles).digest
    pd.testing.assert_frame_equal(score(model, frame), score(model, middles))
    assert score(model, frame)["samples"].tolist() == [2] * 30


def test_a_scanned_field_keeps_every_slice():
    frame = lesions(20, 0, slices=11, region="field")
    model = fit(frame)
    assert model.training.samples == score(model, frame)["samples"].sum() == 220
