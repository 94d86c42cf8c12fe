"""The integer sums behind autocovariance."""

import numpy as np
from numpy import int16, int32, uintp

from cpu_fallback.compiler import Buffer, kernel, row_loop

LAGS = 5
# 255² × 2¹⁵ < 2³¹, so a run of this many pairs sums in int32, 16 pairs an instruction.
RUN = 4096


@kernel
def autocovariance_sums(pixels: Buffer, region: Buffer, planes: Buffer) -> Buffer:
    """Return, by plane, dx and dy: the pairs (a, b) inside the region, Σ(a + b) and Σab."""
    sums = np.zeros((len(planes), LAGS, LAGS, 3), np.int64)
    for plane in range(len(planes)):
        start, rows, cols = planes[plane, 0], planes[plane, 1], planes[plane, 2]
        # With zeros after each row and below the last, a lag is one offset in a flat array.
        stride = cols + LAGS - 1
        grey = np.zeros((rows + LAGS) * stride, int16)
        inside = np.zeros((rows + LAGS) * stride, int16)
        for row in range(rows):
            source, target = uintp(start + row * cols), uintp(row * stride)
            for col in range(uintp(cols)):
                weight = int16(region[source + col])
                inside[target + col] = weight
                grey[target + col] = weight * pixels[source + col]

        for first in range(0, rows * stride, RUN):
            length = min(RUN, rows * stride - first)
            for dy in range(LAGS):
                for dx in range(LAGS):
                    _add_run(grey, inside, first, dy * stride + dx, length, sums[plane, dx, dy])
    return sums


@row_loop
def _add_run(grey: Buffer, inside: Buffer, first: int, lag: int, length: int, sums: Buffer) -> None:
    pairs, total, products = int32(0), int32(0), int32(0)
    for step in range(uintp(length)):
        a, b = uintp(first) + step, uintp(first + lag) + step
        pairs = int32(pairs + inside[a] * inside[b])
        total = int32(int32(total + grey[a] * inside[b]) + inside[a] * grey[b])
        products = int32(products + grey[a] * grey[b])
    sums[0] += pairs
    sums[1] += total
    sums[2] += products
