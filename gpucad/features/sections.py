"""The slices of a lesion that its shape and the radiologists' features are measured on."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import inf, nan
from typing import NamedTuple

import numpy as np

from gpucad.arrays import Array, Floats, Integers, Mask
from gpucad.backend import Backend
from gpucad.batch_layout import layout, region_table
from gpucad.errors import CaseError

_MOST_OBLONG = 32  # the greatest ratio of a pixel's sides that is believed


@dataclass(frozen=True, eq=False)
class Section:
    """Some slices through one lesion. Its arrays may be on the host or on the device.

    Attributes
    ----------
    pixels
        The whole scan, (slices, rows, cols), with the probe at row 0.
    mask
        The lesion, cropped to a box around it.
    corner
        The slice, row and column of the scan at which that box begins.
    slices
        The scan's slices to measure. Each holds some of the lesion.
    spacing
        A pixel's height and width. Only their ratio matters; NaN means that they are equal.
    tissue
        Where the scan may be measured, for one slice or for each. None means everywhere.
    """

    pixels: Array
    mask: Array
    corner: tuple[int, int, int]
    slices: Integers
    spacing: tuple[float, float] = (nan, nan)
    tissue: Mask | None = None

    @property
    def tall(self) -> float:
        """A pixel's height over its width."""
        if not all(0 < side < inf for side in self.spacing):
            return 1.0
        return min(max(self.spacing[0] / self.spacing[1], 1 / _MOST_OBLONG), _MOST_OBLONG)


class Counts(NamedTuple):
    """How many pixels each region has, and how many pairs of them are neighbours each way."""

    area: Floats
    across: Floats
    down: Floats
    diagonal: Floats


class ShapeSums(NamedTuple):
    """What the backend finds in regions. The last axis of every array runs over the regions.

    Attributes
    ----------
    moments
        Σy, Σx, Σy², Σx² and Σxy.
    bounds
        The top, bottom, left and right of the tightest box, as half-open ranges.
    longest, narrowest
        Widths between parallel calipers, in a pixel's widths.
    """

    region: Counts
    moments: Floats
    bounds: Floats
    hull: Counts
    longest: Floats
    narrowest: Floats


def pack_masks(sections: Sequence[Section], backend: Backend) -> tuple[Array, np.ndarray]:
    """Lay the sections' masks end to end on the backend, with a table of the slices to measure."""
    boxes = layout(np.array([section.mask.shape for section in sections], np.int64))
    counts = [len(section.slices) for section in sections]
    start, depth, rows, cols = np.repeat(boxes, counts, axis=0).T
    within = np.concatenate([np.subtract(s.slices, s.corner[0]) for s in sections]).astype(np.int64)
    if ((within < 0) | (within >= depth)).any():
        raise CaseError("empty mask")
    planes = np.column_stack([start + within * rows * cols, rows, cols])
    tall = np.repeat([section.tall for section in sections], counts)
    return backend.pack([section.mask for section in sections]), region_table(planes, tall)


def shape_sums(masks: Array, regions: np.ndarray, backend: Backend) -> ShapeSums:
    """Measure packed regions, of which none may be empty."""
    sums = backend.to_host(backend.shape_sums(masks, regions)).T
    if not sums[0].all():
        raise CaseError("empty mask")
    return ShapeSums(Counts(*sums[:4]), sums[4:9], sums[9:13], Counts(*sums[13:17]), *sums[17:])
