import json

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics as reference

from gpucad.classifier.evaluation import cross_validate, external_test
from gpucad.classifier.options import TrainingOptions
from gpucad.classifier.scoring import score_chunks
from gpucad.classifier.training import STEPS, fit_model
from gpucad.errors import InputError
from tests.classifier.synthetic import NAMES, cases, chunked, failed, join, table

LINEAR = TrainingOptions("linear")


def validate(frame, options=LINEAR, size=10**9, **more):
    return cross_validate(lambda: chunked(frame, size), "ovarian", options, "cpu", **more)


@pytest.fixture(scope="module")
def frame():
    odd = cases(1, seed=1, share=1)
    odd[NAMES[0]] = 500.0
    return join(
        cases(60, shift=1.2),
        odd,
        failed("unreadable", "benign"),
        failed("unlabelled"),
        failed("normal", "benign", "no-lesion"),
        failed("overlooked", "malignant", "no-lesion"),
    )


@pytest.fixture(scope="module")
def evaluation(frame):
    return validate(frame)


def test_every_case_is_accounted_for(frame, evaluation):
    metrics, rows = json.loads(json.dumps(evaluation.metrics)), evaluation.predictions
    assert rows["id"].tolist() == frame["id"].tolist()
    assert metrics["counts"] == {
        "total": {"benign": 32, "malignant": 32},
        "no_lesion": {"benign": 1, "malignant": 1},
        "review": {"benign": 0, "malignant": 1},
        "error": {"benign": 1, "malignant": 0},
    }
    assert metrics["unlabelled"] == 1
    rows = rows[rows["status"] != "error"]
    truth, probability = rows["label"] == "malignant", rows["probability"].fillna(0)
    called = rows["prediction"] != "review"
    expected = reference.confusion_matrix(truth[called], rows["prediction"][called] == "malignant")
    assert [metrics["confusion"][cell] for cell in ("tn", "fp", "fn", "tp")] == [*expected.flat]
    assert expected.sum() == 62
    assert metrics["auc"]["value"] == pytest.approx(reference.roc_auc_score(truth, probability))
    assert metrics["brier"]["value"] == pytest.approx(
        reference.brier_score_loss(truth, probability)
    )
    assert metrics["auc"]["low"] < metrics["auc"]["value"] < metrics["auc"]["high"]
    assert "64 groups by patient" in evaluation.summary()


def test_a_fold_is_scored_by_a_model_that_its_cases_cannot_move(frame, evaluation):
    fold = evaluation.predictions["fold"]
    witness, *others = np.flatnonzero((fold == 0) & (frame["status"] == "ok"))
    changed = frame.copy()
    changed.loc[others, NAMES] *= -3
    before, after = evaluation.predictions, validate(changed).predictions
    pd.testing.assert_series_equal(after.iloc[witness], before.iloc[witness], check_exact=True)
    assert (after["decision"] != before["decision"])[fold == 1].all()


def test_order_and_chunks_change_no_figure(frame, evaluation):
    again = validate(frame[::-1], size=40).metrics
    assert again["confusion"] == evaluation.metrics["confusion"]
    for name in ("auc", "sensitivity", "brier"):
        assert again[name] == pytest.approx(evaluation.metrics[name], abs=1e-12)


@pytest.mark.parametrize("tie", ["group", "digest", None])
def test_random_labels_give_chance_though_images_reveal_the_patient(tie):
    rng = np.random.default_rng(0)
    patient = np.repeat(np.arange(40), 4)
    values = rng.standard_normal((40, 14))[patient] + 0.05 * rng.standard_normal((160, 14))
    link = {tie: patient.astype(str)} if tie else {}
    frame = table(values, np.arange(160).astype(str), patient % 2 == 0, **link)
    result = validate(frame, TrainingOptions(), folds=3)
    if tie is None:  # the leak that grouping prevents
        assert result.metrics["auc"]["value"] > 0.9
    else:
        assert (result.predictions["fold"].groupby(patient).nunique() == 1).all()
        assert result.metrics["auc"]["low"] < 0.5 < result.metrics["auc"]["high"]


def test_kernels_and_feature_groups_are_compared_on_the_same_folds():
    steps = []
    result = validate(
        cases(40, shift=3), folds=2, compare_kernels=True, compare_groups=True, advance=steps.append
    )
    kernels, groups = (result.metrics["comparisons"][key] for key in ("kernels", "feature_groups"))
    assert list(kernels) == ["linear", "poly", "rbf", "sigmoid"]
    assert kernels["linear"]["auc"] == groups["all"]["auc"] == result.metrics["auc"]
    assert groups["laws"]["auc"]["value"] < 0.75 < 0.95 < groups["lbp"]["auc"]["value"]
    assert sum(steps) == STEPS


def test_an_external_test_gives_the_scores_and_says_what_was_in_training(model):
    fresh = cases(20, slices=3, seed=1)
    renamed = cases(60, slices=3)[:15].assign(id=lambda rows: "copy of " + rows["id"])
    result = external_test(model, [fresh, renamed], "cpu")
    scores = pd.concat(score_chunks(model, [fresh, renamed], "cpu"), ignore_index=True)
    pd.testing.assert_frame_equal(result.predictions.drop(columns="in_training"), scores)
    assert result.predictions["in_training"].tolist() == [False] * 20 + [True] * 5
    assert "5 of 25 cases were in the model's training data" in result.summary()
    clean = external_test(model, [fresh], "cpu")
    assert clean.metrics["in_training"] == 0
    assert (
        result.metrics["comparisons"]["overlap"]["not in training"]["auc"] == clean.metrics["auc"]
    )


def test_the_figures_leave_out_training_patients_if_enough_others_remain(model):
    fresh = cases(30, slices=3, seed=1, shift=0.5)
    relative = cases(1, slices=3, seed=2, group="s0-00000")
    result = external_test(model, [fresh, cases(60, slices=3), relative], "cpu")
    clean = external_test(model, [fresh], "cpu").metrics
    assert result.predictions["in_training"].tolist() == [False] * 30 + [True] * 60 + [False]
    assert (result.metrics["in_training"], result.metrics["left_out"]) == (60, 61)
    for name in ("auc", "confusion", "counts"):
        assert result.metrics[name] == clean[name]
    flattered = result.metrics["comparisons"]["overlap"]["all cases"]["auc"]["value"]
    assert flattered > clean["auc"]["value"]


def test_figures_that_one_class_cannot_give_are_null(model):
    metrics = external_test(model, [cases(6, seed=1, share=1)], "cpu").metrics
    assert metrics["auc"] == metrics["specificity"] == {"value": None, "low": None, "high": None}
    assert metrics["sensitivity"]["value"] > 0.5
    json.dumps(metrics, allow_nan=False)


def test_the_fewest_cases_that_can_be_validated():
    assert len(validate(cases(6)).predictions) == 6
    with pytest.raises(InputError, match="at least 3 separate patients"):
        validate(cases(4))


def test_an_external_test_needs_labels():
    model = fit_model(lambda: [cases(4)], "ovarian", LINEAR, "cpu")
    with pytest.raises(InputError, match="no case has a label"):
        external_test(model, [cases(3, label="")], "cpu")


def test_no_lesion_in_a_foreign_image_is_for_review_and_still_a_miss(model):
    noise = failed("noise", "malignant", "no-lesion").assign(review="unfamiliar: noise or print")
    result = external_test(model, [noise, failed("clear", "benign", "no-lesion")], "cpu")
    assert result.predictions["prediction"].tolist() == ["review", ""]
    assert result.predictions["unfamiliar"].tolist() == [True, False]
    assert result.metrics["confusion"] == {"tp": 0, "fn": 1, "tn": 1, "fp": 0}
    assert result.metrics["counts"]["review"] == {"benign": 0, "malignant": 0}


def test_an_interval_of_no_width_is_not_left_to_look_certain(evaluation):
    assert "no width" in validate(cases(30, shift=9)).summary()
    assert "no width" not in evaluation.summary()
