"""The order of the steps, from a batch of windows to their masks."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from typing import TYPE_CHECKING

import numpy as np

from gpucad.archive.arrays import is_on_device
from gpucad.arrays import Array
from gpucad.errors import CaseError, NoContourError
from gpucad.planes import layout
from gpucad.segmentation import steps
from gpucad.segmentation.cleanup import solid_lesion
from gpucad.segmentation.network import log_odds
from gpucad.segmentation.parameters import Parameters
from gpucad.segmentation.windows import Grid, Window, cell_scales, sample

if TYPE_CHECKING:
    from gpucad.backend import Backend

# A lesion typically reaches this far from its box's centre, in half-boxes.
TYPICAL_REACH = 0.72
# The front moves at full speed where the log-odds of lesion reach this.
DECISIVE_ODDS = 4


def trace(
    windows: Sequence[Window], parameters: Parameters, backend: Backend
) -> list[Array | CaseError]:
    """Outline images, or volumes, all at once. Each mask is shaped like its box."""
    xp = backend.xp
    grid = Grid.of(parameters, windows[0].is_volume)
    scales = cell_scales(windows)
    grids = sample(windows, grid, backend)
    views = steps.view(grids, grid, scales, parameters, backend)
    evidence = _evidence(views, grid, parameters, backend)
    phi = steps.level_set(-evidence, evidence.clip(-1, 1), scales, parameters, backend)
    inside = phi < 0
    lesion = solid_lesion(inside, backend)
    phi = xp.where(lesion == inside, phi, xp.where(lesion, np.float32(-1), np.float32(1)))

    boxes = layout(np.array([window.shape for window in windows]))
    masks = backend.paint(phi, grid.margins, boxes)
    if not is_on_device(windows[0].pixels):
        masks = backend.to_host(masks)
    boxed = grids[grid.box].reshape(len(windows), -1)
    flat = backend.to_host(boxed.min(axis=1) == boxed.max(axis=1))
    return [
        _checked(masks[start : start + d * h * w].reshape(d, h, w), is_flat)
        for (start, d, h, w), is_flat in zip(boxes.tolist(), flat, strict=True)
    ]


def _evidence(views: steps.Views, grid: Grid, parameters: Parameters, backend: Backend) -> Array:
    """How much each cell looks like lesion: positive inside, and −1 beyond the box."""
    xp = backend.xp
    total = np.float32(parameters.blend_weight) * views.blend
    total += np.float32(parameters.box_weight) * backend.to_device(_pull(grid))
    if parameters.network is not None:
        total += log_odds(views, grid, parameters.network, backend) / np.float32(DECISIVE_ODDS)
    evidence = xp.full(total.shape, -1, np.float32)
    # Multiples of 2⁻¹⁰, so that no product in the level set can go subnormal.
    evidence[grid.box] = xp.rint(total[grid.box] * np.float32(1024)) / np.float32(1024)
    return evidence


@cache
def _pull(grid: Grid) -> Array:
    """What a box alone says: 0 on the typical outline, and about −1 where the box's sides are."""
    z, y, x = grid.offsets()
    return (4 * (TYPICAL_REACH - np.sqrt(z * z + y * y + x * x))).astype(np.float32)


def _checked(mask: Array, is_flat: bool) -> Array | CaseError:
    if is_flat:
        return NoContourError("flat region", "the box holds a single grey level")
    if not mask.any():
        return NoContourError("contour vanished", "nothing in the box stands out as a lesion")
    return mask
