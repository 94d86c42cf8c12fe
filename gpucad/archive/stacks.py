"""Whether parallel slices make a volume."""

from typing import NamedTuple

import numpy as np

from gpucad.arrays import Floats

# A slice may lie this share of the gap from its place, or as far as rounding positions to two
# decimals moves it. A missing slice moves some neighbour by at least a third of the gap.
_TOLERANCE = 0.05
_ROUNDING_MM = 0.011


class Stack(NamedTuple):
    """Slices in order along their normal, the vector from one to the next, and its depth in mm."""

    order: list[int]
    step: Floats
    gap: float


def stack_order(positions: Floats, axes: Floats) -> Stack | None:
    """Order slices by position. None unless the positions are distinct and evenly spaced.

    Parameters
    ----------
    positions
        (slices, 3), in mm.
    axes
        (2, 3): the directions along a row and down a column.
    """
    if len(positions) < 2:
        return None
    normal = np.cross(*axes)
    order = np.argsort(positions @ normal, kind="stable")
    ordered = positions[order]
    step = (ordered[-1] - ordered[0]) / (len(order) - 1)
    gap = float(step @ normal / (np.linalg.norm(normal) or np.inf))
    error = np.abs(ordered - ordered[0] - np.arange(len(order))[:, None] * step).max()
    is_even = error <= max(_TOLERANCE * gap, min(_ROUNDING_MM, gap / 5))
    return Stack(order.tolist(), step, gap) if is_even and gap > 1e-4 else None
