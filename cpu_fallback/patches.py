"""Laying a tile out so that every neighbour of a pixel is one aligned load away.

A tile is cut into 2 × 4 equal patches, and each patch takes one lane. A cell then holds the pixel
at one position in all eight, and a step to a neighbour is a step to another cell.
"""

from typing import Any, NamedTuple

import numpy as np

from cpu_fallback.compiler import Buffer, kernel, row_loop
from cpu_fallback.lanes import CELL, LANES, gather, store

# A patch of 64 × 64 cells stays in L2, and the rows that a window spans stay in L1.
PATCH = 64
TILE_ROWS, TILE_COLS = 2 * PATCH, 4 * PATCH


class Patches(NamedTuple):
    """Where a tile's patches begin in a flat array, and their size. The last ones may overlap."""

    starts: tuple[int, ...]
    pitch: int
    rows: int
    cols: int


@row_loop
def split(first: int, pitch: int, height: int, width: int) -> Patches:
    """Cut up the tile that begins at ``first``, in a plane whose rows are ``pitch`` apart."""
    rows, cols = (height + 1) // 2, (width + 3) // 4
    last, below = first + width - cols, (height - rows) * pitch
    a, b, c, d = first, min(first + cols, last), min(first + 2 * cols, last), last
    return Patches((a, b, c, d, a + below, b + below, c + below, d + below), pitch, rows, cols)


@kernel
def interleave(source: Buffer, patches: Patches, reach: int) -> Buffer:
    """Return the cells of the patches and a halo of 2 or more, row after row."""
    stride = patches.cols + 2 * reach
    cells = np.empty((patches.rows + 2 * reach) * stride, CELL)
    for row in range(patches.rows + 2 * reach):
        for step in range(0, stride, 4):
            col = min(step, stride - 4)
            four = gather(source, patches.starts, (row - reach) * patches.pitch + col - reach)
            for byte in range(4):
                store(cells, row * stride + col + byte, (four >> 8 * byte) & 0xFF)
    return cells


@row_loop
def clear_overlaps(cells: Buffer, patches: Patches, reach: int) -> None:
    """Zero the pixels of each patch that the patch above it, or on its left, holds too."""
    starts, stride = patches.starts, patches.cols + 2 * reach
    shared_rows = patches.rows - (starts[4] - starts[0]) // patches.pitch
    for lane in range(LANES):
        shared_cols = starts[lane - 1] + patches.cols - starts[lane] if lane % 4 else 0
        for row in range(patches.rows):
            for col in range(patches.cols if lane >= 4 and row < shared_rows else shared_cols):
                cells[(row + reach) * stride + reach + col].lanes[lane] = 0


@row_loop
def scatter_row(cells: Buffer, unit: Any, patches: Patches, row: int, target: Buffer) -> None:
    """Write one row of cells, as multiples of ``unit``, to its eight places in a flat array."""
    for lane in range(LANES):
        line = target[patches.starts[lane] + row * patches.pitch :]
        for col in range(patches.cols):
            line[col] = np.float32(np.int32(cells[col].lanes[lane])) * unit
