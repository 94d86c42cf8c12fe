"""Matrix products whose last bits do not depend on how a table was cut into chunks."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import cache

import numpy as np
from threadpoolctl import ThreadpoolController

from gpucad.arrays import Floats

BLOCK = 64  # its kernel values with 4,000 support vectors fit a 2 MB cache


def blockwise(
    function: Callable[[Floats], Floats], values: Floats, first_row: int = 0, block: int = BLOCK
) -> Floats:
    """Apply a function that gives one number a row, on fixed blocks of the whole table.

    BLAS rounds a row by the matrix's shape and the row's place in it, never by what the other rows
    hold. So zeros can stand in for the rows of a block that lie in another chunk.

    Parameters
    ----------
    first_row
        The number of the first of these rows in the whole table.
    """
    before = first_row % block
    results = np.empty(len(values))
    for start in range(-before, len(values), block):
        low, high = max(start, 0), min(start + block, len(values))
        padded = np.zeros((block, values.shape[1]))
        padded[low - start : high - start] = values[low:high]
        results[low:high] = function(padded)[low - start : high - start]
    return results


def serial_blas() -> AbstractContextManager[object]:
    """Hold BLAS to one thread, since its rounding can also follow the number of cores."""
    return _controller().limit(limits=1, user_api="blas")


@cache
def _controller() -> ThreadpoolController:
    return ThreadpoolController()
