"""Boxes: from a mask, and into windows."""

import numpy as np

from gpucad.archive.scans import Scan
from gpucad.arrays import Array
from gpucad.errors import CaseError
from gpucad.lesions import Box, Lesion
from gpucad.segmentation.windows import Window

LOOSENESS = 0.15
SMALLEST_SIDE = 4
FEW_SLICES = 8


def box_around(mask: Array, is_cine: bool = False, looseness: float = LOOSENESS) -> Box:
    """Return the loosened bounds of a mask that is shaped like its scan."""
    return loose_box(Lesion.around(mask), mask.shape, is_cine, looseness)


def loose_box(
    lesion: Lesion, shape: tuple[int, ...], is_cine: bool, looseness: float = LOOSENESS
) -> Box:
    """Return a lesion's bounds, loosened within its scan by a share a side, but never in time."""
    if lesion.is_empty:
        raise CaseError("empty mask", "there is no lesion to put a box around")
    shares = (0 if is_cine else looseness, looseness, looseness)
    loose = []
    for side, size, share in zip(lesion.tight().box.window, shape, shares, strict=True):
        margin = round(share * (side.stop - side.start))
        loose.append(slice(max(side.start - margin, 0), min(side.stop + margin, size)))
    return Box.of(tuple(loose))


def windows_of(scan: Scan, box: Box) -> list[Window]:
    """Cut a box to its scan: one window, or one for each frame of a cine loop."""
    z, y, x = cut_to(scan, box).window
    parts = [slice(k, k + 1) for k in range(z.start, z.stop)] if scan.is_cine else [z]
    return [Window(scan.pixels, (part, y, x), scan.proportions) for part in parts]


def cut_to(scan: Scan, box: Box, fewest_slices: int = 1) -> Box:
    """Return the part of a box that lies in its scan, with all six edges."""
    slices, rows, cols = scan.pixels.shape
    x = _within("x", box.x0, box.x1, cols, SMALLEST_SIDE)
    y = _within("y", box.y0, box.y1, rows, SMALLEST_SIDE)
    z = _within("z", box.z0 or 0, slices if box.z1 is None else box.z1, slices, fewest_slices)
    if box.z0 is None and box.z1 is None and slices > FEW_SLICES and not scan.is_cine:
        z = _lesion_slices(scan.pixels[:, y, x])
    return Box.of((z, y, x))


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
