"""The convex deficit and the six classical shape features of a region, in true proportions."""

from collections.abc import Sequence
from math import pi

import numpy as np

from gpucad.arrays import Floats
from gpucad.backend import Backend
from gpucad.features.sections import Counts, Section, pack_masks, shape_sums


def shape_features(sections: Sequence[Section], backend: Backend) -> Floats:
    """Measure the shape of every slice of the sections. A region may be in several pieces.

    Returns
    -------
    ndarray
        A row a slice: ``convex_deficit``, ``solidity``, ``form_factor``, ``roundness``,
        ``aspect_ratio``, ``convexity`` and ``extent``.
    """
    if not any(len(section.slices) for section in sections):
        return np.empty((0, 7))
    masks, regions = pack_masks(sections, backend)
    region, _, (top, bottom, left, right), hull, longest, narrowest = shape_sums(
        masks, regions, backend
    )
    area, tall, length = region.area, regions["tall"], _perimeter(region, regions)
    return np.column_stack(
        [
            hull.area - area,
            area / hull.area,
            4 * pi * area * tall / (length * length),
            4 * area * tall / (pi * longest * longest),
            longest / narrowest,
            _perimeter(hull, regions) / length,
            area / ((bottom - top) * (right - left)),
        ]
    )


def _perimeter(counts: Counts, regions: np.ndarray) -> Floats:
    """Return Crofton's estimate, from how often lines in four directions enter the region.

    Each direction stands for the angles nearest to it: π/4 each, if the diagonals are at 45°.
    Steeper ones move some weight from the columns to the rows.
    """
    tall = regions["tall"]
    rise, run = regions["dy"] * tall, regions["dx"]
    height, width = (counts.area - counts.across) * tall, counts.area - counts.down
    diagonals = (2 * counts.area - counts.diagonal) * tall / np.sqrt(rise * rise + run * run)
    # The tangent of the angle beyond 45°. It is at most 0.2, so within 1.3% of the angle.
    tilt = (rise - run) / (rise + run)
    return pi / 4 * (height + width + diagonals) + tilt * (height - width)
