"""The numbers behind the reports' plots. The templates draw them as SVG, in the unit square."""

from dataclasses import dataclass

import numpy as np

from gpucad.arrays import Floats, Integers, Mask
from gpucad.classifier.metrics import roc_curve

_MOST_ROC_POINTS = 600
_MOST_BARS = 120
_CASES_A_BIN = 30
_Z_95 = 1.96


@dataclass(frozen=True)
class Bin:
    """Cases of similar probability, and the share that was malignant with its Wilson interval."""

    cases: int
    predicted: float
    observed: float
    low: float
    high: float


@dataclass(frozen=True)
class Profile:
    """Decisions along a volume.

    Attributes
    ----------
    bars
        Each bar's left edge, width and decision, from 0 to 1. Slices with no sample leave a gap.
    threshold
        The model's threshold, on the decisions' scale.
    """

    first: int
    last: int
    bars: list[tuple[float, float, float]]
    threshold: float


def roc_points(probability: Floats, malignant: Mask) -> list[tuple[float, float]]:
    """Return the ROC curve, thinned to what a screen can show; nothing if a class is missing."""
    if malignant.all() or not malignant.any():
        return []
    false, true = roc_curve(probability, malignant)
    length = np.floor((false + true) / 2 * _MOST_ROC_POINTS)
    kept = np.ones(len(length), bool)
    kept[1:-1] = np.diff(length)[:-1] + np.diff(length)[1:] > 0
    return list(zip(false[kept].tolist(), true[kept].tolist(), strict=True))


def calibration_bins(probability: Floats, malignant: Mask) -> list[Bin]:
    """Split cases by probability into up to ten bins of about equal size, keeping ties together."""
    if not len(probability):
        return []
    count = int(np.clip(len(probability) // _CASES_A_BIN, 3, 10))
    edges = np.quantile(probability, np.arange(1, count) / count)
    number = np.searchsorted(edges, probability)
    return [_bin(probability[number == at], malignant[number == at]) for at in np.unique(number)]


def profile(slices: Integers, decisions: Floats, threshold: float) -> Profile | None:
    """Lay out a case's decisions; None for one slice. Merged slices show their highest."""
    if len(slices) < 2:
        return None
    first, last = int(slices[0]), int(slices[-1])
    count = min(last - first + 1, _MOST_BARS)
    highest = np.full(count, -np.inf)
    np.maximum.at(highest, (slices - first) * count // (last - first + 1), decisions)
    # The SVM's margin is 1, so that much is always shown and a flat profile looks flat.
    low, high = min(decisions.min(), threshold - 1), max(decisions.max(), threshold + 1)
    heights = (highest - low) / (high - low)
    filled = np.flatnonzero(np.isfinite(highest)).tolist()
    shares = np.column_stack([np.arange(count) / count, np.full(count, 1 / count), heights])
    bars = [(left, width, height) for left, width, height in shares[filled].round(4).tolist()]
    return Profile(first, last, bars, (threshold - low) / (high - low))


def _bin(probability: Floats, malignant: Mask) -> Bin:
    count, share = len(malignant), malignant.mean()
    pull = _Z_95**2 / count
    centre = (share + pull / 2) / (1 + pull)
    reach = np.sqrt(pull * share * (1 - share) + pull**2 / 4) / (1 + pull)
    return Bin(count, probability.mean(), share, centre - reach, centre + reach)
