"""Launches resampling.cu, despeckling.cu and level_set.cu."""

from importlib.util import find_spec
from math import prod
from typing import Any

import cupy

from gpucad.arrays import Array, Integers
from gpucad.cuda.launch import blocks_for, launch
from gpucad.cuda.memory import to_device

THREADS = 256
PIXELS_A_THREAD = 16


def resample(pixels: Array, layout: Integers, spans: Array, shape: tuple[int, int, int]) -> Array:
    grids = cupy.empty((len(layout), *shape), cupy.uint8)
    tables = to_device(layout), to_device(spans)
    _each_cell("resampling.resample", grids.shape, pixels, *tables, *shape, grids)
    return grids


def paint(phi: Array, margins: tuple[int, int, int], layout: Integers) -> Array:
    sizes = layout[:, 1:].prod(axis=1)
    masks = cupy.empty(int(sizes.sum()), bool)
    parts = min(blocks_for(int(sizes.mean()), THREADS * PIXELS_A_THREAD), 2**16 - 1)
    arguments = to_device(phi), to_device(layout), *phi.shape[1:], *margins, masks
    launch("resampling.paint", (len(layout), parts), THREADS, *arguments)
    return masks


def diffuse(grids: Array, scales: Array, edge: float, rate: float, steps: int) -> Array:
    now, after = grids.astype(cupy.float32, order="C"), cupy.empty(grids.shape, cupy.float32)
    settings = to_device(scales), *grids.shape[1:], float(edge * edge), float(rate)
    for _ in range(steps):
        _each_cell("despeckling.diffusion_step", grids.shape, now, *settings, after)
        now, after = after, now
    return cupy.rint(now).astype(cupy.uint8)


def sticks(grids: Array, offsets: Array) -> Array:
    filtered = cupy.empty(grids.shape, cupy.uint8)
    arguments = to_device(grids), to_device(offsets), *offsets.shape[:2], *grids.shape[1:]
    _each_cell("despeckling.sticks", grids.shape, *arguments, filtered)
    return filtered


def evolve(
    phi: Array,
    speed: Array,
    band: Array,
    scales: Array,
    curvature: float,
    time_step: float,
    steps: int,
    patience: int,
) -> Array:
    now, after = phi.copy(order="C"), cupy.empty(phi.shape, cupy.float32)
    last_moves = cupy.zeros(len(phi), cupy.int32)
    arrays = to_device(speed), to_device(band), to_device(scales)
    fixed = *arrays, *phi.shape[1:], float(curvature), float(time_step)
    for step in range(1, steps + 1):
        arguments = now, *fixed, step, patience, last_moves, after
        _each_cell("level_set.level_set_step", phi.shape, *arguments)
        now, after = after, now
    return now


def label(cells: Array, connectivity: int) -> Array:
    """Use cuCIM, or where only CuPy is installed its own labelling, which finds the same parts."""
    if not find_spec("cucim"):
        from cupyx.scipy import ndimage

        return ndimage.label(cells, ndimage.generate_binary_structure(cells.ndim, connectivity))[0]
    from cucim.skimage import measure

    return measure.label(cells, connectivity=connectivity)


def _each_cell(kernel: str, shape: tuple[int, ...], *arguments: Any) -> None:
    """Launch a thread for each cell of a stack of grids, as cells.cuh numbers them."""
    launch(kernel, shape[0] * blocks_for(prod(shape[1:]), THREADS), THREADS, *arguments)
