"""LBP histograms and Laws sums, from one visit to each tile."""

import numpy as np

from cpu_fallback.compiler import Buffer, kernel, row_loop
from cpu_fallback.lanes import CELL, LANES, load, spread, store
from cpu_fallback.laws import MASKS, REACH, add_squares, slide_down, start_totals
from cpu_fallback.lbp import code_of, neighbours, row_codes, taps
from cpu_fallback.patches import TILE_COLS, TILE_ROWS, Patches, clear_overlaps, interleave, split

INNER, MIDDLE, OUTER = 10, 18, 26
CODES = INNER + MIDDLE + OUTER


@kernel
def texture_sums(
    pixels: Buffer, region: Buffer, planes: Buffer, rings: tuple[Buffer, ...]
) -> Buffer:
    """Return, a row a plane, three LBP histograms and the high and low parts of eight Laws sums."""
    sums = np.zeros((len(planes), CODES + 2 * MASKS), np.int64)
    for plane in range(len(planes)):
        start, rows, cols = planes[plane, 0], planes[plane, 1], planes[plane, 2]
        # A table of all three codes takes one increment a pixel. Its first entry takes the rest.
        joint = np.zeros(1 + INNER * MIDDLE * OUTER, np.uint32)
        for top in range(REACH, rows - REACH, TILE_ROWS):
            for left in range(REACH, cols - REACH, TILE_COLS):
                height = min(TILE_ROWS, rows - REACH - top)
                width = min(TILE_COLS, cols - REACH - left)
                first, height, width = _trim(region, start + top * cols + left, cols, height, width)
                if height:
                    patches = split(first, cols, height, width)
                    _add_tile(pixels, region, patches, rings, joint, sums[plane, CODES:])
        _add_margins(joint[1:], sums[plane])
    return sums


@kernel
def _add_tile(
    pixels: Buffer,
    region: Buffer,
    patches: Patches,
    rings: tuple[Buffer, ...],
    joint: Buffer,
    squares: Buffer,
) -> None:
    width, stride = patches.cols, patches.cols + 2 * REACH
    grey, counted = interleave(pixels, patches, REACH), interleave(region, patches, REACH)
    clear_overlaps(counted, patches, REACH)
    for at in range(len(counted)):
        store(counted, at, spread(0) - load(counted, at))

    near = neighbours(grey)
    circles = taps(rings[0], stride), taps(rings[1], stride), taps(rings[2], stride)
    codes, entries = np.empty((3, (width + 3) // 4), CELL), np.empty(width, CELL)
    for row in range(patches.rows):
        first = (row + REACH) * stride + REACH
        for scale in range(3):
            row_codes(near, first, stride, circles[scale], codes[scale])
        _count_codes(codes, counted[first:], entries, joint)

    totals = start_totals(grey, stride)
    for row in range(patches.rows):
        first = (row + REACH) * stride + REACH
        slide_down(grey, stride, row, totals)
        add_squares(totals, row, counted[first : first + width], squares)


@row_loop
def _trim(region: Buffer, first: int, cols: int, height: int, width: int) -> tuple[int, int, int]:
    """Shrink a tile to its region's bounds. An empty one has no height."""
    top, bottom, left, right = height, 0, width, 0
    for row in range(height):
        line = region[first + row * cols :]
        occupied = False
        for col in range(width):
            occupied |= line[col]
        if occupied:
            top, bottom = min(top, row), row + 1
            for col in range(left):
                if line[col]:
                    left = col
                    break
            for col in range(width, right, -1):
                if line[col - 1]:
                    right = col
                    break
    return first + top * cols + left, max(bottom - top, 0), right - left


@row_loop
def _count_codes(codes: Buffer, counted: Buffer, entries: Buffer, joint: Buffer) -> None:
    both, middle, outer = codes[0], codes[1], codes[2]
    for quad in range(len(both)):
        store(both, quad, load(both, quad) * MIDDLE + load(middle, quad))  # each fits its byte
    for col in range(len(entries)):
        entry = code_of(both, col) * OUTER + code_of(outer, col)
        store(entries, col, entry + 1 & load(counted, col))
    for col in range(len(entries)):
        for lane in range(LANES):
            joint[entries[col].lanes[lane]] += 1


@row_loop
def _add_margins(joint: Buffer, sums: Buffer) -> None:
    for inner in range(INNER):
        for middle in range(MIDDLE):
            counts, total = joint[(inner * MIDDLE + middle) * OUTER :], 0
            for outer in range(OUTER):
                sums[INNER + MIDDLE + outer] += counts[outer]
                total += counts[outer]
            sums[inner] += total
            sums[INNER + middle] += total
