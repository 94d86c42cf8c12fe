"""The published steps, on stacks of grids shaped (grids, slices, rows, cols).

Arrays stay on the backend's device. Sums are taken in integers and every other operation is a
single rounded one, so that both backends give the same bits.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache
from math import sqrt
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from gpucad.arrays import Array
from gpucad.networks import runtime
from gpucad.segmentation.windows import Grid

if TYPE_CHECKING:
    from gpucad.backend import Backend

# A lesion is bright if its core exceeds the rest by this many standard deviations.
BRIGHT = 0.6


@dataclass(frozen=True)
class Parameters:
    """Every choice that the published pipeline leaves open.

    Lengths are in cells of the working grid, and grey levels are those of the standardised grid.
    So none depends on the image's resolution or gain.

    Attributes
    ----------
    edge
        The gradient at which diffusion's conductance is halved.
    stick_length
        Odd. A length of n gives 2n − 2 directions.
    threshold_share
        The thresholded image's share of its blend with the stick image.
    blend_weights, agreement
        The blend's least and greatest weight in the speed, and the Dice between its threshold and
        the network's map at which it has them.
    box_weight
        The weight in the speed of a pull towards the ellipse that a box suggests.
    curvature
        The curvature's weight against a speed of at most 1.
    band
        How far from the first front the level set is solved.
    patience
        The front has converged when it has crossed no cell for this many steps.
    """

    grid: Grid
    diffusion_steps: int = 4
    edge: float = 12.0
    stick_length: int = 3
    threshold_share: float = 0.25
    blend_weights: tuple[float, float] = (0.05, 1.8)
    agreement: tuple[float, float] = (0.84, 0.92)
    box_weight: float = 0.15
    curvature: float = 0.15
    band: int = 3
    level_set_steps: int = 12
    patience: int = 4


IMAGE = Parameters(Grid((1, 64, 64), (0, 8, 8)))
VOLUME = Parameters(
    Grid((30, 64, 64), (1, 8, 8)), edge=24.0, agreement=(0.75, 0.88), box_weight=0.6
)


def darkness(
    grids: Array, scales: NDArray[np.float32], parameters: Parameters, backend: Backend
) -> Array:
    """Standardise, diffuse, filter with sticks, then threshold and blend."""
    grey = standardise(grids, parameters.grid, backend)
    joined = sticks(diffuse(grey, scales, parameters, backend), parameters, backend)
    return blend(joined, parameters, backend)


def standardise(grids: Array, grid: Grid, backend: Backend) -> Array:
    """Remove gain and contrast, and invert a grid whose lesion is clearly bright."""
    grey = runtime.standardise(grids, backend)
    core = grey[grid.core]
    limit = round((runtime.MIDDLE + BRIGHT * runtime.SPREAD) * core[0].size)
    is_bright = core.sum(axis=(1, 2, 3), dtype=np.int64) > limit
    return backend.xp.where(is_bright[:, None, None, None], ~grey, grey)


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


def blend(grids: Array, parameters: Parameters, backend: Backend) -> Array:
    """Threshold the stick images and blend the result with them: 1 is lesion, −1 is tissue."""
    xp, grid = backend.xp, parameters.grid
    # Otsu's method splits the speckle when one class is rare, as a lesion is in a loose box.
    # Counting the core for half as much as the whole box evens the classes out.
    box, core = grids[grid.box], grids[grid.core]
    weight = box[0].size // (2 * core[0].size)
    low, high = otsu(histograms(box, backend) + weight * histograms(core, backend), backend)
    # Otsu's threshold lies midway between the two means.
    dark = (_per_grid((low + high) / 2) - grids) / _per_grid(xp.maximum(high - low, 1) / 2)
    share = np.float32(parameters.threshold_share)
    return share * xp.sign(dark) + (1 - share) * dark.clip(-1, 1)


def level_set(
    phi: Array, speed: Array, scales: NDArray[np.float32], parameters: Parameters, backend: Backend
) -> Array:
    """Move the front φ = 0 outwards at ``speed``, within ±1, less the weighted curvature."""
    curvature, steps = parameters.curvature, parameters.level_set_steps
    step = time_step(curvature, _dimensions(phi))
    band = narrow_band(phi < 0, parameters.band)
    return backend.evolve(phi, speed, band, scales, curvature, step, steps, parameters.patience)


def narrow_band(inside: Array, width: int) -> Array:
    """Mark the cells that have both lesion and tissue within ``width`` cells along each axis."""
    near_lesion, near_tissue = inside.copy(), ~inside
    for near in (near_lesion, near_tissue):
        for axis in range(4 - _dimensions(inside), 4):
            along = near.swapaxes(0, axis)
            for _ in range(width):
                before = along.copy(order="K")
                along[1:] |= before[:-1]
                along[:-1] |= before[1:]
    return near_lesion & near_tissue


def time_step(curvature: float, dimensions: int) -> float:
    """Return a stable step: the Courant limit for a speed of 1 and that of diffusion, combined."""
    return 0.9 / (sqrt(dimensions) + 2 * dimensions * curvature)


def _dimensions(grids: Array) -> int:
    return 2 if grids.shape[1] == 1 else 3


def _per_grid(values: Array) -> Array:
    return values.astype(np.float32)[:, None, None, None]
