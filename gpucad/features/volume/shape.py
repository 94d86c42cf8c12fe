"""The shape of a solid, from its marching-cubes mesh and its moments, as IBSI defines them.

The mesh joins the midpoints of the voxels' faces. Its volume and area are sums over the 256 kinds
of cube, so a backend has only to count those. Nothing here calls a routine whose last bit depends
on the processor.
"""

from functools import cache
from itertools import combinations
from math import copysign, fsum, pi, sqrt

import numpy as np
from scipy.spatial import ConvexHull
from skimage.measure import marching_cubes

from gpucad.arrays import Floats, Integers
from gpucad.features.volume.voxels import VOXEL_MM

_FACES = np.vstack([np.eye(3, dtype=np.int64), -np.eye(3, dtype=np.int64)])


def solid_shape(cubes: Integers, lines: Integers) -> list[float]:
    """Return the convex deficit in mm³, solidity, extent, sphericity, elongation and flatness.

    The arguments are one solid's part of what ``Backend.solid_sums`` returns.
    """
    volumes, areas = _cube_table()
    volume, area = int(cubes @ volumes) / 48, fsum((cubes * areas).tolist())
    corners = _hull_candidates(lines)
    hull = _hull_volume(corners)
    box = int(np.ptp(corners, axis=0).prod()) / 8
    least, minor, major = _eigenvalues(_scatter(lines))
    return [
        (hull - volume) * VOXEL_MM**3,
        volume / hull,
        volume / box,
        _cube_root(36 * pi * volume * volume / (area * area * area)),
        sqrt(max(minor, 0) / major),
        sqrt(max(least, 0) / major),
    ]


@cache
def _cube_table() -> tuple[Integers, Floats]:
    """Each kind of cube's volume inside the mesh, in 48ths of a voxel, and its area of mesh."""
    moments, shadows, areas = np.zeros(256, np.int64), np.zeros(256, np.int64), np.zeros(256)
    for kind in range(1, 255):
        corners = (kind >> np.arange(8) & 1).reshape(2, 2, 2).transpose(1, 2, 0)
        points, faces, *_ = marching_cubes(corners, 0.5, method="lorensen")
        a, b, c = np.rint(2 * points).astype(np.int64)[faces.T]
        normals = np.cross(c - a, b - a)  # outwards, and 8 times a triangle's area
        areas[kind] = fsum(np.sqrt((normals * normals).sum(axis=1)).tolist()) / 8
        moments[kind], shadows[kind] = (a + b + c)[:, 2] @ normals[:, 2], normals[:, 2].sum()
    # The volume is the flux of (0, 0, x) through the triangles and through the cube's far face.
    # That face's area is the shadow of the cube that has it in front, and nothing behind.
    volumes = moments + 6 * shadows[np.arange(256) >> 4]
    return volumes, areas


def _hull_candidates(lines: Integers) -> Integers:
    """The mesh's points, in half voxels, on the rows' ends that could be corners of the hull."""
    filled = lines[..., 0] > 0
    ends = []
    for x, outwards in ((lines[..., 3], -1), (lines[..., 4], 1)):
        reach = np.where(filled, outwards * x.astype(np.int64), -(2**32))
        # An end that is not beyond the line between its two neighbours is no corner.
        twice, (z, y) = 2 * reach[1:-1, 1:-1], (slice(1, -1),) * 2
        stands_out = (twice > reach[:-2, y] + reach[2:, y]) & (twice > reach[z, :-2] + reach[z, 2:])
        places = np.argwhere(stands_out & filled[z, y]) + 1
        ends.append(np.column_stack([places, x[tuple(places.T)]]))
    return (2 * np.vstack(ends)[:, None] + _FACES).reshape(-1, 3)


def _hull_volume(points: Integers) -> float:
    """Qhull picks the facets. Their tetrahedra to one of the points are then summed exactly."""
    a, b, c = (points - points[0])[ConvexHull(points).simplices.T]
    return int(abs((a * np.cross(b, c)).sum(axis=1)).sum()) / 48


def _scatter(lines: Integers) -> list[list[float]]:
    """The covariance of the voxels' positions, times the square of their number."""
    z, y = np.nonzero(lines[..., 0])
    count, x, xx = lines[z, y, :3].astype(np.int64).T
    weighted = [count * z, count * y, x]
    products = [[int(term @ place) for term in weighted] for place in (z, y)]
    products.append([products[0][2], products[1][2], int(xx.sum())])
    voxels, sums = int(count.sum()), [int(term.sum()) for term in weighted]
    return [
        [float(voxels * products[i][j] - sums[i] * sums[j]) for j in range(3)] for i in range(3)
    ]


def _eigenvalues(matrix: list[list[float]]) -> list[float]:
    """Jacobi's rotations, which settle a symmetric 3 × 3 matrix in five sweeps. Least first."""
    for p, q in 6 * list(combinations(range(3), 2)):
        if off := matrix[p][q]:
            gap, r = (matrix[q][q] - matrix[p][p]) / 2, 3 - p - q
            tangent = off / (gap + copysign(max(sqrt(gap * gap + off * off), abs(off)), gap))
            cosine = 1 / sqrt(1 + tangent * tangent)
            matrix[p][p] -= tangent * off
            matrix[q][q] += tangent * off
            matrix[p][q] = matrix[q][p] = 0.0
            with_p, with_q = matrix[r][p], matrix[r][q]
            matrix[r][p] = matrix[p][r] = cosine * (with_p - tangent * with_q)
            matrix[r][q] = matrix[q][r] = cosine * (with_q + tangent * with_p)
    return sorted(matrix[i][i] for i in range(3))


def _cube_root(value: float) -> float:
    """Newton's method, for a value between 0 and 1."""
    root = 1.0
    while (better := (2 * root + value / (root * root)) / 3) < root:
        root = better
    return root
