"""Launches field.cu."""

import cupy

from gpucad.arrays import Array, Integers
from gpucad.cuda.launch import blocks_for, launch
from gpucad.cuda.tiles import THREADS, tiling


def field(pixels: Array, planes: Integers) -> Array:
    table, tiles, lines = tiling(planes)
    spans = cupy.empty((lines, 2), cupy.int32)
    region = cupy.empty(pixels.shape, bool)
    blocks = blocks_for(lines, THREADS)
    launch("field.line_spans", blocks, THREADS, pixels, table, len(planes), lines, spans)
    launch("field.fill_field", tiles, THREADS, spans, table, len(planes), region)
    return region
