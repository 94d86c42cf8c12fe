"""From the numbers of samples to one number a case. Every case must have a sample."""

import numpy as np

from gpucad.arrays import Floats, Integers
from gpucad.classifier.batches import first_rows, owners


def weighted_mean(values: Floats, weights: Floats, counts: Integers) -> Floats:
    """Return each case's weighted mean, summed in slice order."""
    case = owners(counts)
    shares = weights / np.bincount(case, weights)[case]
    return np.bincount(case, values * shares, minlength=len(counts)).astype(np.float64)


def ranks(decisions: Floats, counts: Integers) -> Integers:
    """Return each sample's place in its case: 0 for the highest decision, ties to the first."""
    case = owners(counts)
    places = np.empty(len(case), np.int64)
    places[np.lexsort((-decisions, case))] = np.arange(len(case)) - first_rows(counts)[case]
    return places


def pool(decisions: Floats, pixels: Floats, counts: Integers, highest: int | None) -> Floats:
    """Return each case's decision.

    It is the mean of the ``highest`` few samples or, given None, the mean of all weighted by
    their counted pixels.
    """
    return weighted_mean(decisions, pooling_weights(decisions, pixels, counts, highest), counts)


def pooling_weights(
    decisions: Floats, pixels: Floats, counts: Integers, highest: int | None
) -> Floats:
    """Return how much each sample counts in its case's decision."""
    return pixels if highest is None else (ranks(decisions, counts) < highest).astype(np.float64)
