"""The scanned field: what lies well inside the non-zero span of both its row and its column."""

import numpy as np
from numpy import int16, uintp

from cpu_fallback.compiler import Buffer, kernel
from cpu_fallback.laws import REACH


@kernel
def field(pixels: Buffer, planes: Buffer) -> Buffer:
    """Return each plane's field, packed like its pixels."""
    region = np.empty(len(pixels), np.bool_)
    for plane in range(len(planes)):
        start, rows, cols = planes[plane, 0], planes[plane, 1], planes[plane, 2]
        tops, bottoms = np.empty(cols, int16), np.empty(cols, int16)
        for col in range(cols):
            tops[col], bottoms[col] = rows, 0
        for row in range(rows):
            line, here = pixels[start + row * cols :], int16(row)
            for col in range(uintp(cols)):
                tops[col] = min(tops[col], here if line[col] else int16(rows))
                bottoms[col] = max(bottoms[col], here if line[col] else int16(0))

        for row in range(rows):
            line, out = pixels[start + row * cols :], region[start + row * cols :]
            left, right = int16(cols), int16(0)
            for col in range(uintp(cols)):
                left = min(left, int16(col) if line[col] else int16(cols))
                right = max(right, int16(col) if line[col] else int16(0))
            left, right = int16(left + REACH), int16(right - REACH)
            above, below = int16(row - REACH), int16(row + REACH)
            for col in range(uintp(cols)):
                in_row = (left <= int16(col)) & (int16(col) <= right)
                out[col] = in_row & (tops[col] <= above) & (below <= bottoms[col])
    return region
