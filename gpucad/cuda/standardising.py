"""Launches standardising.cu."""

import cupy
import numpy as np

from gpucad.arrays import Array
from gpucad.cuda.launch import blocks_for, launch

THREADS = 128
PIXELS_A_THREAD = 64


def standardise(images: Array, middle: float, spread: float, floor: float) -> Array:
    count, size = images.shape
    sums, standardised = cupy.zeros((count, 2), cupy.uint64), cupy.empty(images.shape, cupy.uint8)
    blocks = count, blocks_for(size, THREADS * PIXELS_A_THREAD)
    settings = map(np.float64, (middle, spread, floor))
    launch("standardising.sum_grey", blocks, THREADS, images, size, sums)
    launch(
        "standardising.stretch_grey", blocks, THREADS, images, size, sums, *settings, standardised
    )
    return standardised
