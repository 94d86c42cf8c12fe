"""What the search sees of a slice: its scanned part, at one small size."""

import numpy as np

from cpu_fallback.compiler import kernel
from gpucad.arrays import Integers, Mask, Pixels

SIDE = 96

# Compression leaves a black border a few grey levels above zero.
_BLACK = 4


def scanned_frame(image: Pixels) -> tuple[slice, slice] | None:
    """Return the rows and columns inside a slice's black border, or None if all of it is black.

    Text and grey bars that stand apart in the border are left out. Adding zeros around the slice
    only shifts the answer.
    """
    lit = image > _BLACK
    rows = _main_span(lit.sum(axis=1, dtype=np.uint16).astype(np.int64))
    if rows is None:
        return None
    cols = _main_span(lit[rows].sum(axis=0, dtype=np.uint16).astype(np.int64))
    return None if cols is None else (rows, cols)


def working_image(image: Pixels, tissue: Mask | None = None) -> Pixels:
    """Resample a slice to SIDE × SIDE.

    Each pixel is the darkest of its four quarters, which fades thin bright marks such as calipers
    and text. What is not tissue takes the tissue's mean, so that it looks like no lesion.
    """
    if tissue is not None:
        mean = int(image.sum(where=tissue, dtype=np.int64)) // max(int(tissue.sum()), 1)
        image = np.where(tissue, image, np.uint8(mean))
    fine = _cell_means(image.copy(), 2 * SIDE)
    darker = np.minimum(fine[::2], fine[1::2])
    return np.minimum(darker[:, ::2], darker[:, 1::2])


def searchable(image: Pixels, tissue: Mask | None = None) -> Mask:
    """Mark the working pixels where a lesion may lie.

    They are tissue, and have an echo on both sides along their row or their column. That keeps a
    black cyst and drops the padding around a fan.
    """
    rows, cols = ((2 * np.arange(SIDE) + 1) * length // (2 * SIDE) for length in image.shape)
    echo = image[rows][:, cols] > 0
    inside = _between(echo) | _between(echo.T).T
    return inside if tissue is None else inside & tissue[rows][:, cols]


def _between(marked: Mask) -> Mask:
    """Fill each column from its first marked pixel to its last."""
    return np.logical_or.accumulate(marked) & np.logical_or.accumulate(marked[::-1])[::-1]


def _main_span(counts: Integers) -> slice | None:
    """Span the runs of lit lines that hold at least a fifth as many pixels as the largest run."""
    lit = 50 * counts > counts.max(initial=0)
    starts, stops = np.flatnonzero(np.diff(lit, prepend=False, append=False)).reshape(-1, 2).T
    if not starts.size:
        return None
    weights = np.add.reduceat(counts * lit, starts)
    kept = np.flatnonzero(5 * weights >= weights.max())
    return slice(int(starts[kept[0]]), int(stops[kept[-1]]))


@kernel
def _cell_means(image: Pixels, side: int) -> Pixels:
    """Average over a side × side grid. A cell smaller than a pixel takes the pixel it starts in."""
    rows, cols = image.shape
    means = np.empty((side, side), np.uint8)
    sums = np.empty(cols, np.uint32)
    edges = np.empty(side + 1, np.int64)
    for j in range(side + 1):
        edges[j] = j * cols // side
    for i in range(side):
        top = i * rows // side
        bottom = max((i + 1) * rows // side, top + 1)
        for x in range(cols):
            sums[x] = 0
        for y in range(top, bottom):
            for x in range(cols):
                sums[x] += image[y, x]
        for j in range(side):
            right = max(edges[j + 1], edges[j] + 1)
            total = 0
            for x in range(edges[j], right):
                total += sums[x]
            count = (bottom - top) * (right - edges[j])
            means[i, j] = (total + count // 2) // count
    return means
