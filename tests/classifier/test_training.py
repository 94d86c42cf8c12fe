import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from gpucad.classifier import cohort
from gpucad.classifier.batches import owners
from gpucad.classifier.description import describe
from gpucad.classifier.options import TrainingOptions
from gpucad.classifier.scoring import score_chunks
from gpucad.classifier.training import STEPS, fit_model
from gpucad.errors import InputError
from gpucad.features.recipes import PORTABLE, feature_names
from tests.classifier.synthetic import NAMES, cases, chunked, failed, join, table

SMALL = TrainingOptions(samples=300, search_samples=150)


def fit(frame, options=SMALL, size=10**9, **more):
    return fit_model(lambda: chunked(frame, size), "ovarian", options, "cpu", **more)


def score(model, frame):
    return pd.concat(score_chunks(model, [frame], "cpu"), ignore_index=True)


def area(scores):
    return roc_auc_score(scores["label"] == "malignant", scores["decision"])


@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf", "sigmoid"])
def test_each_kernel_nears_the_best_possible_auc(kernel):
    model = fit(cases(120, shift=1.5), TrainingOptions(kernel))
    assert model.svm.kernel == kernel
    assert set(NAMES[:2]) <= set(model.features)
    assert area(score(model, cases(2000, shift=1.5, seed=1))) > 0.9  # Φ(1.5) = 0.933


def test_the_search_keeps_features_that_only_matter_together():
    def crossed(count, seed):
        rng = np.random.default_rng(seed)
        corners = rng.permuted(
            np.tile([[1, 1], [1, -1], [-1, 1], [-1, -1]], (count // 4, 1)), axis=0
        )
        values = np.tile(corners, 7) + 0.3 * rng.standard_normal((count, 14))
        return table(values, np.arange(count).astype(str), corners.prod(axis=1) > 0)

    model = fit(crossed(100, 0))
    assert model.training.selection == "all"
    assert area(score(model, crossed(200, 1))) > 0.99


@pytest.mark.parametrize(("shift", "stays"), [(0.3, True), (4.0, False)])
def test_portable_features_give_way_only_to_a_clear_gain(shift, stays):
    names = list(feature_names("full"))
    frame = cases(120, shift=shift, names=names)
    frame[list(PORTABLE)] += 0.42 * (frame[["label"]] == "malignant").to_numpy()
    model = fit_model(lambda: [frame], "full", TrainingOptions(), "cpu")
    assert (model.features == PORTABLE) == stays


def test_a_small_difference_between_collinear_features_is_found():
    def alike(count, seed):
        frame = cases(count, shift=2, seed=seed)
        shared = np.random.default_rng(seed + 100).standard_normal((count, 1))
        frame[NAMES] = shared + 0.05 * frame[NAMES]
        return frame

    assert area(score(fit(alike(150, 0)), alike(1000, 1))) > 0.93  # Φ(2) = 0.977


def test_probabilities_are_calibrated_and_calls_balanced_for_a_rare_class():
    steps = []
    model = fit(cases(3000, shift=1.2, share=0.15), advance=steps.append)
    scores = score(model, cases(20_000, shift=1.2, share=0.15, seed=1))
    malignant = scores["label"] == "malignant"
    bins = pd.qcut(scores["probability"], 8)
    gaps = (scores["probability"] - malignant).groupby(bins, observed=True).mean()
    assert gaps.abs().max() < 0.04
    right = (scores["prediction"] == scores["label"]).groupby(malignant).mean()
    assert right.tolist() == pytest.approx([0.8, 0.8], abs=0.05)  # Φ(1.2 / √2) = 0.80
    assert sum(steps) == STEPS


def test_sensitivity_sets_the_operating_point():
    model = fit(cases(1000, shift=1.0), TrainingOptions("linear", 0.95, 0, 300, 150))
    scores = score(model, cases(4000, shift=1.0, share=1, seed=1))
    assert (scores["prediction"] == "malignant").mean() == pytest.approx(0.95, abs=0.025)


def test_a_lesion_in_a_twentieth_of_the_slices_is_not_averaged_away():
    def volumes(count, seed):
        frame = cases(count, slices=60, shift=0, seed=seed, region="field")
        rng = np.random.default_rng(seed + 100)
        frame[NAMES] += np.repeat(rng.standard_normal((count, 14)), 60, axis=0)  # a scan's own look
        lesion = frame["slice"].between(20, 22) & (frame["label"] == "malignant")
        frame.loc[lesion, NAMES[:6]] += 4
        return frame

    model = fit(volumes(40, 0), TrainingOptions(search_samples=400))
    scores = score(model, volumes(100, 1))
    assert model.highest is not None
    assert area(scores) > 0.97
    assert (scores["prediction"] == scores["label"]).mean() > 0.9
    assert scores["worst_slice"][scores["label"] == "malignant"].between(20, 22).mean() > 0.9


def test_the_model_ignores_row_order_chunks_and_unlabelled_cases(monkeypatch):
    monkeypatch.setattr(cohort, "_WHOLE_SAMPLES", 500)  # so that cases are sampled too
    frame = cases(70, slices=12)
    options = TrainingOptions("linear", samples=100, search_samples=50)
    unlabelled = cases(1, slices=3, seed=7, label="", group="s0-00003")
    expected = fit(join(frame, unlabelled), options).digest
    assert fit(join(failed("a"), frame).sample(frac=1, random_state=0), options).digest == expected
    assert fit(join(frame, unlabelled)[::-1], options, size=50).digest == expected
    reseeded = TrainingOptions("linear", seed=1, samples=100, search_samples=50)
    assert fit(frame, reseeded).svm.intercept != fit(frame, options).svm.intercept


def test_the_budget_is_spread_over_classes_and_patients(monkeypatch):
    monkeypatch.setattr(cohort, "_WHOLE_SAMPLES", 2000)
    frame = join(
        cases(100, slices=30, share=0, group="one patient"),
        cases(150, slices=30, share=0, seed=1),
        cases(10, slices=30, share=1, seed=2),
    )
    options = TrainingOptions(samples=100, search_samples=100)
    held = cohort.gather(lambda: chunked(frame, 1000), "ovarian", options)
    assert len(held.values) <= 2000 + 4 * 2 * options.samples
    known = frame.set_index(NAMES[0])["id"]
    drawn = held.draw(held.usable, 100)
    case = owners(held.counts)[drawn]
    assert known[held.values[drawn, 0]].tolist() == held.cases["id"][case].tolist()
    assert np.bincount(held.groups[case][held.malignant[case]])[-10:].tolist() == [5] * 10
    assert len(set(held.groups[case][~held.malignant[case]])) == 50


def test_two_cases_a_class_train_and_the_rest_are_counted():
    frame = join(
        cases(4),
        failed("a", "benign"),
        failed("b"),
        failed("c", "malignant", "no-lesion"),
        cases(2, seed=1, label=""),
    )
    text = describe(fit(frame, TrainingOptions("linear")))
    assert "2 benign and 2 malignant, in 4 groups by patient" in text
    assert "3 with no label, 1 with no lesion found, 1 with errors" in text
    assert "trained by scikit-learn" in text


def test_features_that_never_vary_give_an_even_chance():
    frame = cases(20)
    frame[NAMES] = 0.1
    scores = score(fit(frame, TrainingOptions("linear")), frame)
    assert scores["probability"].tolist() == pytest.approx([0.5] * 20, abs=0.01)


@pytest.mark.parametrize(
    ("frame", "complaint"),
    [
        (cases(0), "no case"),
        (cases(10, share=0), "10 benign and 0 malignant"),
        (cases(10, label="suspicious"), "unknown label 'suspicious'"),
        (cases(10, share=0.1), "malignant cases come from 1"),
        (cases(10, digest="same"), "identical images"),
        (
            join(cases(6), cases(4, seed=1, region="field")),
            "6 with region mask, 4 with region field",
        ),
        (join(cases(6), cases(4, seed=1, axis=2)), "--axis"),
        (cases(10, region="whole"), "unknown region 'whole'"),
        (cases(10, definitions=999), "definitions version 999"),
        (cases(10).drop(columns="laws_e3e3"), "lacks laws_e3e3"),
        (join(cases(10), cases(10)), "s0-00000"),
        (cases(10, slices=3).sort_values("slice"), "lie far apart"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_table_that_cannot_be_trained_on_gets_one_line(frame, complaint):
    with pytest.raises(InputError, match=complaint) as raised:
        fit(frame, size=10)
    assert "\n" not in str(raised.value)


@pytest.mark.parametrize(
    "wrong",
    [{"kernel": "cubic"}, {"sensitivity": 95}, {"sensitivity": float("nan")}, {"samples": 1}],
)
def test_impossible_options_are_refused(wrong):
    with pytest.raises(InputError):
        TrainingOptions(**wrong)


def test_a_model_says_when_its_cases_cannot_promise_the_sensitivity():
    def said(count):
        return describe(fit(cases(2 * count), TrainingOptions("linear", sensitivity=0.95)))

    assert "9 malignant cases can promise only 0.9\n" in said(9)
    assert "promise" not in said(19)
