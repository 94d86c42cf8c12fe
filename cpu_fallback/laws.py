"""Laws' texture energy, a row of cells at a time, in fixed point.

A ratio is ``|response| × round(2²⁶ / l3l3)``. No response exceeds l3l3, so a window's 49 ratios fit
uint32. Their sum is rounded to 23 fractional bits, which leaves room to add up its squares.

Ratios are kept as running totals down each column, for the last eight rows, so seven rows sum to
the difference of two totals. The totals wrap round, which their difference does not notice.
"""

import numpy as np

from cpu_fallback.compiler import Buffer, kernel, row_loop
from cpu_fallback.lanes import (
    CELL,
    Lanes,
    choose,
    load,
    rounded_quotient,
    spread,
    store,
    total,
    widen,
)
from cpu_fallback.patches import PATCH

MASKS = 8
WINDOW = 7
REACH = 4
RATIO_ONE = 1 << 26
DROPPED_BITS = 3
LINE = PATCH + WINDOW - 1


@kernel
def start_totals(grey: Buffer, stride: int) -> Buffer:
    """Return the totals, by row, mask and column, that the first row's windows build on."""
    totals = np.empty((WINDOW + 1, MASKS * LINE), CELL)
    for at in range(totals.shape[1]):
        store(totals[0], at, spread(0))
    for row in range(1 - WINDOW, 0):
        slide_down(grey, stride, row, totals)
    return totals


@row_loop
def slide_down(grey: Buffer, stride: int, row: int, totals: Buffer) -> None:
    """Add the last ratios that a row's windows need."""
    corner = (row + WINDOW - 1) * stride
    before, after = totals[(row + WINDOW - 1) % (WINDOW + 1)], totals[(row + WINDOW) % (WINDOW + 1)]
    left, middle = _filter_down(grey, corner, stride), _filter_down(grey, corner + 1, stride)
    for col in range(stride - 2):
        right = _filter_down(grey, corner + col + 2, stride)
        l3l3, l3e3, l3s3 = apply_vectors(left[0], middle[0], right[0])
        reciprocal = rounded_quotient(spread(RATIO_ONE), choose(l3l3, l3l3, spread(1)))
        edges, spots = (
            apply_vectors(left[1], middle[1], right[1]),
            apply_vectors(left[2], middle[2], right[2]),
        )
        responses = (l3e3, l3s3, *edges, *spots)
        for mask in range(MASKS):
            at = mask * LINE + col
            store(after, at, load(before, at) + abs(responses[mask]) * reciprocal)
        left, middle = middle, right


@row_loop
def row_energies(totals: Buffer, row: int, mask: int, energies: Buffer) -> None:
    """Fill ``energies`` with one mask's TEM along a row."""
    older, newer, window = _open_window(totals, row, mask)
    for col in range(len(energies)):
        energy, window = _slide_along(older, newer, col, window)
        store(energies, col, energy)


@row_loop
def add_squares(totals: Buffer, row: int, counted: Buffer, sums: Buffer) -> None:
    """Add a row's ΣTEM² to each mask's two sums: of the high and of the low 32 bits."""
    for mask in range(MASKS):
        older, newer, window = _open_window(totals, row, mask)
        evens, odds = widen(spread(0))  # a patch's row fits: 64 × (49 × 2²³)² < 2⁶⁴
        for col in range(len(counted)):
            energy, window = _slide_along(older, newer, col, window)
            even, odd = widen(energy & load(counted, col))
            evens, odds = evens + even * even, odds + odd * odd
        sums[2 * mask] += total((evens >> 32) + (odds >> 32))
        sums[2 * mask + 1] += total((evens & 0xFFFFFFFF) + (odds & 0xFFFFFFFF))


@row_loop
def _open_window(totals: Buffer, row: int, mask: int) -> tuple[Buffer, Buffer, Lanes]:
    """The totals above and below a row's windows, and the sum of the first one's six columns."""
    older = totals[row % (WINDOW + 1), mask * LINE :]
    newer = totals[(row + WINDOW) % (WINDOW + 1), mask * LINE :]
    window = spread(1 << DROPPED_BITS - 1)
    for col in range(WINDOW - 1):
        window += _column(older, newer, col)
    return older, newer, window


@row_loop
def _slide_along(older: Buffer, newer: Buffer, col: int, window: Lanes) -> tuple[Lanes, Lanes]:
    last = _column(older, newer, col + WINDOW - 1)
    return (window + last) >> DROPPED_BITS, window + last - _column(older, newer, col)


@row_loop
def _column(older: Buffer, newer: Buffer, col: int) -> Lanes:
    return load(newer, col) - load(older, col)


@row_loop
def _filter_down(grey: Buffer, at: int, stride: int) -> tuple[Lanes, Lanes, Lanes]:
    return apply_vectors(load(grey, at), load(grey, at + stride), load(grey, at + 2 * stride))


@row_loop
def apply_vectors(a: Lanes, b: Lanes, c: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    """Apply l3, e3 and s3."""
    return (b + b) + (a + c), c - a, (b + b) - (a + c)
