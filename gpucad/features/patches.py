"""A lesion and its surroundings, resampled to square cells so that every lesion has one size."""

from collections.abc import Iterator, Sequence
from math import pi
from typing import NamedTuple

import numpy as np

from gpucad.arrays import Array, Floats, Integers
from gpucad.backend import Backend
from gpucad.batch_layout import AXIS, WINDOW, layout
from gpucad.features.sections import Section, pack_masks, shape_sums

RADIUS = 40  # cells: the radius of a disc with the lesion's area
SURROUND = 48  # cells kept on each side of the lesion
LONGEST = 240  # cells: bounds the patch of a thin or scattered region
FINE = 1.25  # cells: the half-width of the tent filter

_VOXELS_A_CELL = 4  # what a cell counts for in a batch: it takes about 90 bytes on a GPU


class Patches(NamedTuple):
    """Packed images with a lesion in the middle of each, on the backend.

    Attributes
    ----------
    fine, coarse
        Grey levels, with the speckle and smoothed until it is gone.
    inside
        The lesion. Never empty.
    seen
        Where there is tissue to measure, as opposed to padding, an overlay or no frame at all.
    planes
        Each patch's start, rows and cols.
    """

    fine: Array
    coarse: Array
    inside: Array
    seen: Array
    planes: Integers


def lesion_patches(sections: Sequence[Section], backend: Backend) -> Iterator[Patches]:
    """Yield a patch for every slice of the sections, in batches of the backend's size."""
    owners = [section for section in sections for _ in section.slices]
    if not owners:
        return
    masks, regions = pack_masks(sections, backend)
    windows, tops = _place_windows(owners, regions, masks, backend)
    slices = np.concatenate([section.slices for section in sections]).astype(int).tolist()
    bands = list(zip(owners, slices, tops.tolist(), windows["rows"].tolist(), strict=True))
    shapes = np.column_stack([windows["down"]["cells"], windows["across"]["cells"]])

    costs = windows["rows"] * windows["pitch"] + _VOXELS_A_CELL * shapes.prod(axis=1)
    firsts = np.unique((costs.cumsum() - costs) // backend.BATCH_VOXELS, return_index=True)[1]
    for part in map(slice, firsts, [*firsts[1:], None]):
        batch, planes = windows[part], layout(shapes[part])
        batch["start"] = planes[:, 0]
        pixels, batch["pixels"] = _pack([(s.pixels, *at) for s, *at in bands[part]], backend)
        shown = [(_tissue(s), z, top, rows) for s, z, top, rows in bands[part]]
        tissue, batch["tissue"] = _pack(shown, backend)
        tissue = masks[:0] if tissue is None else tissue
        yield Patches(*backend.lesion_patches(pixels, masks, tissue, batch), planes)


def _place_windows(
    owners: list[Section], regions: np.ndarray, masks: Array, backend: Backend
) -> tuple[np.ndarray, Integers]:
    """Return the pixels that each slice's patch reads: a table of windows, and their top rows."""
    lesion, tall = shape_sums(masks, regions, backend), regions["tall"]
    y, x, rows, cols = np.array([(*s.corner[1:], *s.pixels.shape[1:]) for s in owners]).T
    top, bottom, left, right = lesion.bounds
    height, width = bottom - top, right - left
    radius = np.sqrt(lesion.region.area * tall / pi)
    cell = np.maximum(radius / RADIUS, np.maximum(height * tall, width) / LONGEST)

    windows = np.empty(len(owners), WINDOW)
    tops, windows["rows"], windows["down"] = _axis(y + top, height, cell / tall, rows)
    windows["left"], windows["cols"], windows["across"] = _axis(x + left, width, cell, cols)
    windows["pitch"] = cols
    windows["mask"] = regions["start"]
    windows["mask_top"], windows["mask_left"] = y - tops, x - windows["left"]
    windows["mask_rows"], windows["mask_cols"] = regions["rows"], regions["cols"]
    return windows, tops


def _axis(
    begin: Floats, length: Floats, step: Floats, size: Integers
) -> tuple[Integers, Integers, np.ndarray]:
    """Centre cells on each lesion. Returns the first pixel read, how many are, and the cells."""
    axis = np.empty(len(step), AXIS)
    # In 4096ths of a pixel the places are exact, so moving a lesion in its frame changes nothing.
    axis["step"] = step = np.ceil(step * 4096) / 4096
    axis["reach"] = reach = np.maximum(FINE * step, 1.0)
    axis["cells"] = cells = np.ceil(length / step) + 2 * SURROUND
    first = begin + (length - 1) / 2 - (cells - 1) / 2 * step
    start = np.maximum(np.floor(first - reach), 0)
    stop = np.minimum(np.ceil(first + cells * step + reach), size)
    axis["first"] = first - start
    return start.astype(np.int64), (stop - start).astype(np.int64), axis


def _tissue(section: Section) -> Array | None:
    tissue = section.tissue
    return None if tissue is None else np.broadcast_to(tissue, section.pixels.shape)


def _pack(
    bands: list[tuple[Array | None, int, int, int]], backend: Backend
) -> tuple[Array | None, list[int]]:
    """Pack bands of whole rows, each given as a stack, a slice, a top row and a number of rows.

    Returns where each band starts too, or −1 if it has no stack.
    """
    parts, starts, size = [], [], 0
    for stack, k, top, rows in bands:
        if stack is None:
            starts.append(-1)
        else:
            starts.append(size)
            parts.append(stack[k, top : top + rows])
            size += parts[-1].size
    return backend.pack(parts) if parts else None, starts
