"""Sums of grey levels and edges over the zones of a lesion's patch.

Every sum takes its cells one at a time, row after row, as the CUDA kernel does.
"""

from math import sqrt

import numpy as np
from numpy.typing import NDArray

from cpu_fallback.compiler import Buffer, inlined, kernel, row_loop

# Chamfer distances: a step to the side, one along the diagonal, and the most that is told apart.
SIDE, DIAGONAL, FARTHEST = 10, 14, 480

# The columns of the table of zones, its places, and the zones that have further sums.
LOW, HIGH, PLACE, WIDER = range(4)
ANYWHERE, ABOVE, UNDER, BESIDE = range(4)
CONTEXT, BODY, OUTLINE = range(3)

FEWEST_CELLS = 20
UNDER_WIDTH = 0.6  # of the ellipse's
FLANK_CELLS = 40
POOL_REACH = 4  # cells to each side over which edges are pooled
POOL = 2 * POOL_REACH + 1

# Doubling a gradient's angle makes the two sides of a bright line add up, where gradients would
# cancel. LEVEL is the strength of a horizontal edge and minus that of a vertical one, and SLANT the
# same for the diagonals. ALONG is the same for edges that run round the ellipse, and across it.
STRENGTH, COARSE_STRENGTH, ALONG, LEVEL, SLANT = range(5)

_u64 = np.uint64


def zone_sums(
    fine: NDArray[np.float64],
    coarse: NDArray[np.float64],
    inside: NDArray[np.bool_],
    seen: NDArray[np.bool_],
    patches: Buffer,
    zones: NDArray[np.int64],
) -> NDArray[np.float64]:
    """Return five sums for each zone of each patch, and then five more for the patch."""
    sums = np.zeros((len(patches), len(zones) + 1, 5))
    distances = np.arange(-FARTHEST, FARTHEST + 1)[:, None]
    bits = 1 << np.arange(len(zones))
    # The zones that each distance, and each place, can belong to: a bit a zone.
    rings = ((zones[:, LOW] <= distances) & (distances < zones[:, HIGH])) @ bits
    places = (zones[:, PLACE] == np.arange(4)[:, None]) @ bits

    most = (patches["rows"] * patches["cols"]).max()
    edges, runs = np.empty((5, most)), np.empty((len(zones) + 1, most), np.uint32)
    distance, members = np.empty(most, np.int16), np.empty(most, np.uint16)
    lengths = np.empty(len(zones), np.int64)
    for (start, rows, cols, *rest), out in zip(patches.tolist(), sums, strict=True):
        own, ellipse = slice(start, start + rows * cols), tuple(rest)
        _find_distances(inside[own], cols, distance)
        _mark_zones(distance, inside[own], seen[own], cols, ellipse, rings, places, members)
        _list_runs(members[: rows * cols], zones, runs, lengths)
        _find_edges(fine[own], coarse[own], seen[own], cols, ellipse, edges)
        _add_up(fine[own], coarse[own], edges, cols, runs, lengths, out)
    return sums


@kernel
def _find_distances(inside: Buffer, cols: int, distance: Buffer) -> None:
    """Find each cell's distance from the outline. A shortest path can take its side steps first."""
    rows = len(inside) // cols
    for i in range(len(inside)):
        distance[i] = FARTHEST
    for y in range(1, rows - 1):
        above, line, below = inside[(y - 1) * cols :], inside[y * cols :], inside[(y + 1) * cols :]
        out, crosses = distance[y * cols + 1 :], False
        for x in range(cols - 2):
            here = line[x + 1]
            is_edge = (here != line[x]) | (here != line[x + 2])
            is_edge |= (here != above[x + 1]) | (here != below[x + 1])
            out[x] = SIDE // 2 if is_edge else FARTHEST
            crosses |= is_edge
        from_left = from_right = FARTHEST
        for x in range(cols - 2 if crosses else 0):
            out[x] = from_left = min(from_left + SIDE, out[x])
            out[_u64(cols - 3 - x)] = from_right = min(from_right + SIDE, out[_u64(cols - 3 - x)])
    for first, heading in ((1, 1), (rows - 2, -1)):
        for y in range(first, first + heading * (rows - 2), heading):
            last, out = distance[(y - heading) * cols :], distance[y * cols + 1 :]
            for x in range(cols - 2):
                diagonal = np.int16(min(last[x], last[x + 2]) + DIAGONAL)
                out[x] = min(out[x], np.int16(last[x + 1] + SIDE), diagonal)


@kernel
def _mark_zones(
    distance: Buffer,
    inside: Buffer,
    seen: Buffer,
    cols: int,
    ellipse: tuple[float, ...],
    rings: Buffer,
    places: Buffer,
    members: Buffer,
) -> None:
    """Set a bit for each zone that a cell belongs to."""
    half_width = 2 * sqrt(ellipse[3])
    columns = np.empty(cols, np.uint16)
    for x in range(cols):
        off_centre = abs(x - ellipse[1])
        columns[x] = (
            places[ANYWHERE]
            | places[ABOVE] * (off_centre < half_width)
            | places[UNDER] * (off_centre < UNDER_WIDTH * half_width)
            | places[BESIDE] * (half_width < off_centre < half_width + FLANK_CELLS)
        )
    for y in range(len(seen) // cols):
        away, within, lit = distance[y * cols :], inside[y * cols :], seen[y * cols :]
        out = members[y * cols :]
        for x in range(cols):
            out[x] = FARTHEST + (-away[x] if within[x] else away[x])
        for x in range(cols):
            out[x] = rings[out[x]]
        barred = places[ABOVE] * (y >= ellipse[0]) | places[UNDER] * (y <= ellipse[0])
        found = np.uint16(0)
        for x in range(cols):
            out[x] &= columns[x] * lit[x] & ~barred
            found = np.uint16(found | out[x])
        for x in range(0 if found & places[UNDER] else cols):
            out[x] &= ~places[BESIDE]


@kernel
def _list_runs(members: Buffer, zones: Buffer, runs: Buffer, lengths: Buffer) -> None:
    """List where each zone's runs of cells start and stop. No run reaches the patch's border."""
    changes, count = runs[len(zones)], _u64(0)
    for i in range(len(members) - 1):
        changes[count] = i
        count += _u64(members[i] != members[i + 1])
    for zone in range(len(zones)):
        chosen = zone
        while True:
            ends, length, cells = runs[zone], _u64(0), 0
            for i in range(count):
                at = _u64(changes[i]) + _u64(1)
                ends[length] = at
                length += _u64((members[at] ^ members[changes[i]]) >> chosen & 1)
            for i in range(0, length, 2):
                cells += ends[i + 1] - ends[i]
            if cells >= FEWEST_CELLS or zones[chosen, WIDER] == chosen:
                break
            chosen = zones[chosen, WIDER]
        lengths[zone] = length


@inlined
def _gradient(grey: Buffer, cols: int, x: int, weight: float) -> tuple[float, float]:
    """Sobel's gradient, down and across, in the 3 × 3 cells that begin at x."""
    a, b, c = _u64(x), _u64(x + cols), _u64(x + 2 * cols)
    one, two = _u64(1), _u64(2)
    falling, rising = grey[c + two] - grey[a], grey[a + two] - grey[c]
    down = (falling - rising + 2 * (grey[c + one] - grey[a + one])) * weight
    return down, (falling + rising + 2 * (grey[b + two] - grey[b])) * weight


@kernel
def _find_edges(
    fine: Buffer, coarse: Buffer, seen: Buffer, cols: int, ellipse: tuple[float, ...], edges: Buffer
) -> None:
    """Take gradients, in grey levels a cell. Cells that are not seen have none."""
    centre_y, centre_x, yy, xx, xy = ellipse
    for i in range(len(seen)):
        edges[LEVEL, i] = edges[SLANT, i] = 0.0
    for y in range(1, len(seen) // cols - 1):
        at, corner = y * cols + 1, (y - 1) * cols
        lit, grey, strength = seen[at:], coarse[corner:], edges[COARSE_STRENGTH, at:]
        for x in range(cols - 2):
            down, across = _gradient(grey, cols, x, lit[x] / 8)
            strength[x] = sqrt(down * down + across * across)

        grey, strength = fine[corner:], edges[STRENGTH, at:]
        level, slant, along = edges[LEVEL, at:], edges[SLANT, at:], edges[ALONG, at:]
        for x in range(cols - 2):
            down, across = _gradient(grey, cols, x, lit[x] / 8)
            strength[x] = length = sqrt(down * down + across * across)
            shrink = 1 / max(length, 1e-12)
            level[x] = (down * down - across * across) * shrink
            slant[x] = 2 * down * across * shrink
        for x in range(cols - 2):
            dy, dx = y - centre_y, np.int32(x + 1) - centre_x
            down, across = xx * dy - xy * dx, yy * dx - xy * dy
            turned = level[x] * (down * down - across * across) + slant[x] * (2 * down * across)
            along[x] = turned / max(down * down + across * across, 1e-12)


@kernel
def _add_up(
    fine: Buffer,
    coarse: Buffer,
    edges: Buffer,
    cols: int,
    runs: Buffer,
    lengths: Buffer,
    out: Buffer,
) -> None:
    for zone in range(len(lengths)):
        cells, grey, strength, coarse_strength, along = 0, 0.0, 0.0, 0.0, 0.0
        for run in range(0, lengths[zone], 2):
            for at in range(runs[zone, run], runs[zone, run + 1]):
                cells += 1
                grey += fine[at]
                strength += edges[STRENGTH, at]
                coarse_strength += edges[COARSE_STRENGTH, at]
                along += edges[ALONG, at]
        for i, total in enumerate((float(cells), grey, strength, coarse_strength, along)):
            out[zone, i] = total

    count = max(out[CONTEXT, 0], 1.0)
    mean, variance = out[CONTEXT, 1] / count, 0.0
    for run in range(0, lengths[CONTEXT], 2):
        for at in range(runs[CONTEXT, run], runs[CONTEXT, run + 1]):
            variance += (fine[at] - mean) * (fine[at] - mean)
    spread = max(sqrt(variance / count), 1.0)

    squares = cubes = 0.0
    for run in range(0, lengths[BODY], 2):
        for at in range(runs[BODY, run], runs[BODY, run + 1]):
            spot = (fine[at] - coarse[at]) / spread
            squares += spot * spot
            cubes += spot * spot * spot
    out[-1, 0], out[-1, 1], out[-1, 2] = spread, squares, cubes
    for zone in range(BODY, OUTLINE + 1):
        out[-1, 2 + zone] = _in_line(edges[LEVEL], edges[SLANT], cols, runs[zone, : lengths[zone]])


@row_loop
def _in_line(level: Buffer, slant: Buffer, cols: int, ends: Buffer) -> float:
    """Sum the strength that is left after averaging nearby edges with their directions.

    Along a run, each cell's square gains one column on the last cell's, and loses one.
    """
    total = 0.0
    for run in range(0, len(ends), 2):
        first = ends[run] - POOL_REACH * (cols + 1)
        levels = slants = 0.0
        for row in range(POOL):
            for col in range(POOL):
                levels += level[_u64(first + row * cols + col)]
                slants += slant[_u64(first + row * cols + col)]
        for corner in range(first, first + ends[run + 1] - ends[run]):
            if corner > first:
                more_level = more_slant = 0.0
                for row in range(POOL):
                    lost = _u64(corner + row * cols - 1)
                    more_level += level[lost + _u64(POOL)] - level[lost]
                    more_slant += slant[lost + _u64(POOL)] - slant[lost]
                levels, slants = levels + more_level, slants + more_slant
            mean_level, mean_slant = levels / (POOL * POOL), slants / (POOL * POOL)
            total += sqrt(mean_level * mean_level + mean_slant * mean_slant)
    return total
