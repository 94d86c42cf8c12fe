"""The convex deficit and the six classical shape features of a region, in true proportions.

The hull is scikit-image's: it wraps the midpoints of the pixels' edges, and holds every pixel whose
centre is inside or on it. Those midpoints are whole numbers in half pixels, so the hull is exact.
"""

from collections.abc import Sequence
from math import pi, sqrt

import numpy as np

from cpu_fallback.compiler import kernel
from gpucad.arrays import Floats, Integers, Mask, Pixels
from gpucad.backend import Backend
from gpucad.errors import CaseError
from gpucad.features.sections import Section
from gpucad.spans import span


def shape_features(sections: Sequence[Section] | Mask, backend: Backend | None = None) -> Floats:
    """Measure the shape of every slice of the sections, or of one mask on square pixels.

    Returns
    -------
    ndarray
        A row a slice: ``convex_deficit``, ``solidity``, ``form_factor``, ``roundness``,
        ``aspect_ratio``, ``convexity`` and ``extent``.
    """
    if isinstance(sections, np.ndarray):
        return _measure(sections, 1.0)
    assert backend is not None
    rows = [
        _measure(mask, section.tall)
        for section in sections
        for mask in backend.to_host(section.mask)[section.slices - section.corner[0]]
    ]
    return np.array(rows).reshape(-1, 7)


def _measure(mask: Mask, tall: float) -> Floats:
    region = _cropped(mask)
    hull, corners = _convex_hull(region)
    area, convex_area = np.count_nonzero(region), np.count_nonzero(hull)
    length = _perimeter(region, tall)
    longest, narrowest = _diameters(corners, tall)
    return np.array(
        [
            convex_area - area,
            area / convex_area,
            4 * pi * area * tall / (length * length),
            4 * area * tall / (pi * longest * longest),
            longest / narrowest,
            _perimeter(hull, tall) / length,
            area / region.size,
        ]
    )


def solidity(mask: Mask) -> float:
    """Return a region's area over its hull's."""
    region = _cropped(mask)
    return int(np.count_nonzero(region)) / int(np.count_nonzero(_convex_hull(region)[0]))


def bounds(mask: Mask) -> tuple[slice, slice]:
    """Return the rows and columns of the tightest box around a slice's region."""
    rows = span(mask.any(axis=1))
    if rows.start == rows.stop:
        raise CaseError("empty mask")
    return rows, span(mask[rows].any(axis=0))


def _cropped(mask: Mask) -> Pixels:
    return np.array(mask[bounds(mask)], np.uint8, order="C")


def _convex_hull(region: Pixels) -> tuple[Pixels, Integers]:
    """Return the hull's pixels, and its corners in order, as (y, x) in half pixels.

    ``region`` is 0 or 1, and its first and last rows are not empty.
    """
    filled = np.flatnonzero(region.any(axis=1))
    left = _flank(filled, region.argmax(axis=1))
    right = _flank(filled, region[:, ::-1].argmax(axis=1))
    hull = np.ones_like(region)
    _trim(hull, left, False)
    _trim(hull, right, True)
    right[:, 1] = 2 * (region.shape[1] - 1) - right[:, 1]
    return hull, np.concatenate([left, right[::-1]])


def _perimeter(region: Pixels, tall: float) -> float:
    """Return Crofton's estimate: from how often lines in four directions cross the outline."""
    area = np.count_nonzero(region)
    dy, dx = max(round(1 / tall), 1), max(round(tall), 1)
    height = (area - _shared(region[:, 1:], region[:, :-1])) * tall
    width = area - _shared(region[1:], region[:-1])
    diagonal = (
        2 * area
        - _shared(region[dy:, dx:], region[:-dy, :-dx])
        - _shared(region[dy:, :-dx], region[:-dy, dx:])
    )
    rise = dy * tall
    tilt = (rise - dx) / (rise + dx)
    even = height + width + diagonal * tall / sqrt(rise * rise + dx * dx)
    return pi / 4 * even + tilt * (height - width)


def _shared(one: Pixels, other: Pixels) -> int:
    return int(np.count_nonzero(one & other))


@kernel
def _flank(rows: Integers, first: Integers) -> Integers:
    """The hull's corners from top to bottom on the side where row r starts at ``first[r]``."""
    chain = np.empty((3 * len(rows), 2), np.int64)
    count = 0
    for row in rows:
        for step in range(-1, 2):
            y, x = 2 * row + step, 2 * first[row] - (step == 0)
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
    return chain[:count]


@kernel
def _trim(hull: Pixels, flank: Integers, mirrored: bool) -> None:
    """Clear the pixels whose centres lie outside one flank."""
    last = hull.shape[1] - 1
    for edge in range(len(flank) - 1):
        y0, x0 = flank[edge, 0], flank[edge, 1]
        dy, dx = flank[edge + 1, 0] - y0, flank[edge + 1, 1] - x0
        for row in range((y0 + 1) // 2, (y0 + dy) // 2 + 1):
            outside = -(-(x0 * dy + dx * (2 * row - y0)) // (2 * dy))
            for col in range(outside):
                hull[row, last - col if mirrored else col] = 0


@kernel
def _diameters(corners: Integers, tall: float) -> tuple[float, float]:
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
