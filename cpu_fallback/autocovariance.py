"""The integer sums behind autocovariance."""

import numpy as np
from numpy import int16, uintp

from cpu_fallback.compiler import Buffer, kernel, row_loop
from cpu_fallback.lanes import LANES, dot_halves, load, spread, total

LAGS = 5
STEP = 2 * LANES
# A run and its neighbours stay in L1 for all the lags, and its sums fit int32: 255² × 2¹¹ < 2³¹.
RUN = 2048


@kernel
def autocovariance_sums(pixels: Buffer, region: Buffer, planes: Buffer) -> Buffer:
    """Return, by plane, dx and dy: the pairs (a, b) inside the region, Σ(a + b) and Σab."""
    sums = np.zeros((len(planes), LAGS, LAGS, 3), np.int64)
    for plane in range(len(planes)):
        start, rows, cols = planes[plane, 0], planes[plane, 1], planes[plane, 2]
        # With zeros after each row and below the last, a lag is one offset in a flat array.
        stride = cols + LAGS - 1
        grey = np.zeros((rows + LAGS) * stride + STEP, int16)
        inside = np.zeros((rows + LAGS) * stride + STEP, int16)
        for row in range(rows):
            source, target = uintp(start + row * cols), uintp(row * stride)
            for col in range(uintp(cols)):
                weight = int16(region[source + col])
                inside[target + col] = weight
                grey[target + col] = weight * pixels[source + col]

        for first in range(0, rows * stride, RUN):
            end = min(first + RUN, rows * stride)
            for dy in range(LAGS):
                for dx in range(LAGS):
                    _add_run(grey, inside, first, dy * stride + dx, end, sums[plane, dx, dy])
    return sums


@row_loop
def _add_run(grey: Buffer, inside: Buffer, first: int, lag: int, end: int, sums: Buffer) -> None:
    pairs = greys = products = spread(0)
    for at in range(first, end, STEP):
        a, a_inside = load(grey, at), load(inside, at)
        b, b_inside = load(grey, at + lag), load(inside, at + lag)
        pairs += dot_halves(a_inside, b_inside)
        greys += dot_halves(a, b_inside) + dot_halves(a_inside, b)
        products += dot_halves(a, b)
    sums[0] += total(pairs)
    sums[1] += total(greys)
    sums[2] += total(products)
