"""The published steps, on stacks of grids shaped (grids, slices, rows, cols).

Arrays stay on the backend's device. Sums are taken in integers and every other operation is a
single rounded one, so that both backends give the same bits.
"""

from __future__ import annotations

from functools import cache
from math import sqrt
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpucad.arrays import Array
from gpucad.segmentation.parameters import Parameters
from gpucad.segmentation.windows import Grid

if TYPE_CHECKING:
    from gpucad.backend import Backend

# A standardised grid has this mean and standard deviation.
MIDDLE, SPREAD = 128, 36
# A lesion is bright if its core exceeds the rest by this many standard deviations.
BRIGHT = 0.6


class Views(NamedTuple):
    """A batch of windows after each of the steps that precede the level set."""

    grey: Array
    sticks: Array
    blend: Array


def view(
    grids: Array, grid: Grid, scales: NDArray[np.float32], parameters: Parameters, backend: Backend
) -> Views:
    """Standardise, diffuse, filter with sticks, then threshold and blend."""
    grey = standardise(grids, grid, backend)
    joined = sticks(diffuse(grey, scales, parameters, backend), parameters, backend)
    return Views(grey, joined, blend(joined, grid, parameters, backend))


def standardise(grids: Array, grid: Grid, backend: Backend) -> Array:
    """Remove gain and contrast, and invert a grid whose lesion is clearly bright."""
    xp = backend.xp
    flat = grids.reshape(len(grids), -1)
    core = grids[grid.core]
    mean = flat.sum(axis=1, dtype=np.int64) / flat.shape[1]
    power = xp.square(flat, dtype=np.uint16).sum(axis=1, dtype=np.int64) / flat.shape[1]
    deviation = xp.sqrt(xp.maximum(power - mean * mean, 1e-6))
    core_mean = core.sum(axis=(1, 2, 3), dtype=np.int64) / core[0].size
    gain = xp.where(core_mean - mean > BRIGHT * deviation, -SPREAD, SPREAD) / deviation
    grey = (grids - _per_grid(mean)) * _per_grid(gain) + np.float32(MIDDLE)
    return xp.rint(grey).clip(0, 255).astype(np.uint8)


def diffuse(
    grids: Array, scales: NDArray[np.float32], parameters: Parameters, backend: Backend
) -> Array:
    """Smooth speckle but not edges, by Perona-Malik diffusion.

    ``scales`` is (grids, 3): the reciprocal of the cell size along z, y and x, at most 1.
    """
    # The explicit scheme is stable up to a rate of 1 / (2 × dimensions).
    rate = 0.4 / _dimensions(grids)
    return backend.diffuse(grids, scales, parameters.edge, rate, parameters.diffusion_steps)


def sticks(grids: Array, parameters: Parameters, backend: Backend) -> Array:
    """Join broken edges: each cell becomes the mean of the brightest line segment through it."""
    return backend.sticks(grids, stick_offsets(parameters.stick_length))


@cache
def stick_offsets(length: int) -> NDArray[np.int32]:
    """Return each digital segment across a square, through its centre: (sticks, length, 2)."""
    reach = length // 2
    side = range(-reach, max(reach, 1))
    ends = np.array([(reach, k) for k in side] + [(-k, reach) for k in side])
    along = np.linspace(-1, 1, length)
    return np.rint(ends[:, None] * along[:, None]).astype(np.int32)


def histograms(grids: Array, backend: Backend) -> Array:
    """Count each grid's grey levels: (grids, 256)."""
    xp = backend.xp
    bins = grids + 256 * xp.arange(len(grids))[:, None, None, None]
    return xp.bincount(bins.ravel(), minlength=256 * len(grids)).reshape(-1, 256)


def otsu(histogram: Array, backend: Backend) -> tuple[Array, Array]:
    """Split each histogram by Otsu's method; return the dark and the bright classes' means."""
    xp = backend.xp
    rows = xp.arange(len(histogram))
    dark, dark_sum = histogram.cumsum(axis=1), (histogram * xp.arange(256)).cumsum(axis=1)
    bright, bright_sum = dark[:, -1:] - dark, dark_sum[:, -1:] - dark_sum
    low, high = dark_sum / xp.maximum(dark, 1), bright_sum / xp.maximum(bright, 1)
    best = ((high - low) * (high - low) * (dark * bright)).argmax(axis=1)
    return low[rows, best], high[rows, best]


def blend(grids: Array, grid: Grid, parameters: Parameters, backend: Backend) -> Array:
    """Threshold the stick images and blend the result with them: 1 is lesion, −1 is tissue."""
    xp = backend.xp
    # Otsu's method splits the speckle when one class is rare, as a lesion is in a loose box.
    # Counting the core for half as much as the whole box evens the classes out.
    box, core = grids[grid.box], grids[grid.core]
    weight = box[0].size // (2 * core[0].size)
    low, high = otsu(histograms(box, backend) + weight * histograms(core, backend), backend)
    # Otsu's threshold lies midway between the two means.
    darkness = (_per_grid((low + high) / 2) - grids) / _per_grid(xp.maximum(high - low, 1) / 2)
    share = np.float32(parameters.threshold_share)
    return share * xp.sign(darkness) + (1 - share) * darkness.clip(-1, 1)


def level_set(
    phi: Array, speed: Array, scales: NDArray[np.float32], parameters: Parameters, backend: Backend
) -> Array:
    """Move the front φ = 0 outwards at ``speed``, within ±1, less the weighted curvature."""
    curvature, steps = parameters.curvature, parameters.level_set_steps
    step = time_step(curvature, _dimensions(phi))
    return backend.evolve(phi, speed, scales, curvature, step, steps, parameters.patience)


def time_step(curvature: float, dimensions: int) -> float:
    """Return a stable step: the Courant limit for a speed of 1 and that of diffusion, combined."""
    return 0.9 / (sqrt(dimensions) + 2 * dimensions * curvature)


def _dimensions(grids: Array) -> int:
    return 2 if grids.shape[1] == 1 else 3


def _per_grid(values: Array) -> Array:
    return values.astype(np.float32)[:, None, None, None]
