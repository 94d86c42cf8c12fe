"""Names for the arrays that pass between the layers, and what any layer asks of one."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Pixels: TypeAlias = NDArray[np.uint8]
Mask: TypeAlias = NDArray[np.bool_]
Floats: TypeAlias = NDArray[np.float64]
Integers: TypeAlias = NDArray[np.int64]

# A NumPy or a CuPy array. CuPy is optional and untyped, so the two have no common type.
Array: TypeAlias = Any


def is_on_device(array: Array) -> bool:
    return hasattr(array, "__cuda_array_interface__")


def to_host(array: Array) -> Array:
    return array.get() if is_on_device(array) else array


def span(occupied: Array, margin: int = 0) -> slice:
    """Return the range from the first true element to the last, widened as far as the ends allow.

    It is empty if no element is true.
    """
    at = np.flatnonzero(occupied)
    if not at.size:
        return slice(0, 0)
    return slice(max(int(at[0]) - margin, 0), min(int(at[-1]) + 1 + margin, len(occupied)))
