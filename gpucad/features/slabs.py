"""The texture kernels over many lesions: slabs of slices, in batches of a backend's size."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from gpucad.archive.scans import Scan
from gpucad.arrays import Array, Floats, Integers, Mask, is_on_device
from gpucad.backend import Backend, texture_totals
from gpucad.batch_layout import plane_table
from gpucad.features.extents import slice_areas
from gpucad.lesions import Lesion, Window

# How far from a pixel its texture is read: 3 for the Laws window, and 1 for the masks.
REACH = 4
FEWEST_PIXELS = 64
# How far round a window to look, so that a mark which crosses its edge is still recognised.
_MARK_MARGIN = 16


@dataclass(frozen=True, eq=False)
class Slab:
    """Neighbouring slices of one lesion, cropped to what its texture needs.

    Attributes
    ----------
    region, counted
        Where autocovariance and texture are measured: the lesion's tissue, and the part of it whose
        texture reads tissue alone. None is the scanned field.
    """

    pixels: Array
    region: Array | None
    counted: Array | None


Batches: TypeAlias = Sequence[list[Slab]]


def cut(scan: Scan, lesion: Lesion, most_voxels: int, backend: Backend) -> Iterator[Slab]:
    """Yield slabs that hold each slice of a lesion's box, in order."""
    depth, *sides = lesion.box.window
    window = (
        depth,
        *(
            slice(max(side.start - REACH, 0), min(side.stop + REACH, size))
            for side, size in zip(sides, scan.pixels.shape[1:], strict=True)
        ),
    )
    pixels = scan.pixels[window]
    region = counted = None if lesion.mask is None else lesion.within(window)
    if region is not None and scan.tissue is not None:
        tissue = np.broadcast_to(scan.tissue, scan.pixels.shape)[window]
        tissue = tissue if tissue.strides[0] else tissue[:1]
        both = np.stack([tissue, _eroded(tissue)])
        region, counted = region & (backend.to_device(both) if is_on_device(region) else both)
    if region is not None and (marks := white_marks(scan, window[1:], backend)) is not None:
        unmarked = backend.to_host(counted) & _eroded(~marks)
        # A lesion that its calipers all but cover is still measured, with them.
        if np.count_nonzero(unmarked[:, REACH:-REACH, REACH:-REACH]) >= FEWEST_PIXELS:
            region, counted = backend.to_host(region) & ~marks, unmarked
    step = max(most_voxels // (pixels.shape[1] * pixels.shape[2]), 1)
    for first in range(0, len(pixels), step):
        part = slice(first, first + step)
        inside = None if region is None else region[part]
        yield Slab(
            pixels[part], inside, inside if counted is None or counted is region else counted[part]
        )


def white_marks(scan: Scan, window: Window, backend: Backend) -> Mask | None:
    """Return the white calipers and text in some rows and columns of a still, if it has any."""
    if len(scan.pixels) > 1:
        return None
    from gpucad.archive.calipers import find_marks

    rows, cols = (slice(max(s.start - _MARK_MARGIN, 0), s.stop + _MARK_MARGIN) for s in window)
    marks = find_marks(backend.to_host(scan.pixels[0, rows, cols]))
    if marks is None:
        return None
    down, across = window
    return marks[
        down.start - rows.start : down.stop - rows.start,
        across.start - cols.start : across.stop - cols.start,
    ]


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


def texture_sums(batches: Batches, backend: Backend) -> Floats:
    """Return the texture's totals in every slice of every slab."""

    def work(slabs: list[Slab]) -> Floats:
        pixels, planes = _packed(slabs, backend)
        if slabs[0].counted is None:
            return texture_totals(backend, pixels, backend.field(pixels, planes), planes)
        return texture_totals(backend, pixels, backend.pack([s.counted for s in slabs]), planes)

    return np.concatenate(backend.map_batches(work, batches))


def autocovariance_sums(batches: Batches, backend: Backend) -> Integers:
    """Return the sums of pairs in every slice of every slab."""

    def work(slabs: list[Slab]) -> Integers:
        pixels, planes = _packed(slabs, backend)
        region = backend.pack([slab.region for slab in slabs])
        return backend.to_host(backend.autocovariance_sums(pixels, region, planes))

    return np.concatenate(backend.map_batches(work, batches))


def count_pixels(batches: Batches, backend: Backend) -> Integers:
    """Count what the texture kernel would, in every slice of every slab, without running it."""
    masks: list[Array] = [slab.counted for slabs in batches for slab in slabs]
    inner = [mask[:, REACH:-REACH, REACH:-REACH] for mask in masks]
    return np.concatenate([np.empty(0, np.int64), *slice_areas(inner, backend)])


def scanned_field(scan: Scan, backend: Backend) -> Mask:
    """Return the field that the probe scanned, on the host."""
    field = np.empty(scan.pixels.shape, bool)
    tissue = None if scan.tissue is None else np.broadcast_to(scan.tissue, field.shape)
    step = max(backend.BATCH_VOXELS // field[0].size, 1)
    for first in range(0, len(field), step):
        part = slice(first, first + step)
        scanned = scan.pixels[part]
        if tissue is not None:  # Text beside the tissue must not widen what was scanned.
            scanned = backend.to_host(scanned) * tissue[part]
        found = backend.field(backend.pack([scanned]), plane_table([scanned.shape]))
        field[part] = backend.to_host(found).reshape(scanned.shape)
    return field


def _packed(slabs: list[Slab], backend: Backend) -> tuple[Array, Integers]:
    stacks = [slab.pixels for slab in slabs]
    return backend.pack(stacks), plane_table([stack.shape for stack in stacks])


def _eroded(tissue: Mask) -> Mask:
    kept = tissue.copy()
    for along in (kept, kept.swapaxes(-1, -2)):
        for step in (1, 1, REACH - 2):
            along[..., step:] &= along[..., :-step]
            along[..., :-step] &= along[..., step:]
    return kept
