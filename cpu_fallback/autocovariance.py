"""The integer sums behind autocovariance, sixteen pairs an instruction.

Every pair adds to Σab. The count of pairs and Σ(a + b) depend on the lag only near the region's
edge, so they are taken lag by lag only there.
"""

import numpy as np
from numpy import int16, uintp

from cpu_fallback.compiler import Buffer, kernel, row_loop
from cpu_fallback.lanes import LANES, dot_halves, load, spread, total

LAGS = 5
REACH = LAGS - 1
STEP = 2 * LANES
# A run and its neighbours stay in L1 for all the lags, and its sums fit int32: 255² × 2¹² < 2³¹.
RUN = 4096
ONES = 0x00010001


@kernel
def autocovariance_sums(pixels: Buffer, region: Buffer, planes: Buffer) -> Buffer:
    """Return, by plane, dx and dy: the pairs (a, b) inside the region, Σ(a + b) and Σab."""
    sums = np.zeros((len(planes), LAGS, LAGS, 3), np.int64)
    edges = np.empty(RUN // STEP, np.intp)
    for plane in range(len(planes)):
        start, rows, cols = planes[plane, 0], planes[plane, 1], planes[plane, 2]
        # With zeros all round, a lag is one offset in a flat array.
        stride = (cols + REACH + STEP - 1) // STEP * STEP
        origin, end = LAGS * stride, (LAGS + rows) * stride
        grey, inside = np.zeros(end + origin, int16), np.zeros(end + origin, int16)
        for row in range(rows):
            source, target = uintp(start + row * cols), uintp(origin + row * stride)
            for col in range(uintp(cols)):
                weight = int16(region[source + col])
                inside[target + col] = weight
                grey[target + col] = weight * pixels[source + col]

        for first in range(origin, end, RUN):
            last = min(first + RUN, end)
            count, pixel_count, grey_sum = _find_edges(grey, inside, first, last, stride, edges)
            for dy in range(LAGS):
                _add_products(grey, first, last, dy * stride, sums[plane, :, dy, 2])
                for dx in range(LAGS):
                    pairs, greys = _edge_sums(grey, inside, edges[:count], dy * stride + dx)
                    sums[plane, dx, dy, 0] += pairs + pixel_count
                    sums[plane, dx, dy, 1] += greys + 2 * grey_sum
    return sums


@row_loop
def _find_edges(
    grey: Buffer, inside: Buffer, first: int, last: int, stride: int, edges: Buffer
) -> tuple[int, int, int]:
    """List the vectors near the edge. Return their number, and the others' pixels and grey sum."""
    count, interior, greys = 0, 0, spread(0)
    for at in range(first, last, STEP):
        here = load(inside, at)
        if not total(here):
            continue
        for dy in range(LAGS):
            above, below = at - dy * stride, at + dy * stride
            here &= load(inside, above - REACH) & load(inside, above)
            here &= load(inside, below) & load(inside, below + REACH)
        if total(here) == LANES * ONES:
            interior += STEP
            greys += dot_halves(load(grey, at), here)
        else:
            edges[count] = at
            count += 1
    return count, interior, total(greys)


@row_loop
def _edge_sums(grey: Buffer, inside: Buffer, edges: Buffer, lag: int) -> tuple[int, int]:
    """Each pixel's grey level counts once as the first of a pair, and once as the second."""
    pairs = greys = spread(0)
    for at in edges:
        after = load(inside, at + lag)
        pairs += dot_halves(load(inside, at), after)
        greys += dot_halves(load(grey, at), after + load(inside, at - lag))
    return total(pairs), total(greys)


@row_loop
def _add_products(grey: Buffer, first: int, last: int, down: int, sums: Buffer) -> None:
    dx0 = dx1 = dx2 = dx3 = dx4 = spread(0)
    for at in range(first, last, STEP):
        a = load(grey, at)
        dx0 += dot_halves(a, load(grey, at + down))
        dx1 += dot_halves(a, load(grey, at + down + 1))
        dx2 += dot_halves(a, load(grey, at + down + 2))
        dx3 += dot_halves(a, load(grey, at + down + 3))
        dx4 += dot_halves(a, load(grey, at + down + 4))
    for dx, products in enumerate((dx0, dx1, dx2, dx3, dx4)):
        sums[dx] += total(products)
