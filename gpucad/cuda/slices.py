"""Launching a kernel over many slices of any sizes, as slices.cuh numbers their work."""

from math import ceil
from typing import Any

import numpy as np

from gpucad.arrays import Array, Integers
from gpucad.cuda.launch import blocks_for, launch
from gpucad.cuda.memory import to_device

THREADS = 128
CELLS_A_THREAD = 16
MOST_PARTS = 256


def each_cell(kernel: str, cells: Integers, *arguments: Any) -> None:
    """Launch a few cells' work a thread, given how many cells each slice has."""
    each_line(kernel, blocks_for(cells, CELLS_A_THREAD), *arguments)


def each_line(kernel: str, lines: Integers, *arguments: Any) -> None:
    """Launch a thread for each row or column, given how many each slice has."""
    parts = min(blocks_for(ceil(lines.mean()), THREADS), MOST_PARTS)
    launch(kernel, (len(lines), parts), THREADS, *arguments)


def with_scratch(table: np.ndarray, *sizes: Integers) -> Array:
    """Upload a table, with a column for each scratch buffer: where each slice's part starts."""
    words = np.ascontiguousarray(table).view(np.int64).reshape(len(table), -1)
    return to_device(np.column_stack([words, *(size.cumsum() - size for size in sizes)]))
