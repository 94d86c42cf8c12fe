"""Launches volume.cu."""

import cupy

from gpucad.arrays import Array
from gpucad.cuda.launch import blocks_for, launch

THREADS = 128
REACH = 4


def laws_volume_sums(grids: Array, counted: Array) -> Array:
    count, *shape = grids.shape
    slices, rows, cols = shape
    sums = cupy.zeros((count, 27, 2), cupy.uint64)
    # Three masks at a time keep this to 12 bytes a voxel.
    deep = cupy.empty((count, 3, *shape), cupy.uint32)
    through = count * blocks_for((rows - 2) * (cols - 2), THREADS)
    down = count * blocks_for((slices - 2 * REACH) * (cols - 2 * REACH), THREADS)
    for pair in range(9):
        launch("volume.laws_ratios", through, THREADS, grids, *shape, *divmod(pair, 3), deep)
        launch("volume.laws_squares", (down, 3), THREADS, deep, counted, *shape, 3 * pair, sums)
    return sums.view(cupy.int64)[:, 1:]


def solid_sums(regions: Array) -> tuple[Array, Array]:
    count, slices, rows, cols = regions.shape
    cubes = cupy.zeros((count, 256), cupy.uint64)
    lines = cupy.zeros((count, slices, rows, 5), cupy.int32)
    blocks = count * blocks_for((slices - 1) * (rows - 1), THREADS)
    launch("volume.solid_sums", blocks, THREADS, regions, slices, rows, cols, cubes, lines)
    return cubes.view(cupy.int64), lines
