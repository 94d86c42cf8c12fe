"""Cutting cases into slabs of slices, and gathering slabs into batches of a backend's size."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from gpucad.archive.arrays import is_on_device
from gpucad.arrays import Array
from gpucad.spans import span

# How far from a pixel its texture is read: 3 for the Laws window, and 1 for the masks.
REACH = 4


@dataclass(frozen=True, eq=False)
class Slab:
    """Neighbouring slices of one case, cropped to what its region needs.

    Attributes
    ----------
    case, first
        The case's position in its list, and the slab's first slice in the case.
    region, counted
        Where autocovariance and texture are measured. None is the scanned field.
    """

    case: int
    first: int
    pixels: Array
    region: Array | None
    counted: Array | None


def cut(
    case: int, pixels: Array, region: Array | None, counted: Array | None, most_voxels: int
) -> Iterator[Slab]:
    """Yield the slabs that hold a case's region. Each has at least one slice."""
    # On a device, finding the bounds costs more than the kernels spend on empty tiles.
    whole = tuple(slice(0, size) for size in pixels.shape)
    depth, rows, cols = whole if region is None or is_on_device(region) else _bounds(region)
    step = max(most_voxels // max((rows.stop - rows.start) * (cols.stop - cols.start), 1), 1)
    for first in range(depth.start, depth.stop, step):
        part = slice(first, min(first + step, depth.stop)), rows, cols
        inside = None if region is None else region[part]
        texture = inside if counted is None or counted is region else counted[part]
        yield Slab(case, first, pixels[part], inside, texture)


def gather(slabs: Iterable[Slab], most_voxels: int) -> Iterator[list[Slab]]:
    """Yield batches whose slabs all have a region, or all take the field."""
    batch: list[Slab] = []
    voxels = 0
    for slab in slabs:
        is_full = voxels + slab.pixels.size > most_voxels
        if batch and (is_full or (slab.region is None) != (batch[0].region is None)):
            yield batch
            batch, voxels = [], 0
        batch.append(slab)
        voxels += slab.pixels.size
    if batch:
        yield batch


def _bounds(region: Array) -> tuple[slice, ...]:
    depth = span(region.any(axis=(1, 2)))
    footprint = region[depth].any(axis=0)
    return depth, span(footprint.any(axis=1), REACH), span(footprint.any(axis=0), REACH)
