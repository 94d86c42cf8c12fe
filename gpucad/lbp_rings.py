"""The circles that LBP samples, as integer bilinear weights."""

from functools import cache
from math import cos, pi, sin

import numpy as np

from gpucad.arrays import Integers

# Both backends multiply pairs of pixels by pairs of 16-bit weights, which are signed on a CPU.
ONE = 1 << 15


@cache
def ring(points: int, radius: float) -> Integers:
    """Return a row for each point of a circle, anticlockwise from the right.

    A point lies among 2 × 2 pixels. Its row holds the top left one's row and column, from the
    centre, then the four pixels' weights in reading order, which sum to ``ONE``.
    """
    angles = [2 * pi * p / points for p in range(points)]
    table = np.array([_point(-radius * sin(a), radius * cos(a)) for a in angles], np.int64)
    table.flags.writeable = False
    return table


def feature_rings() -> tuple[Integers, ...]:
    """Return the three scales that the LBP features use."""
    return tuple(ring(8 * radius, radius) for radius in (1, 2, 3))


def _point(y: float, x: float) -> tuple[int, ...]:
    # An interpolated value is an integer combination of 1, x, y and xy. Rounding those, rather than
    # the four weights, keeps the rational relations between them, so an exact tie stays exact.
    x, y = round(x, 12), round(y, 12)
    fixed_x, fixed_y, fixed_xy = round(x * ONE), round(y * ONE), round(x * y * ONE)
    if (2 * x).is_integer() or (2 * y).is_integer():
        fixed_x, fixed_y = 2 * round(x * ONE / 2), 2 * round(y * ONE / 2)
        fixed_xy = fixed_x * fixed_y // ONE
    (top, down), (left, across) = divmod(fixed_y, ONE), divmod(fixed_x, ONE)
    both = fixed_xy - top * fixed_x - left * fixed_y + top * left * ONE
    both = min(max(both, 0, down + across - ONE), down, across)  # no weight is rounded below zero
    return top, left, ONE - down - across + both, across - both, down - both, both
