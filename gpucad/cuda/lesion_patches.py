"""Launches lesion_patches.cu."""

import cupy
import numpy as np

from gpucad.arrays import Array
from gpucad.cuda.slices import each_cell, each_line, with_scratch


def lesion_patches(
    pixels: Array, masks: Array, tissue: Array, windows: np.ndarray
) -> tuple[Array, Array, Array, Array]:
    rows, cols, down = windows["rows"], windows["cols"], windows["down"]["cells"]
    halfway, cells = down * cols, down * windows["across"]["cells"]
    table = with_scratch(windows, rows, rows * cols, halfway)

    spans = cupy.empty((int(rows.sum()), 2), cupy.int32)
    grey = cupy.empty(int(rows @ cols), cupy.uint8)
    each_line("lesion_patches.erase_along_rows", rows, table, pixels, spans, grey)
    each_line("lesion_patches.erase_along_columns", cols, table, grey)

    total = int(cells.sum())
    columns = cupy.empty((int(halfway.sum()), 4), cupy.uint16)
    planes, peaks = cupy.empty((total, 4), cupy.uint16), cupy.zeros(len(windows), cupy.int32)
    sources = grey, spans, masks.view(cupy.uint8), tissue.view(cupy.uint8)
    each_cell("lesion_patches.resample_down", halfway, table, *sources, columns)
    each_cell("lesion_patches.resample_across", cells, table, columns, planes, peaks)

    blurred = cupy.empty((total, 2), cupy.uint16)
    fine, coarse = cupy.empty(total, cupy.float64), cupy.empty(total, cupy.float64)
    inside, seen = cupy.empty(total, bool), cupy.empty(total, bool)
    each_cell("lesion_patches.blur_down", cells, table, planes, blurred)
    patches = fine, coarse, inside, seen
    each_cell("lesion_patches.finish_patches", cells, table, planes, blurred, peaks, *patches)
    return patches
