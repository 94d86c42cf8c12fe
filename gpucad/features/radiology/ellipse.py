"""The ellipse that has a region's centre and second moments."""

from math import sqrt
from typing import NamedTuple

import numpy as np

from gpucad.arrays import Floats, Mask


class Ellipse(NamedTuple):
    """A centre, and the variances and covariance about it, in cells."""

    y: float
    x: float
    yy: float
    xx: float
    xy: float

    @property
    def half_height(self) -> float:
        return 2 * sqrt(self.yy)

    @property
    def half_width(self) -> float:
        return 2 * sqrt(self.xx)

    def offsets(self, shape: tuple[int, ...]) -> tuple[Floats, Floats]:
        """Return each row's and column's offset from the centre, to broadcast together."""
        rows, cols = (np.arange(side, dtype=np.float64) for side in shape)
        return rows[:, None] - self.y, cols - self.x

    def normals(self, dy: Floats, dx: Floats) -> tuple[Floats, Floats]:
        """Return the outward direction (down, across) at offsets from the centre, in any length."""
        return self.xx * dy - self.xy * dx, self.yy * dx - self.xy * dy


def fit_ellipse(region: Mask) -> Ellipse:
    """Fit the cells as unit squares, whose own variance of 1/12 gives even a line some width."""
    y, x = np.nonzero(region)
    count = len(y)
    mean_y, mean_x = int(y.sum()) / count, int(x.sum()) / count
    return Ellipse(
        mean_y,
        mean_x,
        int((y * y).sum()) / count - mean_y * mean_y + 1 / 12,
        int((x * x).sum()) / count - mean_x * mean_x + 1 / 12,
        int((x * y).sum()) / count - mean_y * mean_x,
    )
