"""From a batch of windows to their masks: the evidence, the level set and the clean-up."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from gpucad.arrays import Array
from gpucad.batch_layout import layout, plane_table
from gpucad.errors import CaseError, NoContourError
from gpucad.networks.runtime import ODDS_UNITS, run
from gpucad.segmentation import steps
from gpucad.segmentation.steps import Parameters
from gpucad.segmentation.windows import Grid, Window, cell_scales, sample

if TYPE_CHECKING:
    from gpucad.backend import Backend

# A lesion typically reaches this far from its box's centre, in half-boxes.
TYPICAL_REACH = 0.72
# The front moves at full speed where the log-odds of lesion reach this.
DECISIVE_ODDS = 4
# A slice may look this much less like a lesion than a volume's best. The rest counts FADING times.
TOLERATED_ODDS, FADING = 1.0, 1.5


def trace(
    windows: Sequence[Window], parameters: Parameters, backend: Backend
) -> list[Array | CaseError]:
    """Outline images, or volumes, all at once. Each mask is shaped like its box, on the backend."""
    xp, grid = backend.xp, parameters.grid
    scales = cell_scales(windows, grid)
    close_ups = sample(windows, grid.finer, backend)
    for close_up, window in zip(close_ups, windows, strict=True):
        _close_at_frame(close_up, window, grid.finer)
    evidence = _evidence(close_ups, _pulls(windows, grid, backend), scales, parameters, backend)
    phi = steps.level_set(-evidence, evidence.clip(-1, 1), scales, parameters, backend)
    inside = phi < 0
    lesion = solid_lesion(inside, backend)
    phi = xp.where(lesion == inside, phi, xp.where(lesion, np.float32(-1), np.float32(1)))

    boxes = layout(np.array([window.shape for window in windows]))
    masks = backend.paint(phi, grid.margins, boxes)
    boxed = close_ups[grid.finer.box].reshape(len(windows), -1)
    is_flat = backend.to_host(boxed.min(axis=1) == boxed.max(axis=1))
    planes = plane_table([window.shape for window in windows])
    reaches = backend.to_host(backend.mask_reaches(masks, planes, np.zeros((len(planes), 1, 2))))
    is_painted = np.logical_or.reduceat(reaches[:, 0] == 0, boxes[:, 1].cumsum() - boxes[:, 1])
    return [
        _checked(masks[start : start + d * h * w].reshape(d, h, w), *check)
        for (start, d, h, w), *check in zip(boxes.tolist(), is_flat, is_painted, strict=True)
    ]


def _evidence(
    close_ups: Array,
    pull: Array,
    scales: NDArray[np.float32],
    parameters: Parameters,
    backend: Backend,
) -> Array:
    """How much each cell looks like lesion: positive inside, and −1 beyond the box."""
    xp, grid = backend.xp, parameters.grid
    tall = close_ups[..., ::2, :].astype(np.uint16) + close_ups[..., 1::2, :]
    grids = ((tall[..., ::2] + tall[..., 1::2] + 2) >> 2).astype(np.uint8)
    dark = steps.darkness(grids, scales, parameters, backend)[grid.box]
    odds = _log_odds(close_ups[grid.box[:2]], backend)[(..., *grid.box[2:])]
    total = odds / np.float32(DECISIVE_ODDS) + _trust(dark > 0, odds > 0, parameters) * dark
    total += np.float32(parameters.box_weight) * pull[grid.box]
    evidence = xp.full(grids.shape, -1, np.float32)
    # Multiples of 2⁻¹⁰, so that no product in the level set can go subnormal.
    evidence[grid.box] = xp.rint(total * np.float32(1024)) / np.float32(1024)
    return evidence


def _trust(is_dark: Array, is_marked: Array, parameters: Parameters) -> Array:
    """Weigh each grid's blend by how well its threshold agrees with the network.

    Where the two agree the lesion is plainly dark, and the blend has the finer edge. Where they do
    not, the threshold has run into a shadow or missed a bright part.
    """
    shared, dark, marked = (
        cells.sum(axis=(1, 2, 3), dtype=np.int64, keepdims=True)
        for cells in (is_dark & is_marked, is_dark, is_marked)
    )
    (poor, good), (least, most) = parameters.agreement, parameters.blend_weights
    share = ((2 * shared / (dark + marked + 1) - poor) / (good - poor)).clip(0, 1)
    return (least + share * (most - least)).astype(np.float32)


def _log_odds(close_ups: Array, backend: Backend) -> Array:
    """Return the lesion network's log-odds for each slice of each grid, at half the resolution.

    Its map ``boxed`` takes for granted that a lesion fills the box, which suits an image. Towards a
    volume's ends the lesion shrinks and vanishes. So a volume takes the map ``unboxed``, lowered on
    slices that look less like a lesion than its best one does.
    """
    count, slices, rows, cols = close_ups.shape
    maps = run("lesion", close_ups.reshape(-1, rows, cols), backend)
    odds = maps["boxed" if slices == 1 else "unboxed"].astype(np.float32) / np.float32(ODDS_UNITS)
    # The four channels are the cells of a 2 × 2 block.
    blocks = odds.reshape(-1, 2, 2, rows // 4, cols // 4).transpose(0, 3, 1, 4, 2)
    sums = maps["present"].reshape(count, slices, -1).sum(axis=2, dtype=np.int32)
    present = sums.astype(np.float32) / np.float32(ODDS_UNITS * maps["present"][0].size)
    shortfall = (present.max(axis=1, keepdims=True) - present - np.float32(TOLERATED_ODDS)).clip(
        0, None
    )
    lowered = np.float32(FADING) * shortfall[:, :, None, None]
    return blocks.reshape(count, slices, rows // 2, cols // 2) - lowered


def _close_at_frame(close_up: Array, window: Window, grid: Grid) -> None:
    """Where the frame cuts a volume's box, show the tissue of the opposite margin beyond it.

    Repeated edge pixels would make a cut lesion look like a shadow, which has no end.
    """
    for axis, (at_start, at_stop) in list(enumerate(_cuts(window)))[1:]:
        lines, margin = close_up.swapaxes(0, axis), grid.margins[axis]
        if at_start:
            lines[:margin] = lines[-margin:]
        elif at_stop:
            lines[-margin:] = lines[:margin]


def _pulls(windows: Sequence[Window], grid: Grid, backend: Backend) -> Array:
    """Return what each window's box alone says, on the backend."""
    return backend.to_device(np.stack([_pull(grid, _cuts(window)) for window in windows]))


def _cuts(window: Window) -> tuple[tuple[bool, bool], ...]:
    """Say at which end of each axis a volume's frame cuts a box. One that spans it is loose."""
    sides = zip(window.box, window.pixels.shape, strict=True)
    ends = ((side.start == 0, side.stop == size) for side, size in sides)
    return tuple((a, b) if window.is_volume and a != b else (False, False) for a, b in ends)


@cache
def _pull(grid: Grid, cuts: tuple[tuple[bool, bool], ...]) -> Array:
    """0 on the typical outline, and about −1 where the box's sides are.

    A lesion need not close at a side where the frame cuts its box.
    """
    z, y, x = (
        offsets.clip(0 if at_start else -np.inf, 0 if at_stop else np.inf)
        for offsets, (at_start, at_stop) in zip(grid.offsets(), cuts, strict=True)
    )
    return (4 * (TYPICAL_REACH - np.sqrt(z * z + y * y + x * x))).astype(np.float32)


def _checked(mask: Array, is_flat: bool, is_painted: bool) -> Array | CaseError:
    if is_flat:
        return NoContourError("flat region", "the box holds a single grey level")
    if not is_painted:
        return NoContourError("contour vanished", "nothing in the box stands out as a lesion")
    return mask


def solid_lesion(inside: Array, backend: Backend) -> Array:
    """Keep each grid's largest component and fill its holes. Ties go to the first cell.

    ``inside`` is boolean (grids, slices, rows, cols), and false along each grid's border.
    """
    xp = backend.xp
    labels = _label(inside, backend)
    sizes = xp.bincount(labels.ravel())
    sizes[0] = 0
    largest = labels[xp.arange(len(labels)), sizes.take(labels).argmax(axis=1)]
    lesion = (labels == largest[:, None]).reshape(inside.shape) & inside
    around = _label(~lesion, backend)
    return (around != around[:, :1]).reshape(inside.shape)


def _label(cells: Array, backend: Backend) -> Array:
    """Label all grids in one call, stacked on their first axis: (grids, cells)."""
    _, slices, rows, cols = cells.shape
    stacked = cells.reshape((-1, cols) if slices == 1 else (-1, rows, cols))
    return backend.label(stacked, connectivity=1).reshape(len(cells), -1)
