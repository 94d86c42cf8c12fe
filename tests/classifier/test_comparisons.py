import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit
from sklearn.metrics import recall_score, roc_auc_score

from gpucad.classifier.comparisons import against, by_subgroup, read_opinion, read_subgroups
from gpucad.errors import InputError
from tests.classifier.synthetic import scores_table


def cells(*values):
    return pd.Series(values, dtype="str")


def delong(malignant, first, second):
    """Return the difference of two AUCs and its standard error (DeLong et al., 1988)."""
    wins = [np.sign(each[malignant, None] - each[~malignant]) / 2 for each in (first, second)]
    gap = wins[0] - wins[1]
    variance = sum(gap.mean(axis).var(ddof=1) / gap.shape[1 - axis] for axis in (0, 1))
    return gap.mean(), np.sqrt(variance)


def two_readers(seed, count=300):
    rng = np.random.default_rng(seed)
    malignant = rng.random(count) < 0.45
    shared = rng.standard_normal(count)
    first, second = (shared + shift * malignant + rng.normal(0, 0.6, count) for shift in (1.6, 1.4))
    return malignant, first - 0.8, second - 0.7


@pytest.mark.parametrize("seed", range(3))
def test_the_paired_difference_agrees_with_delongs_test(seed):
    malignant, first, second = two_readers(seed)
    found = against(scores_table(first, malignant), "other", cells(*second), np.arange(300), 0)
    gap, error = delong(malignant, first, second)
    auc = found["difference"]["auc"]
    assert found["auc"]["value"] == pytest.approx(roc_auc_score(malignant, second))
    assert auc["value"] == pytest.approx(gap)
    expected = (gap - 1.96 * error, gap + 1.96 * error)
    assert (auc["low"], auc["high"]) == pytest.approx(expected, abs=0.2 * error)
    assert auc["p_value"] == pytest.approx(2 * stats.norm.sf(abs(gap) / error), abs=0.03)
    assert found["sensitivity"]["value"] is found["brier"]["value"] is None


def test_a_difference_in_sensitivity_agrees_with_the_paired_wald_interval():
    malignant, first, second = two_readers(0, 600)
    calls = cells(*np.where(second > 0, "Malignant", "benign "))
    found = against(scores_table(first, malignant), "reader", calls, np.arange(600), 0)
    gaps = ((first >= 0) * 1 - (second > 0))[malignant]
    gap = found["difference"]["sensitivity"]
    assert found["sensitivity"]["value"] == pytest.approx(recall_score(malignant, second > 0))
    expected = stats.norm.interval(0.95, gaps.mean(), stats.sem(gaps))
    assert (gap["low"], gap["high"]) == pytest.approx(expected, abs=0.006)


def test_more_images_of_the_same_patients_give_no_more_certainty():
    def gap(copies):
        malignant, first, second, groups = (
            np.repeat(column, copies) for column in (*two_readers(0, 80), np.arange(80))
        )
        found = against(scores_table(first, malignant), "other", cells(*second), groups, 0)
        return found["difference"]["auc"]

    assert gap(4) == pytest.approx(gap(1))


def test_both_are_judged_on_the_cases_that_both_answered():
    malignant, first, second = two_readers(0, 60)
    scores = scores_table(first, malignant)
    scores.loc[:4, "status"] = "error"
    column = cells(*expit(second)).mask(np.arange(60) >= 50, "N/A")
    found = json.loads(
        json.dumps(against(scores, "other", column, np.arange(60), 0), allow_nan=False)
    )
    both = slice(5, 50)
    assert found["unanswered"] == 10
    assert found["auc"]["value"] == pytest.approx(roc_auc_score(malignant[both], second[both]))
    assert found["model"]["auc"]["value"] == pytest.approx(
        roc_auc_score(malignant[both], first[both])
    )
    assert found["brier"]["value"] == pytest.approx(((expit(second) - malignant)[both] ** 2).mean())


@pytest.mark.parametrize(
    ("name", "column", "kind", "positive"),
    [
        ("x", ["1", "0", "1.0", ""], "calls", [True, False, True, None]),
        ("x", ["benign", "review", "MALIGNANT"], "calls", [False, None, True]),
        ("x", ["3", "4A", "BI-RADS 4 c", "0"], "BI-RADS", [False, True, True, None]),
        ("BI-RADS", ["2", "3.0", "4", "6"], "BI-RADS", [False, False, True, True]),
        ("rating", ["2", "3", "4", "5"], "scores", None),
        ("birads_model", ["0,25", "1", "0.5"], "probabilities", None),
    ],
)
def test_a_column_is_read_for_what_it_is(name, column, kind, positive):
    opinion = read_opinion(name, cells(*column))
    assert opinion.kind == kind
    if positive is None:
        assert opinion.threshold is None
    else:
        assert [None if np.isnan(x) else x >= opinion.threshold for x in opinion.values] == positive


@pytest.mark.parametrize(
    ("column", "complaint"),
    [(["", "?"], "empty"), (["benign", "benign", "maybe"], "'maybe'"), (["4a", "3", "4d"], "'4d'")],
)
def test_a_column_that_cannot_be_read_names_the_cell(column, complaint):
    with pytest.raises(InputError, match=complaint):
        read_opinion("x", cells(*column))


def test_multirez_readers_get_their_published_figures(shared):
    cases = pd.read_csv(shared / "data/multirez/cases.csv", dtype="str")
    malignant = (cases["label"] == "malignant").to_numpy()
    scores, groups = scores_table(np.zeros(len(cases)), malignant), cases["patient"].factorize()[0]
    readers = [f"reader_{number}" for number in range(1, 7)]
    areas = [against(scores, name, cases[name], groups, 0)["auc"]["value"] for name in readers]
    assert (round(min(areas), 2), round(max(areas), 2)) == (0.72, 0.79)
    ranks = cases["birads"].str.lower().rank()
    birads = against(scores, "birads", cases["birads"], groups, 0)
    assert birads["auc"]["value"] == pytest.approx(roc_auc_score(malignant, ranks))


def test_each_subgroup_gets_its_own_figures():
    malignant, decisions, _ = two_readers(0, 90)
    column = cells(*["GE", "Philips", ""] * 29, "ge ", "PHILIPS", "unknown")
    found = by_subgroup(scores_table(decisions, malignant), "maker", column, np.arange(90), 0)
    assert list(found) == ["GE", "PHILIPS", "(no value)"]
    for at, figures in enumerate(found.values()):
        area = figures["auc"]
        assert area["value"] == pytest.approx(roc_auc_score(malignant[at::3], decisions[at::3]))
        assert area["low"] < area["value"] < area["high"]


def test_many_numbers_are_split_into_quarters_and_many_texts_refused():
    bands = read_subgroups("age", cells(*range(21, 101)))
    assert list(bands) == ["21 to 40", "41 to 60", "61 to 80", "81 to 100"]
    assert np.sum(list(bands.values()), axis=0).tolist() == [1] * 80
    assert list(read_subgroups("site", cells(10, 9, 10))) == ["9", "10"]
    with pytest.raises(InputError, match="51 different values"):
        read_subgroups("name", cells(*(f"n{number}" for number in range(51))))
