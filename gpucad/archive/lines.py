"""The view search's passes over every line of a picture. Importing this loads their kernels."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import types
from numpy import uint8

from cpu_fallback.compiler import Function, kernel, row_loop
from gpucad.arrays import Integers, Pixels

SAMPLES = 128  # looked at, along a line; their count must fit a byte

# Windows and transposes of a picture are read where they lie, all by one compiled form.
_LINES = types.Array(types.uint8, 2, "A", readonly=True)


def _kernel_of(*arguments: object) -> Callable[[Function], Function]:
    def compile_now(function: Function) -> Function:
        compiled: Any = kernel(function)
        compiled.compile(arguments)
        compiled.disable_compile()
        return compiled

    return compile_now


@_kernel_of(_LINES)
def has_blank(lines: Pixels) -> bool:
    """Whether any line has one value throughout."""
    count, length = lines.shape
    for line in range(count):
        at = 1
        while at < length and lines[line, at] == lines[line, 0]:
            at += 1
        if at == length:
            return True
    return False


@row_loop
def _copy(source: Pixels, target: Pixels) -> None:
    for row in range(source.shape[0]):
        for col in range(source.shape[1]):
            target[row, col] = source[row, col]


@_kernel_of(_LINES, types.int64, types.float64)
def step_quantiles(sampled: Pixels, gap: int, share: float) -> Integers:
    """Return a quantile of the absolute steps from each line to the one ``gap`` further on.

    A line has at most `SAMPLES` values.
    """
    count, length = sampled.shape
    # Lines are padded with zeros, whose steps take the lowest ranks.
    padded, rank = np.zeros((count, SAMPLES), uint8), int(share * length) + SAMPLES - length
    if sampled.strides[0] > sampled.strides[1]:
        _copy(sampled, padded)
    else:
        _copy(sampled.T, padded.T)
    quantiles, steps = np.empty(count - gap, np.int64), np.empty(SAMPLES, uint8)
    for line in range(count - gap):
        one, other = padded[line], padded[line + gap]
        for at in range(SAMPLES):
            steps[at] = max(one[at], other[at]) - min(one[at], other[at])
        # Bisecting for the level counts whole vectors of steps at once, where sorting cannot.
        level = 0
        for bit in range(7, -1, -1):
            trial, below = uint8(level + (1 << bit)), uint8(0)
            for at in range(SAMPLES):
                below = uint8(below + (steps[at] < trial))
            level += (below <= rank) << bit
        quantiles[line] = level
    return quantiles


@_kernel_of(types.int64[::1], types.int64)
def sharp_steps(steps: Integers, least: int) -> Integers:
    """Return where steps are ``least`` or more, and half as large again as those two lines away."""
    places, found = np.empty(len(steps), np.int64), 0
    for at in range(len(steps)):
        before = steps[at - 2] if at >= 2 else 0
        after = steps[at + 2] if at + 2 < len(steps) else 0
        if steps[at] >= least and 2 * steps[at] >= 3 * max(before, after):
            places[found] = at
            found += 1
    return places[:found]


@row_loop
def _between_ranks(counts: Integers, rank: float) -> float:
    """Interpolate at a rank, from 0, among values of which ``counts`` is the histogram."""
    value, seen = 0, counts[0]
    while seen <= int(rank):
        value += 1
        seen += counts[value]
    low = value
    while seen - 1 < rank:
        value += 1
        seen += counts[value]
    return low + (value - low) * (rank - int(rank))


@_kernel_of(_LINES)
def unevenness(lines: Pixels) -> float:
    """How far most values lie from their median. Text on a panel is too sparse to count."""
    counts = np.zeros(256, np.int64)
    for line in range(lines.shape[0]):
        for at in range(lines.shape[1]):
            counts[lines[line, at]] += 1
    # The median may lie half-way between two levels, so distances are in half levels.
    median = int(2 * _between_ranks(counts, 0.5 * (lines.size - 1)))
    distances = np.zeros(512, np.int64)
    for level in range(256):
        distances[abs(2 * level - median)] += counts[level]
    return _between_ranks(distances, 0.75 * (lines.size - 1)) / 2
