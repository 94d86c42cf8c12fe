"""Finding the slices that differ from the rest of their volume, without looking at its label.

Where a lesion fills few slices, most samples of a malignant volume are ordinary tissue with a
malignant label, and an SVM fitted on them all learns little.
"""

import numpy as np

from gpucad.arrays import Floats, Integers, Mask
from gpucad.classifier.batches import first_rows

STANDOUTS = 3
LONG = 4 * STANDOUTS  # a shorter case has no "rest" to differ from


def find_standouts(values: Floats, counts: Integers) -> Mask:
    """Mark the few samples of each long case that lie farthest from its median, and all others."""
    marked = np.repeat(counts < LONG, counts)
    long = counts >= LONG
    for start, count in zip(first_rows(counts)[long], counts[long], strict=True):
        offsets = values[start : start + count] - np.median(values[start : start + count], axis=0)
        spread = np.median(np.abs(offsets), axis=0)
        offsets /= np.where(spread > 0, spread, np.inf)
        # A lesion carries on into the next slice, and speckle does not.
        padded = np.pad(offsets, ((1, 1), (0, 0)))
        smoothed = padded[:-2] + 2 * offsets + padded[2:]
        farthest = np.argsort(-(smoothed**2).sum(axis=1), kind="stable")[:STANDOUTS]
        marked[start + farthest] = True
    return marked
