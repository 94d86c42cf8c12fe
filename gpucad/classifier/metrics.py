"""Figures of diagnostic accuracy, with intervals bootstrapped by patient."""

from collections.abc import Callable
from math import isnan, nan
from typing import NamedTuple, TypedDict

import numpy as np

from gpucad.arrays import Floats, Integers, Mask

RESAMPLES = 2000


class Estimate(TypedDict):
    """A figure and its 95% interval; None where the cases do not define it."""

    value: float | None
    low: float | None
    high: float | None


class Difference(Estimate):
    """One figure minus another, with the two-sided p-value for no difference."""

    p_value: float | None


UNDEFINED: Estimate = {"value": None, "low": None, "high": None}


class Answers(NamedTuple):
    """What a model or a reader said of each case. ``positive`` counts only where ``called``."""

    probability: Floats
    positive: Mask
    called: Mask


class Confusion(NamedTuple):
    """Counts of true and false, positive and negative calls. Positive is malignant."""

    tp: float
    fn: float
    tn: float
    fp: float

    def rates(self) -> dict[str, float]:
        """Return accuracy, sensitivity, specificity, PPV and NPV; NaN for 0 / 0."""
        tp, fn, tn, fp = self
        return {
            "accuracy": _ratio(tp + tn, tp + fn + tn + fp),
            "sensitivity": _ratio(tp, tp + fn),
            "specificity": _ratio(tn, tn + fp),
            "ppv": _ratio(tp, tp + fp),
            "npv": _ratio(tn, tn + fn),
        }


def confusion(malignant: Mask, positive: Mask, weights: Floats | None = None) -> Confusion:
    """Count calls against the truth."""
    tn, fp, fn, tp = np.bincount(2 * malignant + positive, weights, minlength=4).tolist()
    return Confusion(tp, fn, tn, fp)


def auc(scores: Floats, malignant: Mask) -> float:
    """Return the chance that a malignant case outscores a benign one, a tie counting half."""
    return _weighted_auc(scores, malignant)(np.ones(len(scores)))


def roc_curve(scores: Floats, malignant: Mask) -> tuple[Floats, Floats]:
    """Return the false and true positive rates at every threshold, from (0, 0) to (1, 1)."""
    level = np.unique(-scores, return_inverse=True)[1]
    false, true = (np.r_[0, np.bincount(level, side).cumsum()] for side in (~malignant, malignant))
    return false / false[-1], true / true[-1]


def estimates(
    malignant: Mask, probability: Floats, positive: Mask, called: Mask, groups: Integers, seed: int
) -> dict[str, Estimate]:
    """Estimate every figure, resampling whole groups for the intervals.

    Parameters
    ----------
    probability
        Gives the AUC and the Brier score, over all the cases.
    positive, called
        Give the other figures, over the cases that got a call.
    """
    figures = _weighted_figures(malignant, Answers(probability, positive, called))
    return {name: _estimate(*each) for name, each in _bootstrap(figures, groups, seed).items()}


def differences(
    malignant: Mask, first: Answers, second: Answers, groups: Integers, seed: int
) -> dict[str, Difference]:
    """Estimate each of the first's figures minus the second's, on the same resamples of groups.

    Rates are compared over the cases that both called.
    """
    both = first.called & second.called
    ours, theirs = (
        _weighted_figures(malignant, answers._replace(called=both)) for answers in (first, second)
    )

    def gaps(weights: Floats) -> dict[str, float]:
        subtracted = theirs(weights)
        return {name: value - subtracted[name] for name, value in ours(weights).items()}

    return {
        name: {**_estimate(value, draws), "p_value": _p_value(draws)}
        for name, (value, draws) in _bootstrap(gaps, groups, seed).items()
    }


def _weighted_figures(malignant: Mask, answers: Answers) -> Callable[[Floats], dict[str, float]]:
    area = _weighted_auc(answers.probability, malignant)
    squared_errors = (answers.probability - malignant) ** 2

    def figures(weights: Floats) -> dict[str, float]:
        return {
            "auc": area(weights),
            **confusion(malignant, answers.positive, weights * answers.called).rates(),
            "brier": _ratio((weights * squared_errors).sum(), weights.sum()),
        }

    return figures


def _bootstrap(
    figures: Callable[[Floats], dict[str, float]], groups: Integers, seed: int
) -> dict[str, tuple[float, Floats]]:
    """Return each figure of weighted cases, and its value in the resamples that define it."""
    values = figures(np.ones(len(groups)))
    numbers, group = np.unique(groups, return_inverse=True)
    count, rng = len(numbers), np.random.default_rng(seed)
    draws = np.full((RESAMPLES, len(values)), nan)
    if count > 1:
        for draw in draws:
            times = np.bincount(rng.integers(count, size=count), minlength=count)
            draw[:] = list(figures(times[group].astype(np.float64)).values())
    return {
        name: (value, column[~np.isnan(column)])
        for (name, value), column in zip(values.items(), draws.T, strict=True)
    }


def _weighted_auc(scores: Floats, malignant: Mask) -> Callable[[Floats], float]:
    """Sort once, so that each resample costs one pass."""
    levels, level = np.unique(scores, return_inverse=True)
    cell = 2 * level + malignant

    def area(weights: Floats) -> float:
        negatives, positives = np.bincount(cell, weights, 2 * len(levels)).reshape(-1, 2).T
        wins = (positives * (negatives.cumsum() - negatives / 2)).sum()
        return _ratio(wins, positives.sum() * negatives.sum())

    return area


def _estimate(value: float, draws: Floats) -> Estimate:
    low, high = np.quantile(draws, [0.025, 0.975]).tolist() if len(draws) else (None, None)
    return {"value": None if isnan(value) else value, "low": low, "high": high}


def _p_value(draws: Floats) -> float | None:
    """Return twice the share of resampled differences that lie on the rarer side of 0."""
    rarer = min(int((draws <= 0).sum()), int((draws >= 0).sum()))
    return min(2 * (rarer + 1) / (len(draws) + 1), 1.0) if len(draws) else None


def _ratio(part: float, whole: float) -> float:
    return float(part / whole) if whole else nan
