"""Finding every lesion of a scan, with no prompt.

The search network sweeps slices at one scale in mm. Cells that it marks are linked across slices
into candidates, and the lesion network takes a closer look at each.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial
from math import ceil, isfinite, nan, prod, sqrt
from typing import TYPE_CHECKING

import numpy as np

from gpucad.archive.scans import Scan
from gpucad.arrays import Array, Floats, Integers
from gpucad.networks.runtime import ODDS_UNITS, chance, run
from gpucad.segmentation.presence import presence
from gpucad.segmentation.windows import Grid, Window, sample

if TYPE_CHECKING:
    from gpucad.backend import Backend

CELL_MM = 0.3
SLICE_MM = 1.2
# With no spacing, a frame counts as having the area of a square of this many cells a side.
FRAME_CELLS = 150
# One that is more oblong than this is a panorama, and counts as larger in proportion.
PANORAMA = 4
# Whatever the spacing says, a frame's area lies between those of squares with these sides.
FEWEST_CELLS, MOST_CELLS = 64, 768
# The most slices searched where their spacing is unknown, as in a cine.
MOST_SLICES = 128
SLAB_CELLS = 2**21
# In the scan's pixels. A smaller region may be speckle.
SMALLEST_AREA = 64
LOOSENESS = 0.2

# Cells of higher log-odds join a candidate.
LINKED = -2.0
CLOSER_SLICES = 3
# The least confidence of a lesion, and of the first one where a hand-held probe was aimed at it.
CONFIDENCE, AIMED_CONFIDENCE = 0.9, 0.5
# A volume whose slices have more cells was swept by a machine, over whatever tissue lay there.
HAND_HELD_CELLS = 200**2


@dataclass(frozen=True, eq=False)
class Finding:
    """A place that may hold a lesion.

    Attributes
    ----------
    slices
        The searched slices that it was seen on, in order.
    bounds
        Its ``y0, y1, x0, x1`` on each of them, in pixels.
    strengths
        Its highest log-odds on each of them.
    step
        The distance between searched slices.
    confidence
        From 0 to 1, once both networks have judged it. It says nothing about malignancy.
    """

    slices: Integers
    bounds: Floats
    strengths: Floats
    step: int
    confidence: float = nan

    def window(self, scan: Scan, slices: slice, bounds: Floats) -> Window:
        """Return some slices of the scan within ``bounds``, loosened."""
        _, rows, cols = scan.pixels.shape
        top, bottom, left, right = bounds.tolist()
        box = slices, _loosened(top, bottom, rows), _loosened(left, right, cols)
        return Window(scan.pixels, box, scan.proportions)

    def windows(self, scan: Scan) -> list[Window]:
        """Return what to outline: one window, or in a cine one a frame, following the lesion."""
        count = len(scan.pixels)
        start = max(int(self.slices[0]) - self.step // 2, 0)
        stop = min(int(self.slices[-1]) + (self.step + 1) // 2, count)
        if scan.is_cine:
            frames = np.arange(start, stop)
            track = np.column_stack([np.interp(frames, self.slices, b) for b in self.bounds.T])
            return [
                self.window(scan, slice(z, z + 1), track[z - start]) for z in range(start, stop)
            ]
        return [self.window(scan, _loosened(start, stop, count), self.extent[1:].ravel())]

    @property
    def extent(self) -> Floats:
        """The start and stop of all its bounds, along z, y and x."""
        low, high = self.bounds.min(axis=0), self.bounds.max(axis=0)
        depth = self.slices[0], self.slices[-1] + self.step
        return np.array([depth, (low[0], high[1]), (low[2], high[3])])

    def lies_in(self, other: Finding) -> bool:
        """Whether a quarter of its extent is within another's, so that it is a piece of that."""
        (start, stop), (first, last) = self.extent.T, other.extent.T
        shared = (np.minimum(stop, last) - np.maximum(start, first)).clip(0)
        return bool(4 * prod(shared) > prod(stop - start))


def search(scan: Scan, backend: Backend) -> list[Finding]:
    """Return the lesions of a probe-up view, the surest first."""
    step = _slice_step(scan)
    slices = np.arange((len(scan.pixels) - 1) % step // 2, len(scan.pixels), step)
    is_aimed = len(scan.pixels) == 1 or scan.is_cine or prod(_cells(scan)) <= HAND_HELD_CELLS
    least = AIMED_CONFIDENCE if is_aimed else CONFIDENCE
    candidates = _link(_sweep(scan, slices, step, backend), least, scan, slices, step, backend)
    found: list[Finding] = []
    for one in sorted(_look_closer(candidates, scan, backend), key=lambda one: -one.confidence):
        is_new = not any(one.lies_in(surer) for surer in found)
        if is_new and one.confidence >= (CONFIDENCE if found else least):
            found.append(one)
    return found


def _slice_step(scan: Scan) -> int:
    if isfinite(scan.spacing[0]) and not scan.is_cine:
        return min(ceil(SLICE_MM / scan.spacing[0]), ceil(len(scan.pixels) / 8))
    return ceil(len(scan.pixels) / MOST_SLICES)


def _cells(scan: Scan) -> tuple[int, int]:
    """Return the rows and columns of square cells that a slice is searched on."""
    _, rows, cols = scan.pixels.shape
    height, width = rows * scan.proportions[1], cols * scan.proportions[2]
    side = sqrt(rows * scan.spacing[1] * cols * scan.spacing[2]) / CELL_MM
    tall = min(max(height / width, 1 / 256), 256)
    side = side if isfinite(side) else FRAME_CELLS * sqrt(max(tall, 1 / tall, PANORAMA) / PANORAMA)
    side, oblong = min(max(side, FEWEST_CELLS), MOST_CELLS), sqrt(tall)
    return 16 * max(round(side * oblong / 16), 1), 16 * max(round(side / oblong / 16), 1)


def _sweep(scan: Scan, slices: Integers, step: int, backend: Backend) -> Array:
    """Return four times the log-odds of lesion on some slices, on the backend.

    Left and right mean nothing, so an image is averaged with its mirror image. In a stack every
    second slice is mirrored instead, and each is averaged with its neighbours.
    """
    xp, cells = backend.xp, _cells(scan)
    searched = slice(int(slices[0]), None, step)
    count = 2 * max(SLAB_CELLS // (2 * cells[0] * cells[1]), 1)
    slabs = [slice(first, first + count) for first in range(0, len(slices), count)]
    work = partial(_search_slab, scan, searched, cells, backend)
    odds = xp.concatenate(backend.map_batches(work, slabs))
    if len(slices) == 1:
        return 2 * (odds[:1] + odds[1:])
    padded = xp.concatenate([odds[1:2], odds, odds[-2:-1]])
    return padded[:-2] + 2 * odds + padded[2:]


def _search_slab(
    scan: Scan, searched: slice, cells: tuple[int, int], backend: Backend, slab: slice
) -> Array:
    def on_grid(part: Array, rows: int, cols: int) -> Array:
        grid = Grid((len(part), rows, cols), (0, 0, 0))
        return sample([Window.whole(part)], grid, backend)[0]

    images = on_grid(scan.pixels[searched][slab], *cells)
    if len(scan.pixels[searched]) == 1:
        images = images.repeat(2, axis=0)
    images[1::2] = images[1::2, :, ::-1].copy()
    odds = run("search", images, backend)["lesion"][:, 0]
    odds[1::2] = odds[1::2, :, ::-1].copy()
    if scan.tissue is None:
        return odds
    # A cell counts if half of it is tissue.
    tissue = np.broadcast_to(scan.tissue, scan.pixels.shape).view(np.uint8)[searched][slab]
    tissue = tissue if tissue.strides[0] else tissue[:1]
    return backend.xp.where(on_grid(tissue, *odds.shape[1:]) > 0, odds, np.int16(-128))


def _link(
    odds: Array, least: float, scan: Scan, slices: Integers, step: int, backend: Backend
) -> list[Finding]:
    """Join touching cells into candidates, in the order of their first cells.

    Those whose peak has less than the ``least`` chance are left out.
    """
    xp, unit = backend.xp, 4 * ODDS_UNITS
    labels = backend.label(odds > round(LINKED * unit), connectivity=1).ravel()
    marked = xp.flatnonzero(labels)
    cells, numbers, values = backend.to_host(
        xp.stack([marked, labels[marked], odds.ravel()[marked]])
    )
    order = np.argsort(numbers, kind="stable")
    pieces = np.split(order, np.flatnonzero(np.diff(numbers[order])) + 1) if len(order) else []
    cell = np.repeat(np.divide(scan.pixels.shape[1:], odds.shape[1:]), 2)
    findings = []
    for piece in sorted(pieces, key=lambda piece: piece[0]):
        strengths = values[piece] / unit
        if chance(float(strengths.max())) < least:
            continue
        # The low cut holds a patchy lesion together, and its edge lies at even odds.
        is_body = strengths >= min(0, strengths.max() - 2)
        z, y, x = np.unravel_index(cells[piece][is_body], odds.shape)
        seen, starts = np.unique(z, return_index=True)
        edges = [np.minimum.reduceat(y, starts), np.maximum.reduceat(y, starts) + 1]
        edges += [np.minimum.reduceat(x, starts), np.maximum.reduceat(x, starts) + 1]
        bounds = np.column_stack(edges) * cell
        if (np.diff(bounds)[:, ::2].prod(axis=1) >= SMALLEST_AREA).any():
            peaks = np.maximum.reduceat(strengths[is_body], starts)
            findings.append(Finding(slices[seen], bounds, peaks, step))
    return findings


def _look_closer(findings: list[Finding], scan: Scan, backend: Backend) -> list[Finding]:
    """Give candidates the lesser of two chances: the search's, and that of their best close-ups."""
    if not findings:
        return []
    views = [
        [
            finding.window(scan, slice(z, z + 1), finding.bounds[k])
            for k in np.argsort(-finding.strengths, kind="stable")[:CLOSER_SLICES]
            for z in [int(finding.slices[k])]
        ]
        for finding in findings
    ]
    odds = iter(presence([window for each in views for window in each], backend).tolist())
    closer = [sum(next(odds) for _ in each) / len(each) for each in views]
    return [
        replace(one, confidence=chance(min(float(one.strengths.max()), present)))
        for one, present in zip(findings, closer, strict=True)
    ]


def _loosened(start: float, stop: float, size: int) -> slice:
    slack = LOOSENESS * (stop - start) + 0.5
    return slice(max(round(start - slack), 0), min(round(stop + slack), size))
