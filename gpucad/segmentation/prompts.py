"""Boxes: from a mask, and into windows."""

import numpy as np

from gpucad.archive.cases import Box
from gpucad.archive.scans import Scan
from gpucad.arrays import Array
from gpucad.errors import CaseError
from gpucad.segmentation.windows import Window
from gpucad.spans import span

SMALLEST_SIDE = 4
FEW_SLICES = 8


def box_around(mask: Array, is_cine: bool = False, looseness: float = 0.15) -> Box:
    """Return a mask's bounds, loosened by a share of them a side, but never in time."""
    plane = mask.any(axis=0)
    if not plane.any():
        raise CaseError("empty mask", "there is no lesion to put a box around")
    x0, x1 = _bounds(plane.any(axis=0), looseness)
    y0, y1 = _bounds(plane.any(axis=1), looseness)
    return Box(x0, y0, x1, y1, *_bounds(mask.any(axis=(1, 2)), 0 if is_cine else looseness))


def windows_of(scan: Scan, box: Box) -> list[Window]:
    """Cut a box to its scan: one window, or one for each frame of a cine loop."""
    slices, rows, cols = scan.pixels.shape
    x = _within("x", box.x0, box.x1, cols, SMALLEST_SIDE)
    y = _within("y", box.y0, box.y1, rows, SMALLEST_SIDE)
    z = _within("z", box.z0 or 0, slices if box.z1 is None else box.z1, slices, 1)
    if box.z0 is None and box.z1 is None and slices > FEW_SLICES and not scan.is_cine:
        z = _lesion_slices(scan.pixels[:, y, x])
    parts = [slice(k, k + 1) for k in range(z.start, z.stop)] if scan.is_cine else [z]
    return [Window(scan.pixels, (part, y, x), scan.spacing) for part in parts]


def _lesion_slices(column: Array) -> slice:
    """Narrow a box that spans every slice to the run of them where its middle differs from its rim.

    Otherwise a short lesion in a long volume would fill too few cells of the working grid.
    """
    slices, rows, cols = column.shape
    middle = column[:, rows // 4 : rows - rows // 4, cols // 4 : cols - cols // 4]
    whole_mean, middle_mean = (
        np.array(part.sum(axis=(1, 2), dtype=np.int64).tolist()) / part[0].size
        for part in (column, middle)
    )
    contrast = whole_mean - middle_mean
    if -contrast.min() > 1.5 * contrast.max():
        contrast = -contrast
    # The run with the greatest sum of contrast above a third of the peak.
    sums = np.concatenate([[0], np.cumsum(contrast - contrast.max() / 3)])
    stop = int((sums - np.minimum.accumulate(sums)).argmax())
    if stop == 0:
        return slice(0, slices)
    start = int(sums[:stop].argmin())
    slack = 1 + (stop - start) // 2
    return slice(max(start - slack, 0), min(stop + slack, slices))


def _bounds(occupied: Array, looseness: float) -> tuple[int, int]:
    tight = span(occupied)
    loose = span(occupied, round(looseness * (tight.stop - tight.start)))
    return loose.start, loose.stop


def _within(axis: str, start: int, stop: int, size: int, smallest: int) -> slice:
    given = f"{axis} runs from {start} to {stop}"
    if stop <= start:
        raise CaseError("empty box", f"{given}, but {axis}1 must exceed {axis}0")
    if stop <= 0 or start >= size:
        raise CaseError("box outside the image", f"{given}, and the image from 0 to {size}")
    start, stop = max(start, 0), min(stop, size)
    if stop - start < smallest:
        raise CaseError("box too small", f"{given}, which covers under {smallest} pixels")
    return slice(start, stop)
