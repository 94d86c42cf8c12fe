"""Giving each image one mean and spread. Every expression has a twin in the CUDA source."""

import numpy as np
from numpy.typing import NDArray

from cpu_fallback.compiler import kernel

_RUN = 1 << 15  # pixels whose squares fit int32


@kernel
def standardise(
    images: NDArray[np.uint8], middle: float, spread: float, floor: float
) -> NDArray[np.uint8]:
    """Standardise each row of (images, pixels). ``floor`` is added to its variance."""
    count, size = images.shape
    standardised = np.empty((count, size), np.uint8)
    for k in range(count):
        image, out = images[k], standardised[k]
        total = squares = 0
        for start in range(0, size, _RUN):
            run, part, part_squares = image[start : start + _RUN], np.int32(0), np.int32(0)
            for i in range(len(run)):
                part = np.int32(part + run[i])
                part_squares = np.int32(part_squares + np.int32(run[i]) * np.int32(run[i]))
            total, squares = total + int(part), squares + int(part_squares)
        mean = total / size
        gain = np.float32(spread / np.sqrt(max(squares / size - mean * mean, 0.0) + floor))
        for i in range(size):
            grey = (np.float32(image[i]) - np.float32(mean)) * gain + np.float32(middle)
            out[i] = np.int32(min(max(np.rint(grey), np.float32(0)), np.float32(255)))
    return standardised
