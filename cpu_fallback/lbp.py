"""Local binary patterns, four cells at a time: one in each byte of a lane.

A point is at least as bright as the centre exactly when its value, rounded down, is. So once a
point is interpolated, all that follows fits in bytes.
"""

from typing import NamedTuple

import numpy as np

from cpu_fallback.compiler import Buffer, kernel, row_loop
from cpu_fallback.lanes import (
    CELL,
    Lanes,
    as_bytes,
    at_least,
    choose,
    dot_halves,
    high_halves,
    load,
    spread,
    store,
)

WEIGHT_ONE = 1 << 15


class Neighbours(NamedTuple):
    """Each cell's pixels together with those on their right.

    Attributes
    ----------
    fours
        Four pixels a lane.
    pairs
        Two pixels a lane, doubled, so that weighting them leaves the whole part in the third byte.
    """

    fours: Buffer
    pairs: Buffer


@kernel
def neighbours(grey: Buffer) -> Neighbours:
    fours, pairs = np.empty(len(grey), CELL), np.empty(len(grey), CELL)
    four = pair = spread(0)
    for at in range(len(grey) - 1, -1, -1):
        pixel = load(grey, at)
        four, pair = four << 8 | pixel, pair << 16 | pixel + pixel
        store(fours, at, four)
        store(pairs, at, pair)
    return Neighbours(fours, pairs)


@kernel
def taps(ring: Buffer, stride: int) -> Buffer:
    """Return, by point: its offset in cells, two pairs of weights, and whether it is a pixel."""
    table = np.empty((len(ring), 4), np.int32)
    for point in range(len(ring)):
        table[point, 0] = ring[point, 0] * stride + ring[point, 1]
        table[point, 1] = ring[point, 2] | ring[point, 3] << 16
        table[point, 2] = ring[point, 4] | ring[point, 5] << 16
        table[point, 3] = ring[point, 2] == WEIGHT_ONE
    return table


@row_loop
def row_codes(grey: Neighbours, first: int, stride: int, circle: Buffer, codes: Buffer) -> None:
    """Fill each of ``codes`` with the codes of the next four cells from ``first`` on."""
    zero = as_bytes(spread(0))
    for quad in range(len(codes)):
        at = first + 4 * quad
        centre = as_bytes(load(grey.fours, at))
        # A set bit is a byte of all ones, which is −1.
        previous = at_least(_point(grey, at, stride, circle, 0), centre)
        ones, changes = zero - previous, zero
        for point in range(1, len(circle)):
            bit = at_least(_point(grey, at, stride, circle, point), centre)
            ones, changes, previous = ones - bit, changes - (bit ^ previous), bit
        # Changes round a circle are even in number, so the last one need not be counted.
        store(codes, quad, choose(at_least(changes, zero + 3), zero + len(circle) + 1, ones))


@row_loop
def code_of(codes: Buffer, col: int) -> Lanes:
    """Pick one cell's codes out of a row's."""
    return load(codes, col >> 2) >> 8 * (col & 3) & 0xFF


@row_loop
def _point(grey: Neighbours, centre: int, stride: int, circle: Buffer, point: int) -> Lanes:
    at = centre + circle[point, 0]
    if circle[point, 3]:
        return as_bytes(load(grey.fours, at))
    weights = spread(circle[point, 1]), spread(circle[point, 2])
    a, b = _weigh(grey.pairs, at, stride, weights), _weigh(grey.pairs, at + 1, stride, weights)
    c, d = _weigh(grey.pairs, at + 2, stride, weights), _weigh(grey.pairs, at + 3, stride, weights)
    return as_bytes(high_halves(a, c) | high_halves(b, d) << 8)


@row_loop
def _weigh(pairs: Buffer, at: int, stride: int, weights: tuple[Lanes, Lanes]) -> Lanes:
    upper, lower = load(pairs, at), load(pairs, at + stride)
    return dot_halves(upper, weights[0]) + dot_halves(lower, weights[1])
