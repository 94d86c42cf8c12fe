"""Folds that leave a whole hospital out."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from gpucad.classifier.evaluation import cross_validate
from gpucad.classifier.options import TrainingOptions
from gpucad.classifier.scoring import score_chunks
from gpucad.classifier.training import fit_model
from gpucad.errors import InputError
from tests.classifier.synthetic import NAMES, cases, join

BY_HOSPITAL = TrainingOptions(
    "linear", features=tuple(NAMES[:8]), select=False, hold_out="hospital"
)


def hospital(number, count=80):
    """Two weak features hold everywhere. One more gives the label away, but only here."""
    frame = cases(count, shift=0.8, seed=number).assign(Hospital=f"H{number}")
    frame[NAMES[2 + number]] += np.where(frame["label"] == "malignant", 2, -2)
    return frame


@pytest.fixture(scope="module")
def frame():
    return join(*map(hospital, range(4)))


def test_probabilities_fitted_across_hospitals_hold_at_a_new_one(frame):
    def surest(options):
        model = fit_model(lambda: [frame], "ovarian", options, "cpu")
        assert model.features == tuple(NAMES[:8])
        scores = pd.concat(score_chunks(model, [hospital(4, 4000)], "cpu"))
        top = scores.nlargest(800, "probability")
        return top["probability"].mean() - (top["label"] == "malignant").mean()

    assert surest(replace(BY_HOSPITAL, hold_out=None)) > 0.12
    assert abs(surest(BY_HOSPITAL)) < 0.06


def test_each_hospital_is_scored_by_a_model_of_the_others(frame):
    result = cross_validate(lambda: [frame], "ovarian", BY_HOSPITAL, "cpu", by="hospital")
    assert result.predictions["fold"].tolist() == np.repeat(range(4), 80).tolist()
    assert list(result.metrics["comparisons"]["by"]["hospital"]) == ["H0", "H1", "H2", "H3"]
    model = fit_model(lambda: [frame[80:]], "ovarian", BY_HOSPITAL, "cpu")
    alone = pd.concat(score_chunks(model, [frame[:80]], "cpu"))
    np.testing.assert_allclose(
        result.predictions["probability"][:80], alone["probability"], atol=1e-3
    )
    assert "a fold for each hospital" in result.summary()


@pytest.mark.parametrize(
    ("column", "complaint"),
    [
        ({}, "column 'hospital' that the cases lack"),
        ({"hospital": "one"}, "both classes"),
        ({"hospital": lambda rows: rows["label"]}, "both classes"),
        ({"hospital": ["a", "b", "a", "b", "a", ""] * 2}, "'s0-00005' has no value"),
    ],
)
def test_a_column_that_cannot_be_held_out_is_refused(column, complaint):
    with pytest.raises(InputError, match=complaint):
        fit_model(lambda: [cases(12).assign(**column)], "ovarian", BY_HOSPITAL, "cpu")
