"""Local binary patterns, a row at a time.

Each pass along a row compares four points, a quarter turn apart, which share their weights. Indices
are unsigned because Numba's test for negative ones would stop the loops from vectorising.
"""

from typing import Any

import numpy as np
from numba.extending import intrinsic
from numpy import float32, uint32, uintp

from cpu_fallback.compiler import Buffer, exact_row_loop, kernel, row_loop

ONE = float32(1 << 16)


def lbp_codes(padded: Buffer, ring: Buffer, reach: int) -> Buffer:
    """Return the codes of a stack's pixels that lie ``reach`` or more from its edges."""
    slices, rows, cols = padded.shape
    codes = np.empty((slices, rows - 2 * reach, cols - 2 * reach), np.uint8)
    for plane, out in zip(padded, codes, strict=True):
        _plane_codes(plane.astype(float32).ravel(), ring, reach, out)
    return codes


@kernel
def _plane_codes(grey: Buffer, ring: Buffer, reach: int, codes: Buffer) -> None:
    rows, width = codes.shape
    stride = width + 2 * reach
    row_of_codes = np.empty(width, uint32)
    for row in range(rows):
        row_codes(grey, (row + reach) * stride + reach, stride, ring, row_of_codes)
        for col in range(width):
            codes[row, col] = row_of_codes[col]


@row_loop
def row_codes(grey: Buffer, first: int, stride: int, ring: Buffer, codes: Buffer) -> None:
    """Fill ``codes`` for the pixels from ``grey[first]`` on, in a flat float32 image."""
    quarter = len(ring)
    whole_radius = ring[0, 2] == ONE
    if whole_radius:
        _compare_axes(grey, first, stride, ring, codes)
    else:
        for col in range(len(codes)):
            codes[col] = 0
    for point in range(int(whole_radius), quarter):
        _compare_between(grey, first, stride, ring, point, codes)

    points = uint32(4 * quarter)
    for col in range(len(codes)):
        bits = codes[col]
        # A circle has at most two transitions if it has at most one bit that follows a clear one.
        previous = uint32(uint32(bits << uint32(1)) | uint32(bits >> uint32(points - uint32(1))))
        rises = uint32(bits & ~previous)
        uniform = uint32(rises & uint32(rises - uint32(1))) == 0
        codes[col] = _count_bits(bits) if uniform else uint32(points + uint32(1))


@row_loop
def _compare_axes(grey: Buffer, first: int, stride: int, ring: Buffer, bits: Buffer) -> None:
    """Start the patterns with the four points on the axes, which fall on whole pixels."""
    radius = ring[0, 1]
    east, north, west, south = _turned_bits(ring, 0)
    at, across, down = uintp(first), uintp(radius), uintp(radius * stride)
    for col in range(uintp(len(bits))):
        centre = grey[at + col]
        bits[col] = (
            _bit(grey[at + col + across] >= centre, east)
            | _bit(grey[at + col - down] >= centre, north)
            | _bit(grey[at + col - across] >= centre, west)
            | _bit(grey[at + col + down] >= centre, south)
        )


@exact_row_loop
def _compare_between(
    grey: Buffer, first: int, stride: int, ring: Buffer, point: int, bits: Buffer
) -> None:
    up, right = ring[point, 0], ring[point, 1]
    near, beside = float32(ring[point, 2]) / ONE, float32(ring[point, 3]) / ONE
    above, far = float32(ring[point, 4]) / ONE, float32(ring[point, 5]) / ONE
    bit_a, bit_b, bit_c, bit_d = _turned_bits(ring, point)
    a, b = uintp(first - up * stride + right), uintp(first - right * stride - up)
    c, d = uintp(first + up * stride - right), uintp(first + right * stride + up)
    at, row, one = uintp(first), uintp(stride), uintp(1)
    for col in range(uintp(len(bits))):
        i, j, k, m = a + col, b + col, c + col, d + col
        centre = grey[at + col]
        value_a = near * grey[i] + beside * grey[i + one] + above * grey[i - row]
        value_b = near * grey[j] + beside * grey[j - row] + above * grey[j - one]
        value_c = near * grey[k] + beside * grey[k - one] + above * grey[k + row]
        value_d = near * grey[m] + beside * grey[m + row] + above * grey[m + one]
        bits[col] |= (
            _bit(value_a + far * grey[i - row + one] >= centre, bit_a)
            | _bit(value_b + far * grey[j - row - one] >= centre, bit_b)
            | _bit(value_c + far * grey[k + row - one] >= centre, bit_c)
            | _bit(value_d + far * grey[m + row + one] >= centre, bit_d)
        )


@row_loop
def _turned_bits(ring: Buffer, point: int) -> tuple[uint32, uint32, uint32, uint32]:
    bit, quarter = 1 << point, len(ring)
    return (
        uint32(bit),
        uint32(bit << quarter),
        uint32(bit << 2 * quarter),
        uint32(bit << 3 * quarter),
    )


@row_loop
def _bit(is_set: bool, bit: uint32) -> uint32:
    return bit if is_set else uint32(0)


@intrinsic
def _count_bits(_typing_context: Any, bits: Any) -> Any:
    """The processor's population count, which Numba does not expose."""
    return bits(bits), lambda _context, builder, _signature, args: builder.ctpop(args[0])
