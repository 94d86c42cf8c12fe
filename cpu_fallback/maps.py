"""Per-pixel maps of LBP codes and Laws energies, for stacks that the caller has padded."""

from collections.abc import Iterator
from itertools import product
from typing import TypeAlias

import numpy as np

from cpu_fallback.compiler import Buffer, kernel
from cpu_fallback.lanes import CELL, store
from cpu_fallback.laws import MASKS, REACH, row_energies, slide_down, start_totals
from cpu_fallback.lbp import code_of, neighbours, row_codes, taps
from cpu_fallback.patches import TILE_COLS, TILE_ROWS, interleave, scatter_row, split

TEM_UNIT = np.float32(2.0**-23)

# The arguments of split.
_Tile: TypeAlias = tuple[int, int, int, int]


def lbp_codes(padded: Buffer, ring: Buffer, reach: int) -> Buffer:
    """Return the codes of a stack's pixels that lie ``reach`` or more from its edges."""
    codes = np.empty(np.subtract(padded.shape, (0, 2 * reach, 2 * reach)), np.uint8)
    for source, target in _tiles(padded, reach):
        _tile_codes(padded.ravel(), source, ring, reach, target, codes.ravel())
    return codes


def laws_maps(padded: Buffer) -> Buffer:
    """Return the eight energies of a stack's pixels that lie 4 or more from its edges."""
    maps = np.empty((MASKS, *np.subtract(padded.shape, (0, 2 * REACH, 2 * REACH))), np.float32)
    for source, target in _tiles(padded, REACH):
        _tile_energies(padded.ravel(), source, target, maps.reshape(MASKS, -1))
    return maps


def _tiles(padded: Buffer, reach: int) -> Iterator[tuple[_Tile, _Tile]]:
    """Yield each tile's place in the padded stack, and in its map."""
    slices, padded_rows, pitch = padded.shape
    rows, cols = padded_rows - 2 * reach, pitch - 2 * reach
    for k, top, left in product(
        range(slices), range(0, rows, TILE_ROWS), range(0, cols, TILE_COLS)
    ):
        size = min(TILE_ROWS, rows - top), min(TILE_COLS, cols - left)
        source = (k * padded_rows + top + reach) * pitch + left + reach
        yield (source, pitch, *size), ((k * rows + top) * cols + left, cols, *size)


@kernel
def _tile_codes(
    padded: Buffer, source: _Tile, ring: Buffer, reach: int, target: _Tile, codes: Buffer
) -> None:
    patches, places = split(*source), split(*target)
    grey, stride = interleave(padded, patches, reach), patches.cols + 2 * reach
    near, circle = neighbours(grey), taps(ring, stride)
    quads, cells = np.empty((patches.cols + 3) // 4, CELL), np.empty(patches.cols, CELL)
    for row in range(patches.rows):
        row_codes(near, (row + reach) * stride + reach, stride, circle, quads)
        for col in range(patches.cols):
            store(cells, col, code_of(quads, col))
        scatter_row(cells, 1, places, row, codes)


@kernel
def _tile_energies(padded: Buffer, source: _Tile, target: _Tile, maps: Buffer) -> None:
    patches, places = split(*source), split(*target)
    grey, stride = interleave(padded, patches, REACH), patches.cols + 2 * REACH
    totals, cells = start_totals(grey, stride), np.empty(patches.cols, CELL)
    for row in range(patches.rows):
        slide_down(grey, stride, row, totals)
        for mask in range(MASKS):
            row_energies(totals, row, mask, cells)
            scatter_row(cells, TEM_UNIT, places, row, maps[mask])
