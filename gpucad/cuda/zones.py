"""Launches zones.cu."""

import cupy
import numpy as np

from gpucad.arrays import Array, Integers
from gpucad.cuda.launch import launch
from gpucad.cuda.memory import to_device
from gpucad.cuda.slices import THREADS, each_cell, each_line, with_scratch

MOST_ZONES = 16
EDGE_PLANES = 7


def zone_sums(
    fine: Array, coarse: Array, inside: Array, seen: Array, patches: np.ndarray, zones: Integers
) -> Array:
    rows, cols = patches["rows"], patches["cols"]
    cells, table = rows * cols, with_scratch(patches, rows)
    definitions = to_device(zones), len(zones)

    gaps, members = cupy.empty(fine.size, cupy.uint8), cupy.empty(fine.size, cupy.uint16)
    under = cupy.zeros(int(rows.sum()), cupy.int32)
    each_line("zones.column_gaps", cols, table, inside, gaps)
    each_cell("zones.mark_zones", cells, table, *definitions, gaps, inside, seen, members, under)

    counts = cupy.zeros((len(patches), MOST_ZONES), cupy.int32)
    edges = cupy.empty((EDGE_PLANES, fine.size), cupy.float64), np.int64(fine.size)
    membership = table, *definitions, members, counts
    each_cell("zones.count_zones", cells, *membership, under)
    each_cell("zones.find_edges", cells, table, fine, coarse, seen, *edges)
    each_cell("zones.align_edges", cells, *membership, *edges)

    sums = cupy.empty((len(patches), len(zones) + 1, 5), cupy.float64)
    launch("zones.add_up", len(patches), THREADS, *membership, fine, coarse, *edges, sums)
    return sums
