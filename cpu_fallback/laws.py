"""Laws' texture energy, a row at a time, in fixed point.

A ratio is ``|response| × round(2²⁶ / l3l3)``. No response exceeds l3l3, so the 49 ratios of a window
fit uint32. Their sum is rounded to 23 fractional bits, which leaves room to add up its squares.
"""

import numpy as np
from numpy import float32, int32, uint32, uint64, uintp

from cpu_fallback.compiler import Buffer, kernel, row_loop

MASKS = 8
WINDOW = 7
REACH = 4
RATIO_ONE = float32(1 << 26)
DROPPED_BITS = uint32(3)
HALF = uint32(4)


def laws_maps(padded: Buffer) -> Buffer:
    """Return the eight energies of a stack's pixels that lie 4 or more from its edges."""
    slices, rows, cols = padded.shape
    maps = np.empty((MASKS, slices, rows - 2 * REACH, cols - 2 * REACH), uint32)
    for index, plane in enumerate(padded):
        _plane_maps(plane.astype(float32).ravel(), index, maps)
    return maps


@kernel
def _plane_maps(grey: Buffer, index: int, maps: Buffer) -> None:
    rows, width = maps.shape[2:]
    stride = width + 2 * REACH
    ratios = np.zeros((WINDOW, MASKS, stride - 2), uint32)
    columns = np.zeros((MASKS, stride - 2), uint32)
    responses = np.empty((MASKS + 1, stride - 2), int32)
    for row in range(rows + WINDOW - 1):
        slide_down(grey, row * stride, stride, responses, ratios[row % WINDOW], columns)
        if row >= WINDOW - 1:
            for mask in range(MASKS):
                out, sums = maps[mask, index, row - WINDOW + 1], columns[mask]
                for col in range(uintp(width)):
                    out[col] = _energy(sums, col)


@row_loop
def slide_down(
    grey: Buffer, corner: int, stride: int, responses: Buffer, oldest: Buffer, columns: Buffer
) -> None:
    """Swap the oldest row of ratios in each column's sum for the row under ``grey[corner]``."""
    _respond(grey, corner, stride, responses)
    reciprocals = responses[0]
    for mask in range(MASKS):
        response, ratios, sums = responses[mask + 1], oldest[mask], columns[mask]
        for col in range(len(sums)):
            ratio = uint32(response[col] * reciprocals[col])
            sums[col] += ratio - ratios[col]
            ratios[col] = ratio


@row_loop
def add_squares(columns: Buffer, counted: Buffer, totals: Buffer) -> None:
    """Add a row's squared energies to each mask's two totals: of their high and low 32 bits."""
    for mask in range(MASKS):
        sums = columns[mask]
        wrapped, high = uint64(0), uint64(0)
        for col in range(uintp(len(counted))):
            energy = uint64(uint32(_energy(sums, col) & counted[col]))
            wrapped += energy * energy
            high += (energy * energy) >> uint64(32)
        totals[2 * mask] += np.int64(high)
        totals[2 * mask + 1] += np.int64(wrapped - (high << uint64(32)))


@row_loop
def _energy(sums: Buffer, col: uintp) -> uint32:
    total = HALF
    for step in range(uintp(WINDOW)):
        total = uint32(total + sums[col + step])
    return uint32(total >> DROPPED_BITS)


@row_loop
def _respond(grey: Buffer, corner: int, stride: int, out: Buffer) -> None:
    """Fill row 0 with the reciprocals of l3l3, and the others with the absolute responses."""
    top, middle, bottom = uintp(corner), uintp(corner + stride), uintp(corner + 2 * stride)
    for col in range(uintp(out.shape[1])):
        level_0, edge_0, spot_0 = _filter_at(grey, top + col)
        level_1, edge_1, spot_1 = _filter_at(grey, middle + col)
        level_2, edge_2, spot_2 = _filter_at(grey, bottom + col)
        l3l3, e3l3, s3l3 = _filter(level_0, level_1, level_2)
        l3e3, e3e3, s3e3 = _filter(edge_0, edge_1, edge_2)
        l3s3, e3s3, s3s3 = _filter(spot_0, spot_1, spot_2)
        out[0, col] = int32(np.rint(RATIO_ONE / max(l3l3, float32(1))))
        out[1, col], out[2, col] = int32(abs(l3e3)), int32(abs(l3s3))
        out[3, col], out[4, col], out[5, col] = int32(abs(e3l3)), int32(abs(e3e3)), int32(abs(e3s3))
        out[6, col], out[7, col], out[8, col] = int32(abs(s3l3)), int32(abs(s3e3)), int32(abs(s3s3))


@row_loop
def _filter_at(grey: Buffer, at: uintp) -> tuple[float32, float32, float32]:
    return _filter(grey[at], grey[at + uintp(1)], grey[at + uintp(2)])


@row_loop
def _filter(a: float32, b: float32, c: float32) -> tuple[float32, float32, float32]:
    """Apply l3, e3 and s3."""
    return (b + b) + (a + c), c - a, (b + b) - (a + c)
