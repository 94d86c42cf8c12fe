"""How far masks reach in given directions, which gives their bounds and their diameters."""

import numpy as np
from numpy.typing import NDArray

from cpu_fallback.compiler import Buffer, kernel


def mask_reaches(
    masks: NDArray[np.bool_], planes: NDArray[np.int64], directions: NDArray[np.float64]
) -> NDArray[np.float64]:
    """Return the greatest ``y × a + x × b`` of a plane's pixels, for each of its ``(a, b)``."""
    reaches = np.full(directions.shape[:2], -np.inf)
    _reach(masks.view(np.uint8), planes, np.array(directions, order="C"), reaches)
    return reaches


@kernel
def _reach(masks: Buffer, planes: Buffer, directions: Buffer, reaches: Buffer) -> None:
    for plane in range(len(planes)):
        start, rows, cols = planes[plane, 0], planes[plane, 1], planes[plane, 2]
        for y in range(rows):
            row = masks[start + y * cols : start + (y + 1) * cols]
            marked = np.uint8(0)
            for x in range(len(row)):
                marked = np.uint8(marked | row[x])
            if not marked:
                continue
            first, last = 0, cols - 1
            while not row[first]:
                first += 1
            while not row[last]:
                last -= 1
            for k in range(directions.shape[1]):
                down, across = directions[plane, k, 0], directions[plane, k, 1]
                reach = y * down + (last if across > 0 else first) * across
                reaches[plane, k] = max(reaches[plane, k], reach)
