"""Windows: the pixels around a box, and their place on the working grid."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from gpucad.archive.scans import Spacing
from gpucad.arrays import Array, Integers
from gpucad.batch_layout import layout

if TYPE_CHECKING:
    from gpucad.backend import Backend

# The resampling kernels take positions in 1/256 pixel.
SUBPIXELS = 256


@dataclass(frozen=True, eq=False)
class Window:
    """A box inside a scan's pixels, as ranges of slices, rows and columns."""

    pixels: Array
    box: tuple[slice, ...]
    proportions: Spacing

    @classmethod
    def whole(cls, pixels: Array) -> Window:
        z, y, x = (slice(0, size) for size in pixels.shape)
        return cls(pixels, (z, y, x), (1, 1, 1))

    @property
    def shape(self) -> tuple[int, int, int]:
        z, y, x = self.box
        return z.stop - z.start, y.stop - y.start, x.stop - x.start

    @property
    def is_volume(self) -> bool:
        return self.shape[0] > 1


@dataclass(frozen=True)
class Grid:
    """A working grid: a box is stretched over all of it but ``margins`` cells a side."""

    shape: tuple[int, int, int]
    margins: tuple[int, int, int]

    @property
    def finer(self) -> Grid:
        """The same grid with twice the rows and columns."""
        (slices, rows, cols), (z, y, x) = self.shape, self.margins
        return Grid((slices, 2 * rows, 2 * cols), (z, 2 * y, 2 * x))

    @property
    def box(self) -> tuple[slice, ...]:
        """The index, into a stack of grids, of the cells that the box covers."""
        sides = zip(self.shape, self.margins, strict=True)
        return slice(None), *(slice(m, n - m) for n, m in sides)

    @property
    def core(self) -> tuple[slice, ...]:
        """The index of each grid's middle third, which is mostly lesion."""
        return slice(None), *(slice(n // 3, n - n // 3) for n in self.shape)

    def offsets(self) -> tuple[NDArray[np.float64], ...]:
        """Each cell's z, y and x from the box's centre, in half-boxes. They broadcast together."""
        sides = zip(self.shape, self.margins, strict=True)
        return np.ix_(*((2 * np.arange(n) + 1 - n) / (n - 2 * m) for n, m in sides))


# What the lesion network sees of a box on one slice.
CLOSE_UP = Grid((1, 128, 128), (0, 16, 16))


def sample(windows: Sequence[Window], grid: Grid, backend: Backend) -> Array:
    """Resample windows onto the grid: uint8 (windows, slices, rows, cols), on the device.

    A cell is the mean of the pixels that it covers, or their linear interpolation where cells are
    smaller than pixels. Beyond the frame, edge pixels repeat.
    """
    starts = np.array([[side.start for side in window.box] for window in windows])
    extents = np.array([window.shape for window in windows])
    frames = np.array([window.pixels.shape for window in windows])
    axis = np.repeat(range(3), grid.shape)
    low, high = _spans(starts[:, axis], extents[:, axis], frames[:, axis], grid)
    ends = np.cumsum(grid.shape)
    first, stop = low[:, ends - grid.shape] // SUBPIXELS, -(-high[:, ends - 1] // SUBPIXELS)
    spans = np.stack([low, high], axis=-1) - SUBPIXELS * first[:, axis, None]
    crops = [
        window.pixels[tuple(map(slice, *corners))]
        for window, *corners in zip(windows, first.tolist(), stop.tolist(), strict=True)
    ]
    return backend.resample(
        backend.pack(crops), layout(stop - first), spans.astype(np.int32, order="C"), grid.shape
    )


def cell_scales(windows: Sequence[Window], grid: Grid) -> NDArray[np.float32]:
    """Return the reciprocal of each window's cell size along z, y and x, the finest being 1.

    An image's cells count as square, so that a long lesion is treated as a round one is. A volume
    keeps its true proportions.
    """
    if not windows[0].is_volume:
        return np.ones((len(windows), 3), np.float32)
    boxed = np.subtract(grid.shape, np.multiply(grid.margins, 2))
    sizes = np.array([np.multiply(each.shape, each.proportions) for each in windows]) / boxed
    # At least 1/64, which keeps products of scales far from subnormal.
    return np.maximum(sizes.min(axis=1, keepdims=True) / sizes, 1 / 64).astype(np.float32)


def _spans(
    start: Integers, extent: Integers, frame: Integers, grid: Grid
) -> tuple[Integers, Integers]:
    """The range that each of a grid's slices, then rows, then columns averages, in subpixels."""
    cell, boxed = _cell_numbers(grid)
    low, high = (edge * extent * SUBPIXELS // boxed for edge in (cell, cell + 1))
    width = np.maximum(high - low, SUBPIXELS)
    low = start * SUBPIXELS + (low + high - width) // 2
    end = frame * SUBPIXELS
    return low.clip(0, end - SUBPIXELS), (low + width).clip(SUBPIXELS, end)


@cache
def _cell_numbers(grid: Grid) -> tuple[Integers, Integers]:
    """Each slice, row and column's number from the box's first, and how many the box covers."""
    numbers = np.concatenate([np.arange(cells) for cells in grid.shape])
    cells, margins = np.repeat([grid.shape, grid.margins], grid.shape, axis=1)
    return numbers - margins, cells - 2 * margins
