"""Working out which side of a stored array the probe lies on.

The overview network judges a few planes. In a volume they are cut along all three axes, and the
two families that contain the beam agree on its direction.
"""

from __future__ import annotations

from math import isfinite
from typing import TYPE_CHECKING

import numpy as np

from gpucad.archive.scans import Scan
from gpucad.arrays import Array, Floats
from gpucad.choices import Probe
from gpucad.networks.runtime import chance, pooled, run
from gpucad.segmentation.windows import Grid, Window, sample

if TYPE_CHECKING:
    from gpucad.backend import Backend

OVERVIEW = Grid((1, 96, 96), (0, 0, 0))
# A plane is cut to this many times as long as it is wide, as the network has seen none longer.
MOST_OBLONG = 2
# Planes across a stack of fewer slices, or in a smaller frame, show too little.
FEWEST_PIXELS = 32
PLANES = 3

# For planes across each axis, the sides that the network's top, left, bottom and right stand for.
_SIDES: tuple[tuple[Probe, ...], ...] = (
    ("top", "left", "bottom", "right"),
    ("first", "left", "last", "right"),
    ("first", "top", "last", "bottom"),
)
_ENDS: tuple[tuple[Probe, ...], ...] = (("first", "last"), ("top", "bottom"), ("left", "right"))
# A volume is sampled most finely along the beam. That counts if it is by this factor.
_FINER = 1.4
# How far a side's vote must lead that of the expected side to raise doubt, and to replace it.
DOUBTFUL, DECISIVE = 0.35, 0.55
FACING = 0.1


def find_probe(scan: Scan, backend: Backend) -> tuple[Probe, bool]:
    """Return the probe's side in one view, and whether it is sure.

    Unless the picture speaks against it, the side is the header's, or lies on the axis that the
    spacing shows, or is ``top``.
    """
    expected: Probe = scan.probe or "top"
    if min(scan.pixels.shape[1:]) < FEWEST_PIXELS:
        return expected, True
    votes = _votes(scan, backend)
    ends = _ends_of_beam(scan)
    if ends and expected not in ends:
        # No custom says which end it is, so the picture must.
        other, expected = sorted(ends, key=votes.__getitem__)
        if votes[expected] - votes[other] < DOUBTFUL / 2 and max(votes.values()) < DECISIVE:
            return expected, False
    best = max(votes, key=votes.__getitem__)
    lead = votes[best] - votes[expected]
    if lead >= DECISIVE:
        return best, True
    # Planes that lie parallel to the skin give no side a vote.
    return expected, lead < DOUBTFUL and sum(votes.values()) >= FACING


def overview(planes: list[Window], backend: Backend) -> dict[str, Floats]:
    """Return the overview network's log-odds for each of some one-slice windows."""
    maps = run("overview", sample(planes, OVERVIEW, backend)[:, 0], backend)
    return {name: pooled(each, backend) for name, each in maps.items()}


def is_other_organ(scan: Scan, backend: Backend) -> bool:
    """Whether the middle slice of a probe-up view looks like another organ than the breast."""
    plane = middle_part(scan.pixels[len(scan.pixels) // 2], *scan.proportions[1:])
    return bool(overview([plane], backend)["other_organ"][0, 0] > 0)


def middle_part(plane: Array, height: float, width: float) -> Window:
    """Return a plane with pixels of this height and width, less the ends of a long one."""
    rows, cols = plane.shape
    tall = min(rows, max(round(MOST_OBLONG * cols * width / height), 1))
    wide = min(cols, max(round(MOST_OBLONG * rows * height / width), 1))
    top, left = (rows - tall) // 2, (cols - wide) // 2
    return Window.whole(plane[None, top : top + tall, left : left + wide])


def _votes(scan: Scan, backend: Backend) -> dict[Probe, float]:
    """Return each side's mean chance over the families of planes that could show it."""
    pixels = scan.pixels
    is_volume = scan.is_volume and len(pixels) >= FEWEST_PIXELS
    axes, planes = [], []
    for axis in range(3 if is_volume else 1):
        size, count = pixels.shape[axis], min(pixels.shape[axis], PLANES)
        height, width = np.delete(scan.proportions, axis).tolist()
        if axis and not isfinite(scan.spacing[0]):
            height = width * pixels.shape[3 - axis] / len(pixels)
        for k in range(1, count + 1):
            plane = pixels[(slice(None),) * axis + (k * size // (count + 1),)]
            axes.append(axis)
            planes.append(middle_part(plane, height, width))

    votes: dict[Probe, float] = {side: 0.0 for ends in _ENDS for side in ends}
    share = 1 / (axes.count(0) * (2 if is_volume else 1))
    for axis, odds in zip(axes, overview(planes, backend)["side"], strict=True):
        weights = [1 / chance(behind) - 1 for behind in (odds.max() - odds).tolist()]
        for side, weight in zip(_SIDES[axis], weights, strict=False):
            votes[side] += share * weight / sum(weights)
    return votes


def _ends_of_beam(scan: Scan) -> tuple[Probe, ...]:
    """Return the two ends of the axis that a volume's spacing shows to be the beam, if it does."""
    finest, second, _ = sorted(scan.proportions)
    if scan.is_volume and isfinite(sum(scan.spacing)) and second >= _FINER * finest:
        return _ENDS[scan.proportions.index(finest)]
    return ()
