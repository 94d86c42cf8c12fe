"""How the hot loops are compiled, and the types they share."""

from typing import Any, TypeAlias

from numba import njit
from numpy.typing import NDArray

Buffer: TypeAlias = NDArray[Any]

# NumPy's error model drops the test for division by zero, which would stop vectorisation.
kernel = njit(cache=True, nogil=True, error_model="numpy")

# For loops that allocate nothing and run once a row: their arrays need no reference counting.
_INNER: dict[str, Any] = {"_nrt": False, "no_cpython_wrapper": True}
row_loop = njit(nogil=True, error_model="numpy", **_INNER)
