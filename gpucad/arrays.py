"""Names for the arrays that pass between the layers."""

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
