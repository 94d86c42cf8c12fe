"""Putting lesions on cubic voxels, centred on each one's tightest box."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from gpucad.archive.scans import Spacing
from gpucad.arrays import Array, Integers, Mask
from gpucad.backend import Backend
from gpucad.batch_layout import layout
from gpucad.segmentation.windows import SUBPIXELS

VOXEL_MM = 0.25
REACH = 4  # how many voxels texture reads on each side of one that it counts


@dataclass(frozen=True, eq=False)
class Solid:
    """One lesion in a volume. Its pixels and mask may be on the host or on the device.

    Attributes
    ----------
    pixels, spacing, tissue
        The whole scan's.
    mask
        The lesion, cropped to its tightest box.
    corner
        The slice, row and column of the scan at which that box begins.
    """

    pixels: Array
    mask: Array
    corner: tuple[int, int, int]
    spacing: Spacing
    tissue: Mask | None = None

    @cached_property
    def shape(self) -> Integers:
        """The sides of its grid, which has ``REACH`` voxels all round the box."""
        sides = np.multiply(self.mask.shape, self.spacing) / VOXEL_MM
        return np.rint(sides).astype(np.int64) + 2 * REACH


class Voxels(NamedTuple):
    """Stacks of grids on the backend, shaped (lesions, slices, rows, cols).

    Attributes
    ----------
    grey
        The mean of what each voxel covers, or its linear interpolation where pixels are coarser.
    region
        The voxels that are at least half lesion.
    counted
        Those of the region that lie ``REACH`` or more inside the scan and its tissue.
    """

    grey: Array
    region: Array
    counted: Array


def batches(solids: Sequence[Solid], backend: Backend) -> Iterator[list[int]]:
    """Group the solids' positions by size, since a batch's grids are all as large as its largest.

    A CPU has no launches to save, so it takes them singly.
    """
    most = 0 if backend.NAME == "cpu" else backend.BATCH_VOXELS
    batch: list[int] = []
    shape = np.zeros(3, np.int64)
    for index in sorted(range(len(solids)), key=lambda index: solids[index].shape.prod()):
        shape = np.maximum(shape, solids[index].shape)
        if batch and (len(batch) + 1) * shape.prod() > most:
            yield batch
            batch, shape = [], solids[index].shape
        batch.append(index)
    if batch:
        yield batch


def to_voxels(solids: Sequence[Solid], backend: Backend) -> Voxels:
    """Resample solids together. Each one's voxels are the same as they would be alone."""
    d, h, w = shape = np.max([solid.shape for solid in solids], axis=0).tolist()
    ends = np.cumsum(shape)
    axis, number = np.repeat(range(3), shape), np.concatenate([np.arange(n) for n in shape])

    def by_line(values: Sequence[Sequence[float] | Integers]) -> Array:
        """Repeat each solid's (z, y, x) for its grid's slices, then rows, then columns."""
        return np.array(values)[:, axis]

    sides, extents = by_line([s.shape for s in solids]), by_line([s.mask.shape for s in solids])
    starts, frames = by_line([s.corner for s in solids]), by_line([s.pixels.shape for s in solids])
    step = VOXEL_MM / by_line([s.spacing for s in solids])
    # From the box's centre, in pixels, so that a mirrored lesion rounds to mirrored spans.
    offset = (np.minimum(number, sides - 1) + 0.5 - sides / 2) * step
    half = np.maximum(step, 1) / 2
    spans = np.rint(np.stack([offset - half, offset + half], axis=-1) * SUBPIXELS).astype(np.int64)
    spans += (extents * SUBPIXELS // 2)[..., None]

    def average(arrays: list[Array], spans: Integers, scale: int = 1) -> Array:
        """Resample from the part of each array that its spans touch. Edge pixels repeat."""
        limits = by_line([array.shape for array in arrays]) * SUBPIXELS
        low, high = spans[..., 0].clip(0, limits - SUBPIXELS), spans[..., 1].clip(SUBPIXELS, limits)
        first, stop = low[:, ends - shape] // SUBPIXELS, -(-high[:, ends - 1] // SUBPIXELS)
        within = np.stack([low, high], axis=-1) - SUBPIXELS * first[:, axis, None]
        corners = zip(arrays, first.tolist(), stop.tolist(), strict=True)
        packed = backend.pack([array[tuple(map(slice, a, b))] for array, a, b in corners])
        if scale != 1:
            packed = packed.view(np.uint8) * np.uint8(scale)
        return backend.resample(
            packed, layout(stop - first), within.astype(np.int32, order="C"), (d, h, w)
        )

    def boxes(lines: Mask) -> Array:
        flags = backend.to_device(lines)
        z, y, x = flags[:, :d], flags[:, d : d + h], flags[:, d + h :]
        return z[:, :, None, None] & y[:, None, :, None] & x[:, None, None, :]

    in_scan = spans + SUBPIXELS * starts[..., None]
    grey = average([solid.pixels for solid in solids], in_scan)
    border = np.ceil(half).astype(np.int64)
    masks = [
        np.pad(solid.mask, [(width, width) for width in widths])
        for solid, widths in zip(solids, border[:, ends - 1].tolist(), strict=True)
    ]
    shares = average(masks, spans + SUBPIXELS * border[..., None], 255)
    region = (shares >= 128) & boxes((number >= REACH) & (number < sides - REACH))

    centre = starts + extents / 2 + offset
    to_edge = np.minimum(centre, frames - centre) + 1 / SUBPIXELS
    counted = region & boxes(to_edge >= (REACH + 0.5) * step)
    if any(solid.tissue is not None for solid in solids):
        tissue = [
            np.broadcast_to(True if solid.tissue is None else solid.tissue, solid.pixels.shape)
            for solid in solids
        ]
        counted[:, *[slice(REACH, -REACH)] * 3] &= _eroded(average(tissue, in_scan, 255) == 255)
    return Voxels(grey, region, counted)


def _eroded(clear: Array) -> Array:
    """Whether everything within ``REACH`` is clear, for the voxels that far from a grid's edge."""
    for _ in range(3):
        for step in (1, 2, 4, 1):  # runs of 2, 4, 8 and 9
            clear = clear[..., step:] & clear[..., :-step]
        clear = clear.transpose(0, 3, 1, 2)
    return clear
