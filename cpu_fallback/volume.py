"""The sums behind the 3D features: Laws energy, and what a solid's shape is worked out from.

A Laws ratio is ``|response| × round(2³⁰ / l3l3l3)``, rounded to 20 fractional bits. No response
exceeds l3l3l3, so a window's 343 ratios sum to under 2²⁹, and their squares can be added up.

A band of a slice is one flat run of voxels. What wraps round at its sides is never counted.
"""

import numpy as np
from numpy import uint32, uintp

from cpu_fallback.compiler import Buffer, kernel, row_loop
from cpu_fallback.lanes import LANES, choose, load, rounded_quotient, spread, store, total, widen
from cpu_fallback.laws import apply_vectors

MASKS = 27
WINDOW = 7
REACH = 4
RECIPROCAL_ONE = 1 << 30
DROPPED_BITS = 10
BAND_ROWS = 64
SLACK = 2 * LANES  # whole vectors may be read and written past a run's end


def laws_volume_sums(grids: Buffer, counted: Buffer) -> Buffer:
    sums = np.zeros((len(grids), MASKS, 2), np.int64)
    rows = grids.shape[2]
    for grid, inside, own in zip(grids, counted, sums, strict=True):
        for top in range(0, rows - 2 * REACH, BAND_ROWS):
            bottom = min(top + BAND_ROWS + 2 * REACH, rows)
            occupied = np.flatnonzero(inside[:, top + REACH : bottom - REACH].any(axis=(1, 2)))
            if len(occupied):
                band = slice(occupied[0] - REACH, occupied[-1] + REACH + 1), slice(top, bottom)
                _add_band(np.ascontiguousarray(grid[band]), np.ascontiguousarray(inside[band]), own)
    return sums[:, 1:]


@kernel
def _add_band(grey: Buffer, counted: Buffer, sums: Buffer) -> None:
    slices, rows, cols = grey.shape
    run = rows * cols
    size = (run + SLACK) // LANES * LANES + LANES
    voxels, inside = grey.reshape(slices, run), counted.reshape(slices, run)
    through, down = np.zeros((3, size), uint32), np.zeros((9, size), uint32)
    reciprocals, tall, weights = np.zeros((3, size), uint32)
    # Each mask's ratios in the last seven slices, and their sum.
    ratios, deep = np.zeros((WINDOW, MASKS, size), uint32), np.zeros((MASKS, size), uint32)
    vectors = np.empty(size // LANES, np.intp)
    # Responses are stored at their mask's top left corner, and energies at their window's.
    last = run - 2 * cols - 2
    for z in range(slices - 2):
        _filter_through(voxels[z], voxels[z + 1], voxels[z + 2], through)
        for first in range(3):
            _filter_down(through[first], cols, last + 2, down[3 * first : 3 * first + 3])
        _invert_levels(down[0], last, reciprocals)
        for pair in range(9):
            own = slice(3 * pair, 3 * pair + 3)
            _slide_through(down[pair], reciprocals, last, ratios[z % WINDOW, own], deep[own])
        if z >= WINDOW - 1:
            centres = inside[z + 2 - REACH, REACH * cols + REACH : run - REACH * cols - REACH]
            count = _list_vectors(centres, weights, vectors)
            for mask in range(1, MASKS if count else 0):
                _add_squares(deep[mask], cols, weights, vectors[:count], tall, sums[mask])


@row_loop
def _filter_through(before: Buffer, middle: Buffer, after: Buffer, out: Buffer) -> None:
    level, edge, spot = out[0], out[1], out[2]
    for at in range(len(middle)):
        a, b, c = np.int32(before[at]), np.int32(middle[at]), np.int32(after[at])
        level[at], edge[at], spot[at] = 2 * b + (a + c), c - a, 2 * b - (a + c)


@row_loop
def _filter_down(values: Buffer, cols: int, end: int, out: Buffer) -> None:
    for at in range(0, end, LANES):
        filtered = apply_vectors(
            load(values, at), load(values, at + cols), load(values, at + 2 * cols)
        )
        for second in range(3):
            store(out[second], at, filtered[second])


@row_loop
def _invert_levels(levels: Buffer, end: int, reciprocals: Buffer) -> None:
    for at in range(0, end, LANES):
        level = apply_vectors(load(levels, at), load(levels, at + 1), load(levels, at + 2))[0]
        divisor = choose(level, level, spread(1))
        store(reciprocals, at, rounded_quotient(spread(RECIPROCAL_ONE), divisor))


@row_loop
def _slide_through(
    values: Buffer, reciprocals: Buffer, end: int, oldest: Buffer, deep: Buffer
) -> None:
    """Put three masks' new ratios in the place of those from seven slices before."""
    for at in range(0, end, LANES):
        responses = apply_vectors(load(values, at), load(values, at + 1), load(values, at + 2))
        reciprocal = load(reciprocals, at)
        for third in range(3):
            ratio = abs(responses[third]) * reciprocal + (1 << DROPPED_BITS - 1) >> DROPPED_BITS
            store(deep[third], at, load(deep[third], at) + ratio - load(oldest[third], at))
            store(oldest[third], at, ratio)


@row_loop
def _list_vectors(counted: Buffer, weights: Buffer, vectors: Buffer) -> int:
    """Set all the bits of each counted voxel's weight, and list the vectors that hold any."""
    for at in range(len(counted)):
        weights[at] = 0xFFFFFFFF if counted[at] else 0
    count = 0
    for at in range(0, len(counted), LANES):
        vectors[count] = at
        count += total(load(weights, at)) != 0
    return count


@row_loop
def _add_squares(
    deep: Buffer, cols: int, weights: Buffer, vectors: Buffer, tall: Buffer, sums: Buffer
) -> None:
    done = 0
    for first in vectors:
        for at in range(max(first, done), first + 2 * LANES, LANES):
            column = load(deep, at)
            for row in range(1, WINDOW):
                column += load(deep, at + row * cols)
            store(tall, at, column)
        done = first + 2 * LANES
    high, low = widen(spread(0))
    for at in vectors:
        energy = load(tall, at)
        for col in range(1, WINDOW):
            energy += load(tall, at + col)
        even, odd = widen(energy & load(weights, at))
        squares = even * even + odd * odd
        high, low = high + (squares >> 32), low + (squares & 0xFFFFFFFF)
    sums[0] += total(high)
    sums[1] += total(low)


@kernel
def solid_sums(regions: Buffer) -> tuple[Buffer, Buffer]:
    count, slices, rows, cols = regions.shape
    cubes, lines = np.zeros((count, 256), np.int64), np.zeros((count, slices, rows, 5), np.int32)
    corners = np.zeros(cols, np.uint8)
    for grid in range(count):
        region = regions[grid]
        for z in range(slices - 1):
            for y in range(rows - 1):
                _sum_line(region[z, y], lines[grid, z, y])
                for x in range(uintp(cols)):
                    upper = region[z, y, x] + 2 * region[z, y + 1, x]
                    corners[x] = upper + 4 * region[z + 1, y, x] + 8 * region[z + 1, y + 1, x]
                _count_cubes(corners, cubes[grid])
    return cubes, lines


@row_loop
def _sum_line(line: Buffer, out: Buffer) -> None:
    first, last, count, places, squares = len(line), 0, 0, 0, 0
    for x in range(len(line)):
        at = x * line[x]
        first, last = min(first, x if line[x] else len(line)), max(last, at)
        count, places, squares = count + line[x], places + at, squares + at * x
    if count:
        out[0], out[1], out[2], out[3], out[4] = count, places, squares, first, last


@row_loop
def _count_cubes(corners: Buffer, cubes: Buffer) -> None:
    full = 0
    for x in range(len(corners) - 1):
        cube = corners[x] | corners[x + 1] << 4
        if cube == 255:
            full += 1
        elif cube:
            cubes[cube] += 1
    cubes[255] += full
