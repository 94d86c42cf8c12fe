import numpy as np
import pytest

from gpucad.classifier.covariates import Covariate
from gpucad.classifier.findings import TERMS, findings
from gpucad.classifier.solver import LOOSE, SvmParameters, fit_svm
from gpucad.classifier.svm import Svm, contributions, decider
from gpucad.features.recipes import RADIOLOGY


def worded(weights, values, malignant, means=None, covariates=()):
    """Word one lesion by a linear SVM with the given weight on each feature."""
    names, count = list(weights), len(weights)
    mean = np.array([(means or {}).get(name, 0.0) for name in names])
    normal = np.array([list(weights.values())], float)
    svm = Svm("linear", 1, 0, mean, np.ones(count), np.eye(count), normal, np.ones(1), 0)
    return findings(svm, names, covariates, np.array([values], float), np.array([malignant]))[0]


@pytest.mark.parametrize("whiten", [False, True])
@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf", "sigmoid"])
def test_contributions_are_the_decisions_gradient_summed_from_the_mean(kernel, whiten):
    rng = np.random.default_rng(0)
    malignant = np.arange(100) % 2 == 0
    values = rng.standard_normal((100, 6)) @ rng.random((6, 6)) + malignant[:, None] * np.arange(6)
    parameters = SvmParameters(kernel, 2, 0.25, whiten)
    svm = fit_svm(values, malignant, np.ones(100), parameters, "scikit-learn", LOOSE)
    decide, offsets = decider(svm, "scikit-learn"), values - svm.mean
    expected = np.zeros_like(values)
    for share in np.arange(0.5, 40) / 40:
        for feature, nudge in enumerate(1e-5 * np.eye(6)):
            point = svm.mean + share * offsets
            slope = (decide(point + nudge, 0) - decide(point - nudge, 0)) / 2e-5
            expected[:, feature] += slope * offsets[:, feature] / 40
    assert contributions(svm, values) == pytest.approx(expected, abs=0.02)


def test_the_strongest_terms_for_the_call_come_first():
    weights = {"orientation": 1, "margin_circumscription": -1, "posterior_echo": -1, "echo_foci": 1}
    assert (
        worded(weights, [2, -3, -1, 0.9], True) == "not circumscribed; taller than wide; shadowing"
    )
    assert worded(weights, [1, 3, 2, 0], False) == "circumscribed; posterior enhancement"


def test_findings_follow_the_model_and_not_only_the_values():
    assert worded({"orientation": 0, "echo_foci": 1}, [5, 1], True) == "echogenic foci"
    assert worded({"echo_foci": -1}, [1], False) == "echogenic foci"
    assert worded({"echo_foci": 1}, [0.1], True) == ""


def test_words_stay_true_where_zero_has_a_meaning():
    weights, means = (
        {"orientation": 2, "posterior_echo": -1},
        {"orientation": -1, "posterior_echo": 1},
    )
    said = worded(weights, [-0.1, 0.2], True, means)
    assert said == "nearly as tall as wide; little posterior enhancement"


def test_what_the_lexicon_has_no_words_for_comes_last():
    weights = {"appearance_malignancy": 3, "lbp_r1_energy": -1, "solidity": -1}
    said = "irregular shape; suspicious texture; suspicious overall appearance"
    assert worded(weights, [2, -2, -1], True) == said
    assert worded(weights, [-2, -2, 0], False) == "benign overall appearance"


def test_covariates_are_named():
    covariates = [Covariate("age", ()), Covariate("menopause", ("post", "pre"))]
    weights, means = {"age": 1, "menopause=pre": -1}, {"age": 50, "menopause=pre": 0.5}
    assert worded(weights, [52, 0], True, means, covariates) == "high age; menopause post"


def test_each_of_the_radiologists_features_has_one_term():
    named = [name for term in TERMS for name in term.rising + term.falling]
    assert len(named) == len(set(named))
    assert set(RADIOLOGY) <= set(named)
