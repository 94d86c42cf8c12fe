"""How strong an image's edges are, and which way they run."""

from math import sqrt
from typing import NamedTuple

import numpy as np

from cpu_fallback.compiler import kernel
from gpucad.arrays import Floats, Mask
from gpucad.features.radiology.ellipse import Ellipse
from gpucad.features.radiology.zones import Zone

# Cells to each side over which edges are pooled. Within a radius of the lesion, where they are
# pooled, a patch has SURROUND − RADIUS cells to spare.
_REACH = 4


class Edges(NamedTuple):
    """Each cell's gradient, as its length and as a vector of that length at twice its angle.

    Doubling the angle makes the two sides of a bright line add up, where gradients would cancel.

    Attributes
    ----------
    level
        ``strength`` for a horizontal edge, and its negative for a vertical one.
    slant
        The same for the two diagonals.
    """

    strength: Floats
    level: Floats
    slant: Floats

    def along(self, ellipse: Ellipse, zone: Zone) -> Floats:
        """Return ``strength`` where edges run round the ellipse; its negative where across it."""
        y, x = np.divmod(zone, self.strength.shape[1])
        down, across = ellipse.normals(y - ellipse.y, x - ellipse.x)
        turned = self.level.take(zone) * (down * down - across * across)
        turned += self.slant.take(zone) * (2 * down * across)
        return turned / np.maximum(down * down + across * across, 1e-12)

    def in_line(self, zone: Zone) -> Floats:
        """Return the strength that is left after averaging nearby edges with their directions."""
        level, slant = (_pool(plane, zone) for plane in (self.level, self.slant))
        return np.sqrt(level * level + slant * slant)


def find_edges(grey: Floats, seen: Mask) -> Edges:
    """Take Sobel gradients, in grey levels a cell. Cells that are not seen have none."""
    edges = Edges(*np.zeros((3, *grey.shape)))
    _sobel(grey, seen, *edges)
    return edges


@kernel
def _sobel(grey: Floats, seen: Mask, strength: Floats, level: Floats, slant: Floats) -> None:
    for y in range(1, grey.shape[0] - 1):
        above, line, below = grey[y - 1], grey[y], grey[y + 1]
        for x in range(len(line) - 2):
            falling, rising = below[x + 2] - above[x], above[x + 2] - below[x]
            weight = seen[y, x + 1] / 8
            down = (falling - rising + 2 * (below[x + 1] - above[x + 1])) * weight
            across = (falling + rising + 2 * (line[x + 2] - line[x])) * weight
            length = sqrt(down * down + across * across)
            shrink = 1 / max(length, 1e-12)
            strength[y, x + 1] = length
            level[y, x + 1] = (down * down - across * across) * shrink
            slant[y, x + 1] = 2 * down * across * shrink


def _pool(plane: Floats, zone: Zone) -> Floats:
    pooled = np.empty(len(zone))
    _window_means(plane.ravel(), plane.shape[1], zone, pooled)
    return pooled


@kernel
def _window_means(plane: Floats, width: int, zone: Zone, out: Floats) -> None:
    """Average a square about each cell. Along a run of cells, each adds one column to the last."""
    side = 2 * _REACH + 1
    total = 0.0
    for i in range(len(zone)):
        corner = zone[i] - _REACH * (width + 1)
        if i and zone[i] == zone[i - 1] + 1:
            change = 0.0
            for row in range(corner, corner + side * width, width):
                change += plane[row + side - 1] - plane[row - 1]
            total += change
        else:
            total = 0.0
            for row in range(corner, corner + side * width, width):
                for cell in range(row, row + side):
                    total += plane[cell]
        out[i] = total / (side * side)
