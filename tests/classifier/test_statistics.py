"""The classifier's parts, each against an independent reference."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn import metrics as reference
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from gpucad.classifier.calibration import fit_sigmoid, sensitive_threshold
from gpucad.classifier.folds import deal_folds, link_groups
from gpucad.classifier.metrics import Confusion, auc, confusion, estimates, roc_curve
from gpucad.classifier.pooling import pool
from gpucad.classifier.selection import contrast, select
from gpucad.classifier.solver import TIGHT, TOTAL_WEIGHT, SvmParameters, fit_svm
from gpucad.classifier.svm import as_sklearn, decider

seeds = st.integers(0, 2**32 - 1)


def test_the_breast_papers_table_2_gives_its_published_percentages():
    malignant = np.repeat([True, True, False, False], [85, 5, 110, 10])
    positive = np.repeat([True, False, False, True], [85, 5, 110, 10])
    table = confusion(malignant, positive)
    assert table == Confusion(tp=85, fn=5, tn=110, fp=10)
    assert {name: round(100 * rate, 2) for name, rate in table.rates().items()} == {
        "accuracy": 92.86, "sensitivity": 94.44, "specificity": 91.67, "ppv": 89.47, "npv": 95.65,
    }  # fmt: skip


@given(seeds)
def test_auc_and_roc_equal_scikit_learns_with_ties(seed):
    rng = np.random.default_rng(seed)
    malignant = np.r_[True, False, rng.random(30) < 0.3]
    scores = rng.integers(6, size=32) + malignant * 1.0
    assert auc(scores, malignant) == pytest.approx(reference.roc_auc_score(malignant, scores))
    expected = reference.roc_curve(malignant, scores, drop_intermediate=False)[:2]
    np.testing.assert_allclose(roc_curve(scores, malignant), expected)


def test_intervals_resample_patients_and_not_their_images():
    rng = np.random.default_rng(0)
    malignant = np.arange(200) % 2 == 0
    positive = malignant ^ (rng.random(200) < 0.2)
    probability = 0.25 + 0.5 * positive

    def with_copies(copies):
        columns = (malignant, probability, positive, np.ones(200, bool), np.arange(200))
        return estimates(*(np.repeat(column, copies) for column in columns), seed=0)

    once = with_copies(1)
    assert with_copies(8) == once
    binomial = stats.binomtest((positive == malignant).sum(), 200).proportion_ci(method="wilson")
    assert (once["accuracy"]["low"], once["accuracy"]["high"]) == pytest.approx(binomial, abs=0.012)
    assert once["brier"]["value"] == reference.brier_score_loss(malignant, probability)


@given(seeds)
def test_the_t_test_is_welchs_on_each_groups_mean_within_a_class(seed):
    rng = np.random.default_rng(seed)
    malignant, groups = np.arange(60) % 3 == 0, rng.integers(15, size=60)
    values = rng.standard_normal((60, 4)) * (1 + 2 * malignant[:, None])
    means = pd.DataFrame(values).groupby([malignant, groups]).mean()
    found = contrast(values, malignant, groups)
    expected = stats.ttest_ind(means.loc[False], means.loc[True], equal_var=False).pvalue
    np.testing.assert_allclose(found.p_values, expected, rtol=1e-9)
    np.testing.assert_allclose(found.deviations[1], means.loc[True].std())


def test_a_constant_feature_fails_the_t_test_and_a_perfect_one_passes():
    malignant = np.arange(10) < 3
    values = np.column_stack([np.full(10, 0.1), malignant])
    assert contrast(values, malignant, np.arange(10)).p_values.tolist() == [1, 0]


def test_the_best_feature_stays_if_none_passes():
    assert select(np.array([0.5, 0.06, 0.9])).tolist() == [False, True, False]
    assert select(np.array([0.049, 0.05, 0.001])).tolist() == [True, False, True]


@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf", "sigmoid"])
def test_an_svm_is_scikit_learns_with_balanced_classes(kernel):
    rng = np.random.default_rng(1)
    malignant = np.arange(TOTAL_WEIGHT) % 4 == 0
    values = (rng.standard_normal((TOTAL_WEIGHT, 5)) + malignant[:, None]) * [
        1,
        1e3,
        1e-3,
        1,
        0,
    ] + 7
    weights = np.ones(TOTAL_WEIGHT)
    svm = fit_svm(values, malignant, weights, SvmParameters(kernel, 2, 0.25), "scikit-learn", TIGHT)
    decisions = decider(svm, "scikit-learn")(values, 0)

    standard = StandardScaler().fit_transform(values)
    coef0 = float(kernel == "poly")
    direct = SVC(C=2, kernel=kernel, gamma=0.05, coef0=coef0, class_weight="balanced", tol=1e-6)
    expected = direct.fit(standard, malignant).decision_function(standard)
    np.testing.assert_allclose(decisions, expected, atol=1e-4)
    np.testing.assert_allclose(decisions, as_sklearn(svm).decision_function(standard), atol=1e-10)


def test_pooling():
    decisions, pixels = np.array([1.0, -1, 4, 0, 7]), np.array([100.0, 500, 100, 100, 64])
    counts = np.array([4, 1])
    assert pool(decisions, pixels, counts, None).tolist() == [0, 7]
    assert pool(decisions, pixels, counts, 2).tolist() == [2.5, 7]


def test_the_sigmoid_is_a_balanced_logistic_regression():
    rng = np.random.default_rng(2)
    malignant = rng.random(20_000) < 0.2
    decisions = 0.01 * (rng.standard_normal(20_000) + 1.5 * malignant) + 3
    # So many cases leave the default penalty no effect at these tolerances.
    fitted = LogisticRegression(class_weight="balanced", tol=1e-10)
    fitted.fit(100 * (decisions[:, None] - 3), malignant)
    slope, intercept = fit_sigmoid(decisions, malignant)
    assert slope / 100 == pytest.approx(fitted.coef_.item(), rel=0.01)
    assert intercept + 3 * slope == pytest.approx(fitted.intercept_.item(), abs=0.01)


def test_the_sigmoid_never_turns_decisions_upside_down():
    assert fit_sigmoid(np.array([3.0, 2, 1, 0]), np.array([False, False, True, True]))[0] > 0


def test_the_sensitive_threshold_keeps_its_rate_on_new_cases():
    rng = np.random.default_rng(3)
    malignant = np.arange(118) < 59
    thresholds = [
        sensitive_threshold(rng.standard_normal(118) + malignant, malignant, 0.95)
        for _ in range(500)
    ]
    assert 0.95 <= stats.norm.sf(thresholds, loc=1).mean() < 0.96


def test_patients_and_identical_images_are_linked_in_chains():
    cases = pd.DataFrame(
        {"group": list("aabbcde"), "digest": ["1", "2", "2", "3", "3", "", ""], "label": "benign"}
    )
    assert link_groups(cases.assign(fingerprint="")).tolist() == [0, 0, 0, 0, 0, 1, 2]


@given(seeds, st.integers(2, 6))
def test_folds_keep_groups_whole_and_leave_both_classes_to_train_on(seed, folds):
    rng = np.random.default_rng(seed)
    groups = np.r_[0, 1, 1, 2, rng.integers(3, 9, size=rng.integers(20))]
    malignant = np.arange(len(groups)) < 2
    fold = deal_folds(groups, malignant, np.ones(len(groups), bool), folds, rng)
    assert len(set(zip(groups, fold, strict=True))) == len(set(groups))
    assert all(set(malignant[fold != out]) == {False, True} for out in range(folds))
