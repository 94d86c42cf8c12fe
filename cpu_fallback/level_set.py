"""The Osher-Sethian level set, on grids shaped (grids, slices, rows, cols).

Every expression here has a twin in the CUDA source, with the same order of operations.
"""

import numpy as np
from numpy.typing import NDArray

from cpu_fallback.compiler import inlined, kernel

# φ is rounded to 2⁻¹⁶ after every step, so that no product can go subnormal.
FRACTIONS = np.float32(65536)
# Where |∇φ|² is below this, κ |∇φ| gives way to the Laplacian. Otherwise an extremum of φ, where
# the curvature is undefined, would never move.
FLAT = np.float32(2.0**-20)
ZERO, QUARTER, HALF = np.float32(0), np.float32(0.25), np.float32(0.5)


def evolve(
    phi: NDArray[np.float32],
    speed: NDArray[np.float32],
    band: NDArray[np.bool_],
    scales: NDArray[np.float32],
    curvature: float,
    time_step: float,
    steps: int,
    patience: int,
) -> NDArray[np.float32]:
    """Solve φt + (speed − curvature × κ) |∇φ| = 0, with φ negative inside.

    ``scales`` is (grids, 3): the reciprocal of each grid's cell size along z, y and x. A grid of
    one slice is solved in 2D. Cells on the border or outside ``band`` keep their values. Each grid
    stops after ``steps`` steps, or once no cell has changed sign for ``patience`` steps.
    """
    advance = _advance_2d if phi.shape[1] == 1 else _advance_3d
    rates = np.float32(curvature), np.float32(time_step)
    evolved, rows = np.empty_like(phi), np.asarray(band.any(axis=3))
    for index, start in enumerate(phi):
        now, after = start.copy(), start.copy()
        last_move = 0
        for step in range(1, steps + 1):
            if advance(now, speed[index], band[index], rows[index], scales[index], *rates, after):
                last_move = step
            now, after = after, now
            if step - last_move >= patience:
                break
        evolved[index] = now
    return evolved


@inlined
def _along(
    before: np.float32, centre: np.float32, after: np.float32, scale: np.float32, speed: np.float32
) -> tuple[np.float32, np.float32, np.float32]:
    """Along one axis: the first and second central derivative, and Godunov's upwind slope."""
    back, forth = (centre - before) * scale, (after - centre) * scale
    upwind = max(back, -forth) if speed > 0 else max(-back, forth)
    return (back + forth) * HALF, (forth - back) * scale, max(upwind, ZERO)


@inlined
def _mixed(
    low: NDArray[np.float32], high: NDArray[np.float32], x: int, scale: np.float32
) -> np.float32:
    """The mixed derivative along x and across two rows, at column x + 1."""
    return ((high[x + 2] - high[x]) - (low[x + 2] - low[x])) * scale


@inlined
def _bend(
    a: np.float32, b: np.float32, aa: np.float32, bb: np.float32, ab: np.float32
) -> np.float32:
    """One plane's share of κ |∇φ|³."""
    return (aa * (b * b) + bb * (a * a)) - (a * b) * (ab + ab)


@kernel
def _advance_2d(
    phi: NDArray[np.float32],
    speed: NDArray[np.float32],
    band: NDArray[np.bool_],
    rows_in_band: NDArray[np.bool_],
    scales: NDArray[np.float32],
    curvature: np.float32,
    time_step: np.float32,
    after: NDArray[np.float32],
) -> bool:
    """Take one step, and say whether any cell changed sign."""
    sy, sx = scales[1], scales[2]
    sxy = sx * sy * QUARTER
    crossings = np.int32(0)
    for y in range(1, phi.shape[1] - 1):
        if not rows_in_band[0, y]:
            continue
        up, row, down = phi[0, y - 1], phi[0, y], phi[0, y + 1]
        speeds, is_free, out = speed[0, y], band[0, y], after[0, y]
        for x in range(len(row) - 2):
            centre, f = row[x + 1], speeds[x + 1]
            dx, dxx, ux = _along(row[x], centre, row[x + 2], sx, f)
            dy, dyy, uy = _along(up[x + 1], centre, down[x + 1], sy, f)
            bend = _bend(dx, dy, dxx, dyy, _mixed(up, down, x, sxy))
            smoothing = (bend + FLAT * (dxx + dyy)) / (dx * dx + dy * dy + FLAT)
            change = curvature * smoothing - f * np.sqrt(ux * ux + uy * uy)
            value = np.rint((centre + time_step * change) * FRACTIONS) / FRACTIONS
            value = value if is_free[x + 1] else centre
            out[x + 1] = value
            crossings = np.int32(crossings + ((value < 0) != (centre < 0)))
    return bool(crossings > 0)


@kernel
def _advance_3d(
    phi: NDArray[np.float32],
    speed: NDArray[np.float32],
    band: NDArray[np.bool_],
    rows_in_band: NDArray[np.bool_],
    scales: NDArray[np.float32],
    curvature: np.float32,
    time_step: np.float32,
    after: NDArray[np.float32],
) -> bool:
    """Take one step, and say whether any cell changed sign."""
    sz, sy, sx = scales[0], scales[1], scales[2]
    sxy, sxz, syz = sx * sy * QUARTER, sx * sz * QUARTER, sy * sz * QUARTER
    crossings = np.int32(0)
    for z in range(1, phi.shape[0] - 1):
        for y in range(1, phi.shape[1] - 1):
            if not rows_in_band[z, y]:
                continue
            near_up, near, near_down = phi[z - 1, y - 1], phi[z - 1, y], phi[z - 1, y + 1]
            up, row, down = phi[z, y - 1], phi[z, y], phi[z, y + 1]
            far_up, far, far_down = phi[z + 1, y - 1], phi[z + 1, y], phi[z + 1, y + 1]
            speeds, is_free, out = speed[z, y], band[z, y], after[z, y]
            for x in range(len(row) - 2):
                centre, f = row[x + 1], speeds[x + 1]
                dx, dxx, ux = _along(row[x], centre, row[x + 2], sx, f)
                dy, dyy, uy = _along(up[x + 1], centre, down[x + 1], sy, f)
                dz, dzz, uz = _along(near[x + 1], centre, far[x + 1], sz, f)
                twist = (far_down[x + 1] - far_up[x + 1]) - (near_down[x + 1] - near_up[x + 1])
                bend = _bend(dx, dy, dxx, dyy, _mixed(up, down, x, sxy))
                bend += _bend(dx, dz, dxx, dzz, _mixed(near, far, x, sxz))
                bend += _bend(dy, dz, dyy, dzz, twist * syz)
                bend += FLAT * (dxx + dyy + dzz)
                smoothing = bend / (dx * dx + dy * dy + dz * dz + FLAT)
                change = curvature * smoothing - f * np.sqrt(ux * ux + uy * uy + uz * uz)
                value = np.rint((centre + time_step * change) * FRACTIONS) / FRACTIONS
                value = value if is_free[x + 1] else centre
                out[x + 1] = value
                crossings = np.int32(crossings + ((value < 0) != (centre < 0)))
    return bool(crossings > 0)
