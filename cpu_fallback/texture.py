"""LBP histograms and Laws sums in one pass over each plane."""

import numpy as np
from numpy import float32, int32, uint32, uintp

from cpu_fallback.compiler import Buffer, kernel, row_loop
from cpu_fallback.laws import MASKS, REACH, WINDOW, add_squares, slide_down
from cpu_fallback.lbp import row_codes

# Planes are cut into tiles whose float32 copy stays in L2, and whose working rows stay in L1.
TILE_ROWS = 128
TILE_COLS = 256
BINS = (10, 18, 26)
CODES = sum(BINS)


@kernel
def texture_sums(
    pixels: Buffer, region: Buffer, planes: Buffer, rings: tuple[Buffer, ...]
) -> Buffer:
    """Return, a row a plane, three LBP histograms and the high and low parts of eight Laws sums."""
    sums = np.zeros((len(planes), CODES + 2 * MASKS), np.int64)
    grey = np.zeros((TILE_ROWS + 2 * REACH + 1) * (TILE_COLS + 2 * REACH), float32)
    for plane in range(len(planes)):
        start, rows, cols = planes[plane, 0], planes[plane, 1], planes[plane, 2]
        for top in range(REACH, rows - REACH, TILE_ROWS):
            for left in range(REACH, cols - REACH, TILE_COLS):
                height = min(TILE_ROWS, rows - REACH - top)
                width = min(TILE_COLS, cols - REACH - left)
                first, height, width = _trim(region, start + top * cols + left, cols, height, width)
                if height:
                    _copy_with_halo(pixels, first, cols, height, width, grey)
                    _add_tile(grey, region[first:], cols, height, width, rings, sums[plane])
    return sums


@kernel
def _add_tile(
    grey: Buffer,
    region: Buffer,
    cols: int,
    height: int,
    width: int,
    rings: tuple[Buffer, ...],
    sums: Buffer,
) -> None:
    # Rows are rounded up to whole vectors, whose spare pixels are not counted.
    lanes = _whole_vectors(width)
    stride = TILE_COLS + 2 * REACH
    ratios = np.zeros((WINDOW, MASKS, lanes + 8), uint32)
    columns = np.zeros((MASKS, lanes + 8), uint32)
    responses = np.empty((MASKS + 1, lanes + 8), int32)
    counted = np.zeros(lanes, uint32)
    codes = np.empty((3, lanes), uint32)
    # One table of all three codes takes one increment a pixel. Its last cell takes the uncounted.
    joint = np.zeros(BINS[0] * BINS[1] * BINS[2] + 1, uint32)

    for step in range(height + WINDOW - 1):
        slide_down(grey, step * stride, stride, responses, ratios[step % WINDOW], columns)
        row = step - (WINDOW - 1)
        if row >= 0 and _widen(region, row * cols, width, counted):
            add_squares(columns, counted, sums[CODES:])
            for scale in range(3):
                row_codes(grey, (row + REACH) * stride + REACH, stride, rings[scale], codes[scale])
            _count_codes(codes, counted, joint)
    _add_margins(joint, sums)


@row_loop
def _whole_vectors(width: int) -> int:
    return (width + 7) // 8 * 8


@row_loop
def _trim(region: Buffer, first: int, cols: int, height: int, width: int) -> tuple[int, int, int]:
    """Shrink a tile to its region's bounds. An empty one has no height."""
    top, bottom, left, right = height, 0, int32(width), int32(0)
    for row in range(height):
        at, row_right = uintp(first + row * cols), int32(0)
        for col in range(uintp(width)):
            inside = region[at + col]
            left = min(left, int32(col) if inside else int32(width))
            row_right = max(row_right, int32(col + uintp(1)) if inside else int32(0))
        if row_right:
            top, bottom, right = min(top, row), row + 1, max(right, row_right)
    return first + top * cols + left, max(bottom - top, 0), right - left


@row_loop
def _copy_with_halo(
    pixels: Buffer, first: int, cols: int, height: int, width: int, grey: Buffer
) -> None:
    for row in range(height + 2 * REACH):
        source = uintp(first + (row - REACH) * cols - REACH)
        target = uintp(row * (TILE_COLS + 2 * REACH))
        for col in range(uintp(width + 2 * REACH)):
            grey[target + col] = pixels[source + col]


@row_loop
def _widen(region: Buffer, first: int, width: int, counted: Buffer) -> bool:
    """Turn a row of the region into words of all ones or all zeros. Say whether any is set."""
    seen = uint32(0)
    for col in range(uintp(width)):
        word = uint32(0xFFFFFFFF) if region[uintp(first) + col] else uint32(0)
        counted[col] = word
        seen = uint32(seen | word)
    return bool(seen)


@row_loop
def _count_codes(codes: Buffer, counted: Buffer, joint: Buffer) -> None:
    cells, middle, outer, spare = codes[0], codes[1], codes[2], uint32(len(joint) - 1)
    for col in range(len(counted)):
        cell = uint32((cells[col] * BINS[1] + middle[col]) * BINS[2] + outer[col])
        cells[col] = cell if counted[col] else spare
    for col in range(len(counted)):
        joint[cells[col]] += 1


@row_loop
def _add_margins(joint: Buffer, sums: Buffer) -> None:
    for inner in range(BINS[0]):
        for middle in range(BINS[1]):
            cells, total = joint[(inner * BINS[1] + middle) * BINS[2] :], 0
            for outer in range(BINS[2]):
                sums[BINS[0] + BINS[1] + outer] += cells[outer]
                total += cells[outer]
            sums[inner] += total
            sums[BINS[0] + middle] += total
