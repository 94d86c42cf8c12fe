"""Anisotropic diffusion and the stick filter, on grids shaped (grids, slices, rows, cols)."""

import numpy as np
from numpy.typing import NDArray

from cpu_fallback.compiler import kernel

# Grey levels are rounded to 1/256 after every step, so that no product can go subnormal.
FRACTIONS = np.float32(256)


def diffuse(
    grids: NDArray[np.uint8], scales: NDArray[np.float32], edge: float, rate: float, steps: int
) -> NDArray[np.uint8]:
    """Run Perona-Malik diffusion with conductance 1 / (1 + (gradient / edge)²).

    ``scales`` is (grids, 3): the reciprocal of each grid's cell size along z, y and x. Nothing
    flows through a grid's border.
    """
    diffused = np.empty_like(grids)
    for grid, scale, out in zip(grids, scales, diffused, strict=True):
        grey = grid.astype(np.float32)
        _diffuse(grey, scale * scale, np.float32(edge * edge), np.float32(rate), steps)
        out[...] = np.rint(grey, out=grey)
    return diffused


def sticks(grids: NDArray[np.uint8], offsets: NDArray[np.int32]) -> NDArray[np.uint8]:
    """Replace each pixel by the rounded mean of the brightest stick through it, slice by slice.

    ``offsets`` is (sticks, length, 2): rows and columns from the centre. Edge pixels repeat.
    """
    filtered = np.empty_like(grids)
    planes = (-1, *grids.shape[2:])
    _sticks(grids.reshape(planes), offsets, int(np.abs(offsets).max()), filtered.reshape(planes))
    return filtered


@kernel
def _flow(
    grey: NDArray[np.float32],
    stride: int,
    run: int,
    weight: np.float32,
    edge_squared: np.float32,
    flux: NDArray[np.float32],
    gain: NDArray[np.float32],
) -> None:
    """Add each cell's net inflow along one axis, whose lines are ``run`` cells of ``grey`` long."""
    ahead, outward = grey[stride:], flux[stride:]
    for i in range(len(ahead)):
        rise = ahead[i] - grey[i]
        pull = weight * rise
        outward[i] = pull * edge_squared / (edge_squared + pull * rise)
    for start in range(0, len(grey) + 1, run):
        for i in range(stride):
            flux[start + i] = 0
    for i in range(len(gain)):
        gain[i] += outward[i] - flux[i]


@kernel
def _diffuse(
    grid: NDArray[np.float32],
    weights: NDArray[np.float32],
    edge_squared: np.float32,
    rate: np.float32,
    steps: int,
) -> None:
    slices, rows, cols = grid.shape
    grey = grid.ravel()
    flux = np.empty(grid.size + rows * cols, np.float32)
    gain = np.zeros(grid.size, np.float32)
    for _ in range(steps):
        _flow(grey, 1, cols, weights[2], edge_squared, flux, gain)
        _flow(grey, cols, rows * cols, weights[1], edge_squared, flux, gain)
        if slices > 1:
            _flow(grey, rows * cols, grid.size, weights[0], edge_squared, flux, gain)
        for i in range(len(grey)):
            grey[i] = np.rint((grey[i] + rate * gain[i]) * FRACTIONS) / FRACTIONS
            gain[i] = 0


@kernel
def _sticks(
    planes: NDArray[np.uint8], offsets: NDArray[np.int32], reach: int, filtered: NDArray[np.uint8]
) -> None:
    count, rows, cols = planes.shape
    length = offsets.shape[1]
    pitch = cols + 2 * reach
    padded = np.empty((rows + 2 * reach) * pitch, np.uint8)
    # Sums run over whole padded rows, so that each addition is one long vector loop.
    total = np.empty((rows - 1) * pitch + cols, np.uint16)
    best = np.empty_like(total)
    for plane in range(count):
        for y in range(rows + 2 * reach):
            source = planes[plane, min(max(y - reach, 0), rows - 1)]
            for x in range(pitch):
                padded[y * pitch + x] = source[min(max(x - reach, 0), cols - 1)]
        best[:] = 0
        for stick in offsets:
            total[:] = 0
            for point in stick:
                shifted = padded[(reach + point[0]) * pitch + reach + point[1] :]
                for i in range(len(total)):
                    total[i] += shifted[i]
            for i in range(len(total)):
                best[i] = max(best[i], total[i])
        for y in range(rows):
            sums = best[y * pitch :]
            for x in range(cols):
                filtered[plane, y, x] = np.float32(sums[x] + length // 2) / np.float32(length)
