import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit
from sklearn.metrics.pairwise import rbf_kernel

from gpucad.classifier.options import TrainingOptions
from gpucad.classifier.scoring import SCORE_COLUMNS, score_chunks
from gpucad.classifier.training import fit_model
from gpucad.errors import InputError
from gpucad.features.recipes import RADIOLOGY, feature_names
from tests.classifier.synthetic import NAMES, cases, chunked, failed, join


def score(model, frame, size=10**9):
    return pd.concat(score_chunks(model, chunked(frame, size), "cpu"), ignore_index=True)


def test_a_case_gets_the_documented_formula(model):
    frame = cases(5, slices=4, seed=1, pixels=np.arange(100, 2100, 100), slice=np.arange(20) + 3)
    svm = model.svm
    z = (frame[list(model.features)].to_numpy() - svm.mean) / svm.scale @ svm.whitening
    each = rbf_kernel(z, svm.support_vectors, svm.gamma) @ svm.coefficients + svm.intercept
    each, pixels = each.reshape(5, 4), frame["pixels"].to_numpy(float).reshape(5, 4)
    decision = np.average(each, axis=1, weights=pixels)

    scores = score(model, frame)
    assert model.highest is None
    np.testing.assert_allclose(scores["decision"], decision, atol=1e-12)
    odds = model.calibration.slope * decision + model.calibration.intercept
    np.testing.assert_allclose(scores["probability"], expit(odds), atol=1e-12)
    assert ((scores["prediction"] == "malignant") == (decision >= model.threshold)).all()
    assert scores["worst_slice"].tolist() == (each.argmax(axis=1) + np.arange(3, 23, 4)).tolist()


@settings(max_examples=6)
@given(st.integers(5, 200))
def test_chunks_change_no_byte(model, size):
    frame = join(cases(12, slices=11, seed=1), failed("x"), cases(70, seed=2))
    assert score(model, frame, size).to_csv() == score(model, frame).to_csv()


def test_cases_with_no_features_keep_their_row(model):
    holed = cases(1, slices=3, seed=2)
    holed.loc[1, NAMES[0]] = np.nan
    frame = join(
        failed("a"), cases(1, seed=1), holed, failed("b", status="no-lesion", message="no")
    )
    for size in (1, 100):
        scores = score(model, frame, size)
        assert scores["status"].tolist() == ["error", "ok", "error", "no-lesion"]
        assert scores["message"].str[:14].tolist() == ["truncated file", "", "missing values", "no"]
        assert scores["decision"].isna().tolist() == [True, False, True, True]
        assert scores["prediction"].tolist() == ["", "malignant", "", ""]


def test_features_are_picked_by_name_and_other_columns_pass_through(model):
    frame = cases(3, seed=1).assign(site="007", decision="biopsy", input_decision="x", solidity=1.0)
    scores = score(model, frame[frame.columns[::-1]])
    assert scores["decision"].equals(score(model, cases(3, seed=1))["decision"])
    extras = scores.drop(columns=list(SCORE_COLUMNS)).iloc[0].to_dict()
    assert extras == {"site": "007", "input_input_decision": "biopsy", "input_decision": "x"}


@pytest.mark.parametrize("other", [{"region": "field"}, {"region": "box"}, {"axis": 1}])
def test_a_table_measured_otherwise_is_refused(model, other):
    with pytest.raises(InputError, match="the model was trained with"):
        score(model, cases(3, **other))


def test_far_features_are_for_review_but_keep_their_numbers(model):
    far = cases(1, seed=2)
    far[model.features[1]] = 40.0
    scores = score(model, join(cases(500, slices=3, seed=1), far))
    assert scores["unfamiliar"].tolist() == [False] * 500 + [True]
    last = scores.iloc[-1]
    assert (last["prediction"], last["findings"]) == ("review", "")
    assert model.features[1] in last["message"]
    assert 0 < last["probability"] < 1


def test_a_feature_that_the_model_does_not_take_sends_nothing_to_review():
    options = TrainingOptions("linear", features=tuple(NAMES[:3]), select=False)
    model = fit_model(lambda: [cases(60)], "ovarian", options, "cpu")
    elsewhere = cases(50, seed=1)
    expected = score(model, elsewhere)
    elsewhere[NAMES[3:]] = 1e6
    pd.testing.assert_frame_equal(score(model, elsewhere), expected)
    assert model.needed == tuple(NAMES[:3])


def test_noise_is_for_review_unless_the_model_was_trained_on_such_scans(model):
    scans = cases(3, seed=1, roughness=[0.3, 1.4, np.nan])
    assert score(model, scans)["unfamiliar"].tolist() == [False, True, False]
    hardened = fit_model(lambda: [cases(40, roughness=1.3)], "ovarian", backend="cpu")
    assert not score(hardened, scans)["message"].str.contains("noise").any()


def test_findings_follow_each_call(model):
    scores = score(model, join(cases(40, slices=3, seed=1), failed("x")))
    said = {"malignant": "suspicious texture", "benign": "benign-looking texture", "": ""}
    assert scores["findings"].tolist() == scores["prediction"].map(said).tolist()


def test_laws_energies_are_familiar_or_not_by_their_ratio():
    def scaled(count, seed, factor=1.0):
        frame = cases(count, seed=seed)
        frame[NAMES[6:]] = factor * np.exp(frame[NAMES[6:]])
        return frame

    options = TrainingOptions("linear", select=False)
    model = fit_model(lambda: [scaled(200, 0)], "ovarian", options, "cpu")
    assert score(model, scaled(200, 1, 2.5))["unfamiliar"].mean() < 0.05
    assert score(model, scaled(20, 1, 100))["unfamiliar"].all()


def test_far_spacing_is_for_review_and_unknown_spacing_is_not(model):
    scores = score(model, cases(4, seed=1, spacing_y=[0.22, np.nan, 0.3, 0.2 / 1.5]))
    assert scores["unfamiliar"].tolist() == [False, False, True, True]
    assert "0.3 mm" in scores["message"][2]


def test_one_odd_training_scan_does_not_make_its_pixel_size_familiar():
    frame = cases(100, spacing_x=[0.1] + [0.2] * 99)
    model = fit_model(lambda: [frame], "ovarian", TrainingOptions("linear"), "cpu")
    assert model.familiar.spacing == pytest.approx((0.2 / 1.15, 0.2 * 1.15))


def test_features_that_hold_across_zoom_take_any_pixel_size():
    names, options = list(feature_names("full")), TrainingOptions("linear", features=RADIOLOGY)
    model = fit_model(lambda: [cases(60, names=names, spacing_x=0.2)], "full", options, "cpu")
    zoomed = score(model, cases(20, names=names, seed=1, spacing_x=0.05))
    assert not zoomed["message"].str.contains("mm").any()


def test_scoring_loads_no_training_code():
    code = "import sys, gpucad.classifier.scoring; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    )
    assert not {"scipy.stats", "sklearn", "gpucad.classifier.training"} & set(loaded.stdout.split())


@pytest.mark.parametrize("value", [np.nan, np.inf, -1e300])
def test_an_impossible_value_spoils_only_its_case(model, value):
    frame = cases(2, seed=1)
    frame.loc[0, NAMES[0]] = value
    assert score(model, frame)["status"].tolist() == ["error", "ok"]


@pytest.mark.parametrize(
    ("column", "value", "words"),
    [
        ("status", "OK", "unknown status 'OK'"),
        ("definitions", pd.NA, "definitions version"),
        ("axis", pd.NA, "trained with axis"),
    ],
)
def test_a_table_that_does_not_say_how_it_was_measured_is_refused(model, column, value, words):
    frame = cases(2, seed=1)
    frame.loc[0, column] = value
    with pytest.raises(InputError, match=words):
        score(model, frame)


@pytest.mark.parametrize(("column", "value"), [("group", "other"), ("region", "box"), ("axis", 1)])
def test_the_rows_of_a_case_must_agree(model, column, value):
    frame = cases(2, slices=3, seed=1)
    frame.loc[1, column] = value
    with pytest.raises(InputError, match="names more than one case"):
        score(model, frame)
