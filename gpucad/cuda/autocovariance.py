"""Launches autocovariance.cu."""

import cupy

from gpucad.arrays import Array, Integers
from gpucad.cuda.launch import launch
from gpucad.cuda.tiles import THREADS, tiling


def autocovariance_sums(pixels: Array, region: Array, planes: Integers) -> Array:
    table, tiles, _ = tiling(planes)
    sums = cupy.zeros((len(planes), 5, 5, 3), cupy.uint64)
    arguments = pixels, region, table, len(planes), sums
    launch("autocovariance.autocovariance_sums", tiles, THREADS, *arguments)
    return sums.view(cupy.int64)
