"""Sharing planes of different sizes among a launch's blocks, as tiles.cuh reads them."""

from typing import NamedTuple

import cupy
import numpy as np

from gpucad.arrays import Array, Integers
from gpucad.cuda.launch import blocks_for

THREADS = 128
TILE_ROWS = 64
TILE_COLS = 120


class Tiling(NamedTuple):
    """A device table of planes, and how many tiles and how many rows and columns they hold."""

    table: Array
    tiles: int
    lines: int


def tiling(planes: Integers) -> Tiling:
    rows, cols = planes[:, 1], planes[:, 2]
    counts = np.stack([blocks_for(rows, TILE_ROWS) * blocks_for(cols, TILE_COLS), rows + cols], 1)
    firsts = counts.cumsum(axis=0) - counts
    return Tiling(cupy.asarray(np.hstack([planes, firsts])), *counts.sum(axis=0).tolist())
