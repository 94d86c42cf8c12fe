"""The parts of a patch that features compare, and means over them."""

from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from cpu_fallback.compiler import kernel
from gpucad.arrays import Floats, Integers, Mask
from gpucad.features.radiology.ellipse import Ellipse
from gpucad.features.radiology.patch import RADIUS, Patch

# The flat indices of some seen cells, in order.
Zone: TypeAlias = Integers

_FEWEST_CELLS = 20
# Chamfer distances: a step to the side, and one along the diagonal.
_SIDE, _DIAGONAL = 10, 14


@dataclass(frozen=True, eq=False)
class Zones:
    """Rings about the outline, and what lies above and below the lesion.

    Where the frame or a thin lesion leaves a zone next to no cells, a wider one stands in for it.
    Only ``beyond_front`` is left as it is, however small.
    """

    context: Zone
    body: Zone
    core: Zone
    rim: Zone
    margin: Zone
    outline: Zone
    surround: Zone
    front: Zone
    beyond_front: Zone
    behind: Zone
    flanks: Zone


def find_zones(patch: Patch, ellipse: Ellipse) -> Zones:
    """Divide a patch. Distances are in lesion radii from the outline, negative inside."""
    distance = _signed_distance(patch.inside)

    def ring(inner: float, outer: float) -> Mask:
        low, high = (round(limit * RADIUS * _SIDE) for limit in (inner, outer))
        return patch.seen & (distance >= low) & (distance < high)

    def zone(cells: Mask, wider: Zone) -> Zone:
        found = np.flatnonzero(cells)
        return found if len(found) >= _FEWEST_CELLS else wider

    dy, dx = ellipse.offsets(distance.shape)
    under = np.abs(dx) < 0.6 * ellipse.half_width
    beside = (np.abs(dx) > ellipse.half_width) & (np.abs(dx) < ellipse.half_width + RADIUS)
    above = (dy < 0) & (np.abs(dx) < ellipse.half_width)
    behind = ring(0.05, 0.6) & under & (dy > 0)

    context = np.flatnonzero(ring(-2, 1))
    margin = zone(ring(-0.25, 0.25), context)
    body = zone(ring(-2, -0.1), margin)
    distant = ring(0.6, 1.2)
    surround = zone(distant, context)
    return Zones(
        context=context,
        body=body,
        core=zone(ring(-2, -0.3), body),
        rim=zone(ring(-0.3, -0.05), body),
        margin=margin,
        outline=zone(ring(-0.12, 0.12), margin),
        surround=surround,
        front=zone(ring(0.05, 0.3) & above, surround),
        beyond_front=np.flatnonzero(distant & above),
        behind=zone(behind, surround),
        flanks=zone(patch.seen & beside & behind.any(axis=1, keepdims=True), surround),
    )


@kernel
def mean(values: Floats) -> float:
    """Return the mean, or 0 of nothing. Unlike NumPy's, this sum has one fixed order."""
    total = 0.0
    for i in range(len(values)):
        total += values[i]
    return total / max(len(values), 1)


def _signed_distance(inside: Mask) -> NDArray[np.int16]:
    distance = np.full(inside.shape, 2 * RADIUS * _SIDE, np.int16)
    tall, wide = inside[1:] != inside[:-1], inside[:, 1:] != inside[:, :-1]
    distance[1:][tall] = distance[:-1][tall] = _SIDE // 2
    distance[:, 1:][wide] = distance[:, :-1][wide] = _SIDE // 2
    for _ in range(2):
        _sweep(distance)
        distance = distance[::-1, ::-1].copy()
    return np.where(inside, -distance, distance)


@kernel
def _sweep(distance: NDArray[np.int16]) -> None:
    """Carry distances down and to the right. The patch's border cells are never seen."""
    for y in range(1, distance.shape[0]):
        above, line = distance[y - 1], distance[y]
        for x in range(len(line) - 2):
            diagonal = min(above[x], above[x + 2]) + _DIAGONAL
            line[x + 1] = min(line[x + 1], above[x + 1] + _SIDE, diagonal)
        for x in range(len(line) - 1):
            line[x + 1] = min(line[x + 1], line[x] + _SIDE)
