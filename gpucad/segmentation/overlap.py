"""How well two outlines agree."""

import numpy as np

from gpucad.arrays import Mask


def dice(mask: Mask, reference: Mask) -> float:
    """Return twice the shared pixels over the sum of the sizes, which must not both be 0."""
    sizes = np.count_nonzero(mask) + np.count_nonzero(reference)
    return float(2 * np.count_nonzero(mask & reference) / sizes)
