"""From a scan to one box and a confidence."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from gpucad.archive.cases import Box
from gpucad.archive.scans import Scan
from gpucad.arrays import Integers, Mask, Pixels
from gpucad.errors import CaseError, NoLesionError
from gpucad.segmentation.detection.network import Network, lesion_chance, load_network
from gpucad.segmentation.detection.view import SIDE, scanned_frame, searchable, working_image
from gpucad.spans import span

if TYPE_CHECKING:
    from gpucad.backend import Backend

# Low, because a missed cancer costs more than normal tissue that gets scored.
MIN_CONFIDENCE = 0.2
MARGIN_PERCENT = 15
# The most slices searched in each of a stack's two passes.
MAX_SLICES = 48
# In the scan's own pixels. A smaller region may be one grain of speckle.
MIN_AREA = 64
MIN_SIDE = 16

# Each chance to the eighth power, rounded up to 32 bits.
_EVIDENCE = np.array([(chance**8 >> 32) + 1 for chance in range(256)], np.int64)


@dataclass(frozen=True)
class Detection:
    """The most lesion-like region of a scan.

    Attributes
    ----------
    box
        Its bounds, loosened by 15% a side. A stack's box has ``z0`` and ``z1``.
    confidence
        From 0 to 1. It ranks regions, and says nothing about malignancy.
    """

    box: Box
    confidence: float


class _Region(NamedTuple):
    """A connected region: the scan's slices that it was seen on, and its working pixels."""

    slices: Integers
    footprint: Mask
    confidence: float


def detect_lesions(scans: Sequence[Scan], backend: Backend) -> list[Detection | CaseError]:
    """Find each scan's most lesion-like region, or say with a ``NoLesionError`` that it has none.

    The search runs on the host whatever the backend, which only hands over device pixels.
    """
    results: list[Detection | CaseError] = []
    for scan in scans:
        found = best_candidate(backend.to_host(scan.pixels), scan.tissue, scan.is_cine)
        if found is not None and found.confidence >= MIN_CONFIDENCE:
            results.append(found)
        else:
            detail = f"confidence {found.confidence:.3f} is under {MIN_CONFIDENCE}" if found else ""
            results.append(NoLesionError("no lesion found", detail))
    return results


def best_candidate(
    pixels: Pixels,
    tissue: Mask | None = None,
    is_cine: bool = False,
    network: Network | None = None,
) -> Detection | None:
    """Return the most lesion-like region however unlikely it is, or None if it is too small.

    Parameters
    ----------
    pixels, tissue, is_cine
        As in ``Scan``, on the host.
    network
        Other weights than the shipped ones.
    """
    if tissue is not None:
        tissue = np.broadcast_to(tissue, pixels.shape)
    brightest = pixels.max(axis=0, initial=0)
    frame = scanned_frame(brightest if tissue is None else brightest * tissue.any(axis=0))
    if frame is None or min(brightest[frame].shape) < MIN_SIDE:
        return None
    depth = span(pixels.max(axis=(1, 2)))

    region = _search(
        pixels[:, *frame], None if tissue is None else tissue[:, *frame], depth, network
    )
    if region is None or region.footprint.mean() * brightest[frame].size < MIN_AREA:
        return None
    y0, y1 = _in_scan(span(region.footprint.any(axis=1)), frame[0])
    x0, x1 = _in_scan(span(region.footprint.any(axis=0)), frame[1])
    if len(pixels) == 1:
        return Detection(Box(x0, y0, x1, y1), region.confidence)
    z0, z1 = int(region.slices[0]), int(region.slices[-1]) + 1
    if not is_cine:
        z0, z1 = _loosened(z0, z1, depth)
    return Detection(Box(x0, y0, x1, y1, z0, z1), region.confidence)


def _search(
    pixels: Pixels, tissue: Mask | None, depth: slice, network: Network | None
) -> _Region | None:
    """Search evenly spread slices, then look closer between the last two that missed the region."""

    @cache
    def chance(z: int) -> Pixels:
        view = pixels[z], None if tissue is None else tissue[z]
        return lesion_chance(working_image(*view), network or load_network()) * searchable(*view)

    def strongest(slices: Integers) -> _Region | None:
        return _strongest_region(np.stack([chance(z) for z in slices.tolist()]), slices)

    coarse = _spread(depth.start, depth.stop)
    region = strongest(coarse)
    if region is None or len(coarse) == depth.stop - depth.start:
        return region
    before = coarse[coarse < region.slices[0]].max(initial=depth.start)
    after = coarse[coarse > region.slices[-1]].min(initial=depth.stop - 1)
    return strongest(np.union1d(region.slices, _spread(before, after + 1)))


def _spread(start: int, stop: int) -> Integers:
    """Spread at most MAX_SLICES evenly over a range, with both its ends."""
    count = min(stop - start, MAX_SLICES)
    return start + np.arange(count) * (stop - 1 - start) // max(count - 1, 1)


def _strongest_region(chances: Pixels, slices: Integers) -> _Region | None:
    """Cut a stack of chances at a quarter of its peak, and keep the piece with most evidence.

    The low cut holds a patchy lesion together. Its edge lies at half the piece's own peak.
    """
    from scipy import ndimage

    above = chances > chances.max() // 4
    labels, count = ndimage.label(above)
    if not count:
        return None
    # A high power prefers a small, sure region to a large, doubtful one. Labels follow the order
    # of pixels, so a tie goes to the first.
    evidence = np.zeros(count + 1, np.int64)
    np.add.at(evidence, labels[above], _EVIDENCE[chances[above]])
    inside = labels == evidence.argmax()

    areas = inside.sum(axis=(1, 2))
    means = chances.sum(axis=(1, 2), where=inside, dtype=np.int64) / np.maximum(areas, 1)
    core = inside & (chances > chances[inside].max() // 2)
    return _Region(slices[areas > 0], core.any(axis=0), float(means.max()) / 255)


def _in_scan(working: slice, frame: slice) -> tuple[int, int]:
    """Turn a range of working rows or columns into the scan's, loosened."""
    length = frame.stop - frame.start
    start = frame.start + (working.start * length + SIDE // 2) // SIDE
    stop = frame.start + (working.stop * length + SIDE // 2) // SIDE
    return _loosened(start, stop, frame)


def _loosened(start: int, stop: int, limits: slice) -> tuple[int, int]:
    margin = max((MARGIN_PERCENT * (stop - start) + 50) // 100, 1)
    return max(start - margin, limits.start), min(stop + margin, limits.stop)
