"""The extent of what is set along one axis."""

import numpy as np

from gpucad.arrays import Array


def span(occupied: Array, margin: int = 0) -> slice:
    """Return the range from the first true element to the last, widened as far as the ends allow.

    It is empty if no element is true.
    """
    at = np.flatnonzero(occupied)
    if not at.size:
        return slice(0, 0)
    return slice(max(int(at[0]) - margin, 0), min(int(at[-1]) + 1 + margin, len(occupied)))
