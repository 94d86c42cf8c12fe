"""The sums behind a region's shape: its bounds, moments, neighbouring pairs and convex hull.

The hull is scikit-image's: it wraps the midpoints of the pixels' edges, and holds every pixel whose
centre is inside or on it. Those midpoints are whole numbers in half pixels, so the hull is exact.
"""

from math import sqrt

import numpy as np
from numpy.typing import NDArray

from cpu_fallback.compiler import Buffer, inlined, kernel, row_loop

# Where each part of a row of sums begins.
REGION, MOMENTS, BOUNDS, HULL, DIAMETERS, COLUMNS = 0, 4, 9, 13, 17, 19


def shape_sums(masks: NDArray[np.bool_], regions: Buffer) -> NDArray[np.float64]:
    """Return a row of sums for each region. An empty region's are all 0."""
    sums = np.zeros((len(regions), COLUMNS))
    most_rows = regions["rows"].max()
    # How many pixels lie before each row's first, and after its last.
    margins = np.empty((2, most_rows), np.int64)
    corners = np.empty((2, 2 * most_rows + 1, 2), np.int64)
    for (start, rows, cols, dy, dx, tall), out in zip(regions.tolist(), sums, strict=True):
        mask = masks[start : start + rows * cols].view(np.uint8).reshape(rows, cols)
        _count_pixels(mask, dy, dx, margins, out)
        if out[REGION]:
            _wrap_hull(margins, cols, dy, dx, tall, corners, out)
    return sums


@row_loop
def _both(one: Buffer, other: Buffer) -> int:
    """Count the places that are set in two rows, as far as the shorter goes."""
    count = np.int32(0)
    for x in range(min(len(one), len(other))):
        count = np.int32(count + ((one[x] != 0) & (other[x] != 0)))
    return int(count)


@kernel
def _count_pixels(mask: Buffer, dy: int, dx: int, margins: Buffer, out: Buffer) -> None:
    rows, cols = mask.shape
    top, bottom, left, right = rows, 0, cols, 0
    for y in range(rows):
        margins[0, y] = margins[1, y] = cols
        count = _both(mask[y], mask[y])
        if not count:
            continue
        first, stop = 0, cols
        while not mask[y, first]:
            first += 1
        while not mask[y, stop - 1]:
            stop -= 1
        margins[0, y], margins[1, y] = first, cols - stop
        top, bottom, left, right = min(top, y), y + 1, min(left, first), max(right, stop)

        line = mask[y, first:stop]
        out[REGION] += count
        out[REGION + 1] += _both(line, line[1:])
        if y + 1 < rows:
            out[REGION + 2] += _both(line, mask[y + 1, first:])
        if y + dy < rows:
            below = mask[y + dy]
            out[REGION + 3] += _both(line, below[first + dx :])
            out[REGION + 3] += _both(below[max(first - dx, 0) :], line[max(dx - first, 0) :])

        sum_x = sum_xx = 0
        for i in range(len(line)):
            x = (first + i) * (line[i] != 0)
            sum_x, sum_xx = sum_x + x, sum_xx + x * x
        for i, moment in enumerate((y * count, sum_x, y * y * count, sum_xx, y * sum_x)):
            out[MOMENTS + i] += moment
    if bottom:
        for i, bound in enumerate((top, bottom, left, right)):
            out[BOUNDS + i] = bound


@kernel
def _wrap_hull(
    margins: Buffer, cols: int, dy: int, dx: int, tall: float, corners: Buffer, out: Buffer
) -> None:
    top, bottom = int(out[BOUNDS]), int(out[BOUNDS + 1])
    lefts = _flank(margins[0], top, bottom, cols, corners[0])
    rights = _flank(margins[1], top, bottom, cols, corners[1])
    for y in range(top, bottom):
        width = max(cols - margins[0, y] - margins[1, y], 0)
        out[HULL] += width
        out[HULL + 1] += max(width - 1, 0)
        if y + 1 < bottom:
            out[HULL + 2] += _overlap(margins, cols, y, 1, 0)
        if y + dy < bottom:
            out[HULL + 3] += _overlap(margins, cols, y, dy, dx)
            out[HULL + 3] += _overlap(margins, cols, y, dy, -dx)

    # The right flank, mirrored and from the bottom up, continues the left one.
    ring = corners.reshape(-1, 2)
    for i in range(rights):
        ring[lefts + i, 0] = corners[1, i, 0]
        ring[lefts + i, 1] = 2 * (cols - 1) - corners[1, i, 1]
    for i in range(rights // 2):
        a, b = lefts + i, lefts + rights - 1 - i
        for axis in range(2):
            ring[a, axis], ring[b, axis] = ring[b, axis], ring[a, axis]
    out[DIAMETERS], out[DIAMETERS + 1] = _diameters(ring[: lefts + rights], tall)


@row_loop
def _flank(margin: Buffer, top: int, bottom: int, cols: int, chain: Buffer) -> int:
    """List one side's corners, as (y, x) in half pixels, and make its margins the hull's."""
    count = 0
    for row in range(top, bottom):
        if margin[row] == cols:
            continue
        for step in range(-1, 2):
            y, x = 2 * row + step, 2 * margin[row] - (step == 0)
            if count and chain[count - 1, 0] == y:
                count -= 1
                x = min(x, chain[count, 1])
            while count >= 2:
                y0, x0 = chain[count - 2, 0], chain[count - 2, 1]
                if (chain[count - 1, 1] - x0) * (y - y0) < (x - x0) * (chain[count - 1, 0] - y0):
                    break
                count -= 1
            chain[count, 0], chain[count, 1] = y, x
            count += 1
    for edge in range(count - 1):
        y0, x0 = chain[edge, 0], chain[edge, 1]
        dy, dx = chain[edge + 1, 0] - y0, chain[edge + 1, 1] - x0
        for row in range(y0 // 2 + 1, (y0 + dy) // 2 + 1):
            margin[row] = (x0 * dy + dx * (2 * row - y0) + 2 * dy - 1) // (2 * dy)
    return count


@inlined
def _overlap(margins: Buffer, cols: int, y: int, dy: int, dx: int) -> int:
    """Count the hull's pixels in row y from which a step of (dy, dx) stays in the hull."""
    before = max(margins[0, y], margins[0, y + dy] - dx)
    after = max(margins[1, y], margins[1, y + dy] + dx)
    return max(cols - before - after, 0)


@row_loop
def _diameters(corners: Buffer, tall: float) -> tuple[float, float]:
    """The greatest and least widths between parallel calipers; the least lies along an edge."""
    longest, narrowest = 0.0, np.inf
    for i in range(len(corners)):
        y, x = corners[i, 0], corners[i, 1]
        dy, dx = corners[i - 1, 0] - y, corners[i - 1, 1] - x
        reach = 0
        for j in range(len(corners)):
            down, across = corners[j, 0] - y, corners[j, 1] - x
            longest = max(longest, down * tall * (down * tall) + across * across)
            reach = max(reach, abs(down * dx - across * dy))
        if reach:
            narrowest = min(narrowest, reach * tall / sqrt(dy * tall * (dy * tall) + dx * dx))
    return sqrt(longest) / 2, narrowest / 2
