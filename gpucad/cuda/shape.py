"""Launches shape.cu."""

import cupy
import numpy as np

from gpucad.arrays import Array
from gpucad.cuda.launch import launch
from gpucad.cuda.slices import each_cell, with_scratch

WARP = 32


def shape_sums(masks: Array, regions: np.ndarray) -> Array:
    rows = regions["rows"]
    table, lines = with_scratch(regions, rows), int(rows.sum())
    counts = cupy.zeros((len(regions), 9), cupy.uint64)
    reaches = cupy.zeros((lines, 2), cupy.int32)
    corners = cupy.empty((lines, 2, 3, 2), cupy.int32)  # a row adds at most 3 to each flank
    sums = cupy.zeros((len(regions), 19), cupy.float64)
    pixels = rows * regions["cols"]
    each_cell("shape.count_pixels", pixels, masks.view(cupy.uint8), table, counts, reaches)
    launch("shape.wrap_hull", len(regions), WARP, table, counts, reaches, corners, sums)
    return sums
