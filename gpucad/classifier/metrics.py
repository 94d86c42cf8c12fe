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
    area = _weighted_auc(probability, malignant)
    squared_errors = (probability - malignant) ** 2

    def figures(weights: Floats) -> dict[str, float]:
        return {
            "auc": area(weights),
            **confusion(malignant, positive, weights * called).rates(),
            "brier": _ratio((weights * squared_errors).sum(), weights.sum()),
        }

    values = figures(np.ones(len(groups)))
    numbers, group = np.unique(groups, return_inverse=True)
    count, rng = len(numbers), np.random.default_rng(seed)
    draws = np.full((RESAMPLES, len(values)), nan)
    if count > 1:
        for draw in draws:
            times = np.bincount(rng.integers(count, size=count), minlength=count)
            draw[:] = list(figures(times[group].astype(np.float64)).values())
    return {name: _estimate(values[name], draws[:, at]) for at, name in enumerate(values)}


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
    defined = draws[~np.isnan(draws)]
    low, high = np.quantile(defined, [0.025, 0.975]).tolist() if len(defined) else (None, None)
    return {"value": None if isnan(value) else value, "low": low, "high": high}


def _ratio(part: float, whole: float) -> float:
    return float(part / whole) if whole else nan
