"""Local binary patterns, a row of cells at a time.

Each pass along a row compares four points of the circle, a quarter turn apart.
"""

import numpy as np

from cpu_fallback.compiler import Buffer, kernel, row_loop
from cpu_fallback.lanes import (
    CELL,
    Lanes,
    choose,
    count_bits,
    dot_halves,
    greater,
    load,
    spread,
    store,
)

WEIGHT_BITS = 15


@kernel
def paired(grey: Buffer) -> Buffer:
    """Put each pixel and its right-hand neighbour in the two halves of a lane."""
    pairs = np.empty(len(grey), CELL)
    for at in range(len(grey) - 1):
        store(pairs, at, load(grey, at) | load(grey, at + 1) << 16)
    return pairs


@row_loop
def row_codes(
    grey: Buffer, pairs: Buffer, first: int, stride: int, ring: Buffer, codes: Buffer
) -> None:
    """Fill ``codes`` for the cells from ``first`` on."""
    for col in range(len(codes)):
        store(codes, col, spread(0))
    for point in range(len(ring)):
        if ring[point, 2] == 1 << WEIGHT_BITS:
            _mark_darker_pixels(grey, first, stride, ring, point, codes)
        else:
            _mark_darker_points(grey, pairs, first, stride, ring, point, codes)

    points = 4 * len(ring)
    for col in range(len(codes)):
        darker = load(codes, col)
        # A circle has at most two transitions if at most one set bit follows a clear one.
        rises = darker & ~(darker << 1 | darker >> points - 1)
        brighter = spread(points) - count_bits(darker)
        store(codes, col, choose(rises & rises - 1, spread(points + 1), brighter))


@row_loop
def _mark_darker_pixels(
    grey: Buffer, first: int, stride: int, ring: Buffer, point: int, bits: Buffer
) -> None:
    """Set the bits of four points that fall on whole pixels."""
    up, right = ring[point, 0], ring[point, 1]
    a, b = right - up * stride, -up - right * stride
    bit_a, bit_b, bit_c, bit_d = _turned_bits(point, len(ring))
    for col in range(len(bits)):
        at = first + col
        centre = load(grey, at)
        darker = greater(centre, load(grey, at + a)) & bit_a
        darker |= greater(centre, load(grey, at + b)) & bit_b
        darker |= greater(centre, load(grey, at - a)) & bit_c
        darker |= greater(centre, load(grey, at - b)) & bit_d
        store(bits, col, load(bits, col) | darker)


@row_loop
def _mark_darker_points(
    grey: Buffer, pairs: Buffer, first: int, stride: int, ring: Buffer, point: int, bits: Buffer
) -> None:
    """Set the bits of four points that lie between pixels: two pairs and two weights for each."""
    up, right = ring[point, 0], ring[point, 1]
    near, beside, above, far = ring[point, 2], ring[point, 3], ring[point, 4], ring[point, 5]
    a, a_inner, a_outer = right - up * stride, _halves(near, beside), _halves(above, far)
    b, b_inner, b_outer = -up - 1 - right * stride, _halves(above, near), _halves(far, beside)
    c, c_inner, c_outer = -right - 1 + up * stride, _halves(beside, near), _halves(far, above)
    d, d_inner, d_outer = up + right * stride, _halves(near, above), _halves(beside, far)
    bit_a, bit_b, bit_c, bit_d = _turned_bits(point, len(ring))
    for col in range(len(bits)):
        at = first + col
        centre = load(grey, at) << WEIGHT_BITS
        darker = greater(centre, _between(pairs, at + a, -stride, a_inner, a_outer)) & bit_a
        darker |= greater(centre, _between(pairs, at + b, -stride, b_inner, b_outer)) & bit_b
        darker |= greater(centre, _between(pairs, at + c, stride, c_inner, c_outer)) & bit_c
        darker |= greater(centre, _between(pairs, at + d, stride, d_inner, d_outer)) & bit_d
        store(bits, col, load(bits, col) | darker)


@row_loop
def _between(pairs: Buffer, at: int, outward: int, inner: Lanes, outer: Lanes) -> Lanes:
    return dot_halves(load(pairs, at), inner) + dot_halves(load(pairs, at + outward), outer)


@row_loop
def _halves(left: int, right: int) -> Lanes:
    return spread(left | right << 16)


@row_loop
def _turned_bits(point: int, quarter: int) -> tuple[Lanes, Lanes, Lanes, Lanes]:
    bit = spread(1 << point)
    return bit, bit << quarter, bit << 2 * quarter, bit << 3 * quarter
