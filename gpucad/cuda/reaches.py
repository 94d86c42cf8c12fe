"""Launches reaches.cu."""

import cupy
import numpy as np

from gpucad.arrays import Array, Floats, Integers
from gpucad.cuda.launch import launch
from gpucad.cuda.memory import to_device

THREADS = 64


def mask_reaches(masks: Array, planes: Integers, directions: Floats) -> Array:
    count = directions.shape[1]
    reaches = cupy.full((len(planes), THREADS, count), -np.inf, cupy.float64)
    arguments = masks.view(cupy.uint8), to_device(planes), to_device(directions), count, reaches
    launch("reaches.mask_reaches", len(planes), THREADS, *arguments)
    return reaches.max(axis=1)
