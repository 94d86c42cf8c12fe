"""How the hot loops are compiled, and the types they share."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeAlias, TypeVar

from numba import njit
from numpy.typing import NDArray

Buffer: TypeAlias = NDArray[Any]
Function = TypeVar("Function", bound=Callable[..., Any])

# NumPy's error model drops the test for division by zero, which would stop vectorisation.
_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy"}
_INNER: dict[str, Any] = _OPTIONS | {"_nrt": False, "no_cpython_wrapper": True}


def kernel(function: Function) -> Function:
    """Compile a function on first use, and keep it on disk if Numba has a folder to write in."""
    compiled: Any = njit(**_OPTIONS)(function)
    with suppress(RuntimeError):
        compiled.enable_caching()
    return compiled


def row_loop(function: Function) -> Function:
    """Compile a kernel's part that allocates nothing, so that its arrays go uncounted."""
    compiled: Any = njit(**_INNER)(function)
    return compiled


def inlined(function: Function) -> Function:
    """Compile an expression into each loop that uses it, so that the loop can vectorise."""
    compiled: Any = njit(forceinline=True, **_INNER)(function)
    return compiled
