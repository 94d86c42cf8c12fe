"""A lesion and its surroundings, resampled to square cells so that every lesion has one size."""

from dataclasses import dataclass
from math import ceil, floor, inf, pi, sqrt
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from cpu_fallback.compiler import kernel
from gpucad.arrays import Floats, Mask, Pixels
from gpucad.features.radiology.marks import erase_marks
from gpucad.features.shape import bounds

RADIUS = 40  # cells: the radius of a disc with the lesion's area
SURROUND = 48  # cells kept on each side of the lesion
LONGEST = 240  # cells: bounds the patch of a thin or scattered region

# Half-widths, in cells, of the tent filters that give the two views.
FINE = 1.25
COARSE = 6.0

_MOST_OBLONG = 32  # the greatest ratio of a pixel's sides that is believed

_Plane: TypeAlias = NDArray[np.uint16]
_ONE = 1 << 15  # a plane's value where all its pixels are set
_GREY = 128  # and for each grey level


@dataclass(frozen=True, eq=False)
class Patch:
    """Images of one shape, with the lesion in the middle.

    Attributes
    ----------
    fine, coarse
        Grey levels, with the speckle and smoothed until it is gone.
    inside
        The lesion. Never empty.
    seen
        Where there is tissue to measure, as opposed to padding, an overlay or no frame at all.
    """

    fine: Floats
    coarse: Floats
    inside: Mask
    seen: Mask


def lesion_patch(
    pixels: Pixels, mask: Mask, spacing: tuple[float, float], tissue: Mask | None
) -> Patch:
    """Resample the surroundings of a slice's region. Unknown spacing means square pixels."""
    box = bounds(mask)
    tall = spacing[0] / spacing[1] if all(0 < side < inf for side in spacing) else 1.0
    tall = min(max(tall, 1 / _MOST_OBLONG), _MOST_OBLONG)
    height, width = (side.stop - side.start for side in box)
    radius = sqrt(np.count_nonzero(mask[box]) * tall / pi)
    cell = max(radius / RADIUS, max(height * tall, width) / LONGEST)
    rows, down = _axis(box[0], cell / tall, mask.shape[0])
    cols, across = _axis(box[1], cell, mask.shape[1])

    seen = _scanned(pixels[rows], cols) | mask[rows, cols]
    if tissue is not None:
        seen &= tissue[rows, cols]
    grey = np.array(pixels[rows, cols], order="C")
    erase_marks(grey)
    grey *= seen

    echo = _resample(grey * np.uint16(_GREY), down, across)
    cover = _resample(seen * np.uint16(_ONE), down, across)
    region = _resample(mask[rows, cols] * np.uint16(_ONE), down, across)
    blur = [_Axis(0.0, 1.0, COARSE, cells) for cells in echo.shape]
    return Patch(
        fine=_grey_levels(echo, cover),
        coarse=_grey_levels(_resample(echo, *blur), _resample(cover, *blur)),
        inside=region >= region.max() - region.max() // 2,
        seen=_interior(cover >= _ONE // 2),
    )


@dataclass(frozen=True)
class _Axis:
    """Where the cells lie along one axis, in pixels: ``reach`` is the filter's half-width."""

    first: float
    step: float
    reach: float
    cells: int


def _axis(lesion: slice, step: float, size: int) -> tuple[slice, _Axis]:
    """Centre the cells on the lesion. Returns the pixels they read, and their place in those."""
    length = lesion.stop - lesion.start
    # In 4096ths of a pixel the places are exact, so moving a lesion in its frame changes nothing.
    step = ceil(step * 4096) / 4096
    reach = max(FINE * step, 1.0)
    cells = ceil(length / step) + 2 * SURROUND
    first = lesion.start + (length - 1) / 2 - (cells - 1) / 2 * step
    start = max(floor(first - reach), 0)
    stop = min(ceil(first + cells * step + reach), size)
    return slice(start, stop), _Axis(first - start, step, reach, cells)


def _scanned(rows: Pixels, cols: slice) -> Mask:
    """Which of ``cols`` lie between each row's first and last non-zero pixels.

    Columns are not trimmed likewise, because a shadow can be black to the foot of the frame.
    """
    lit = rows != 0
    first = np.where(lit.any(axis=1), lit.argmax(axis=1), rows.shape[1]).astype(np.int16)
    stop = (rows.shape[1] - lit[:, ::-1].argmax(axis=1)).astype(np.int16)
    x = np.arange(cols.start, cols.stop, dtype=np.int16)
    return (x >= first[:, None]) & (x < stop[:, None])


def _grey_levels(echo: _Plane, cover: _Plane) -> Floats:
    """Dividing by the share that was seen keeps the frame's edge from looking like a margin."""
    return echo / np.maximum(cover, 1) * (_ONE / _GREY)


def _interior(cells: Mask) -> Mask:
    """The cells whose eight neighbours are all set too, so that a gradient can be taken."""
    tall = cells[:-2] & cells[1:-1] & cells[2:]
    interior = np.zeros_like(cells)
    interior[1:-1, 1:-1] = tall[:, :-2] & tall[:, 1:-1] & tall[:, 2:]
    return interior


def _resample(plane: _Plane, down: _Axis, across: _Axis) -> _Plane:
    for axis in (down, across):
        resampled = np.empty((axis.cells, plane.shape[1]), np.uint16)
        sums = np.empty(plane.shape[1], np.uint32)
        _tent(np.ascontiguousarray(plane), axis.first, axis.step, axis.reach, sums, resampled)
        plane = resampled.T
    return np.ascontiguousarray(plane)


@kernel
def _tent(
    plane: _Plane, first: float, step: float, reach: float, sums: NDArray[np.uint32], out: _Plane
) -> None:
    """Resample the rows under a tent filter. Rows beyond the plane count as 0."""
    for cell in range(len(out)):
        centre = first + cell * step
        low, high = ceil(centre - reach), floor(centre + reach) + 1
        total = 0.0
        for row in range(low, high):
            total += reach - abs(row - centre)
        for col in range(len(sums)):
            sums[col] = _ONE // 2
        # Rounding the running total makes the weights add up to exactly _ONE; sums stay under 2³¹.
        running, spent = 0.0, 0
        for row in range(low, min(high, len(plane))):
            running += reach - abs(row - centre)
            due = round(running / total * _ONE)
            weight, spent = np.uint16(due - spent), due
            if row >= 0:
                for col in range(len(sums)):
                    sums[col] += np.uint32(weight * plane[row, col])
        for col in range(len(sums)):
            out[cell, col] = sums[col] >> 15
