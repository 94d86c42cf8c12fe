"""From out-of-fold case decisions to probabilities and a threshold."""

from math import floor, log
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from gpucad.arrays import Floats, Mask
from gpucad.classifier.solver import balanced

# The least slope, in log odds per standard deviation of the decisions. It is positive, so that a
# higher decision never has a lower probability, even where decisions tell nothing.
_FLATTEST = 1e-3


class OperatingPoint(NamedTuple):
    """The log odds of malignancy are ``slope * decision + intercept``; the call is by threshold."""

    slope: float
    intercept: float
    threshold: float


def operating_point(
    decisions: Floats,
    malignant: Mask,
    prevalence: float,
    sensitivity: float | None = None,
    found: float = 1.0,
) -> OperatingPoint:
    """Fit the probability and the threshold to decisions on cases that the SVM has not seen.

    Parameters
    ----------
    prevalence
        The share of malignant cases where the probabilities are to hold.
    found
        The share of malignant cases in which a lesion was found. The others are misses too, which
        these must make up for.
    """
    slope, intercept = fit_sigmoid(decisions, malignant)
    if sensitivity is None:
        threshold = even_threshold(decisions, malignant, slope, intercept)
    else:
        threshold = sensitive_threshold(decisions, malignant, sensitivity / found)
    return OperatingPoint(slope, intercept + log(prevalence / (1 - prevalence)), threshold)


def fit_sigmoid(decisions: Floats, malignant: Mask) -> tuple[float, float]:
    """Return the slope and intercept of Platt's sigmoid, for classes that are equally common.

    Platt's targets stop short of 0 and 1, so classes that separate still give a finite slope.
    """
    positives, negatives = malignant.sum(), (~malignant).sum()
    targets = np.where(malignant, (positives + 1) / (positives + 2), 1 / (negatives + 2))
    weights = balanced(malignant)
    centre, spread = weights @ decisions, max(decisions.std(), 1e-9)
    design = np.column_stack([(decisions - centre) / spread, np.ones(len(decisions))])

    def loss(line: Floats) -> tuple[float, Floats]:
        odds = design @ line
        gradient = (weights * (expit(odds) - targets)) @ design
        return float(weights @ (np.logaddexp(0, odds) - targets * odds)), gradient

    bounds = [(_FLATTEST, None), (None, None)]
    tight = {"ftol": 1e-14, "gtol": 1e-9}
    slope, intercept = minimize(loss, [1.0, 0.0], jac=True, bounds=bounds, options=tight).x
    return float(slope / spread), float(intercept - slope * centre / spread)


def even_threshold(decisions: Floats, malignant: Mask, slope: float, intercept: float) -> float:
    """Return the decision that is as likely under either class.

    It is kept between the classes' means, which a nearly flat sigmoid would not do.
    """
    low, high = sorted((decisions[~malignant].mean(), decisions[malignant].mean()))
    return float(np.clip(-intercept / slope, low, high))


def sensitive_threshold(decisions: Floats, malignant: Mask, sensitivity: float) -> float:
    """Return a threshold that new malignant cases reach at the given rate or better.

    A new case falls below the k-th lowest of n with probability k / (n + 1). From there the
    threshold goes halfway down to the next benign case, which costs no specificity.
    """
    positives = np.sort(decisions[malignant])
    rank = floor((1 - sensitivity) * (len(positives) + 1) + 1e-9)
    lowest = positives[min(max(rank, 1), len(positives)) - 1]
    below = decisions[~malignant & (decisions < lowest)]
    return float((lowest + below.max()) / 2 if len(below) else lowest)
