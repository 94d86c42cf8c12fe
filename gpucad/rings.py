"""The circles that LBP samples, as integer bilinear weights."""

from functools import cache
from math import cos, pi, sin

import numpy as np

from gpucad.arrays import Integers

# Both backends multiply pairs of pixels by pairs of 16-bit weights, which are signed on a CPU.
ONE = 1 << 15


@cache
def ring(points: int, radius: float) -> Integers:
    """Return the first quarter of a circle; the backends turn it three times for the rest.

    A row is a point: ``up, right, near, beside, above, far``. The point lies in the cell whose
    nearest corner is ``up`` rows above and ``right`` columns right of the centre. The weights sum
    to ``ONE``. They are that corner's, then those of the corners one further right, up, and both.
    """
    angles = [2 * pi * p / points for p in range(points // 4)]
    table = np.array([_point(radius * sin(a), radius * cos(a)) for a in angles], np.int64)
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
    (up, rise), (right, run) = divmod(fixed_y, ONE), divmod(fixed_x, ONE)
    far = fixed_xy - up * fixed_x - right * fixed_y + up * right * ONE
    far = min(max(far, 0, rise + run - ONE), rise, run)  # no weight is rounded below zero
    return up, right, ONE - rise - run + far, run - far, rise - far, far
