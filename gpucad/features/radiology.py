"""What a radiologist reads from a lesion: orientation, margin, echo pattern and what lies behind.

The features are measured on a patch in which every lesion has the same size, so zoom does not
matter. Each is a ratio, or a difference over the spread of the patch's grey levels, so neither does
gain. Only integers and ``+ - * / sqrt`` in a fixed order are used, so every machine gets the same
bits.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gpucad.arrays import Floats, Integers
from gpucad.backend import Backend
from gpucad.batch_layout import PATCH, region_table
from gpucad.features.patches import RADIUS, Patches, lesion_patches
from gpucad.features.sections import Section, ShapeSums, shape_sums

# Where a zone lies about the fitted ellipse. BESIDE is on the rows of the zone that is UNDER it.
_ANYWHERE, _ABOVE, _UNDER, _BESIDE = range(4)

# Each zone's distances from the outline, in radii and negative inside; its place; and the wider
# zone that stands in where the frame or a thin lesion leaves it next to no cells. The kernels take
# further sums over the first three.
_ZONES = {
    "context": (-2, 1, _ANYWHERE, None),
    "body": (-2, -0.1, _ANYWHERE, "margin"),
    "outline": (-0.12, 0.12, _ANYWHERE, "margin"),
    "margin": (-0.25, 0.25, _ANYWHERE, "context"),
    "core": (-2, -0.3, _ANYWHERE, "body"),
    "rim": (-0.3, -0.05, _ANYWHERE, "body"),
    "surround": (0.6, 1.2, _ANYWHERE, "context"),
    "front": (0.05, 0.3, _ABOVE, "surround"),
    "beyond_front": (0.6, 1.2, _ABOVE, None),
    "behind": (0.05, 0.6, _UNDER, "surround"),
    "flanks": (-2, 2, _BESIDE, "surround"),
}
_A_RADIUS = 10 * RADIUS  # the kernels count distance in tenths of a cell

# Shares of the spread. Fainter edges and spots than these depend on where a scanner puts black.
_FAINTEST_EDGE = 0.01
_FAINTEST_SPOT = 0.12
# Little lies beyond the front of a shallow lesion, so the surround counts as this many cells more.
_HALO_CELLS = 200


def radiology_features(sections: Sequence[Section], backend: Backend) -> Floats:
    """Measure the radiologists' features in every slice of the sections.

    Returns
    -------
    ndarray
        A row a slice, of 16 finite values. docs/features.md defines them, in this order.
    """
    rows = [_measure(patches, backend) for patches in lesion_patches(sections, backend)]
    return np.concatenate([np.empty((0, 16)), *rows])


class _Zone(NamedTuple):
    """A zone's size in each patch, and its means, with grey levels in spreads.

    Attributes
    ----------
    fine, coarse
        The strength of edges in the two views.
    along
        The fine strength where edges run round the ellipse, and minus that where they cross it.
    """

    cells: Floats
    grey: Floats
    fine: Floats
    coarse: Floats
    along: Floats

    def mean(self, total: Floats) -> Floats:
        return total / np.maximum(self.cells, 1)


def _measure(patches: Patches, backend: Backend) -> Floats:
    fine, coarse, inside, seen, planes = patches
    lesion = shape_sums(inside, region_table(planes, np.ones(len(planes))), backend)
    table = _fit_ellipses(planes, lesion)
    sums = backend.to_host(backend.zone_sums(fine, coarse, inside, seen, table, _zone_table()))

    spread, squares, cubes, body_in_line, outline_in_line = sums[:, -1].T
    cells, *totals = sums[:, :-1].T
    grey, strength, coarse_strength, along = totals / np.maximum(cells, 1)
    faint = _FAINTEST_EDGE * spread
    _, body, outline, margin, core, rim, surround, front, beyond_front, behind, flanks = map(
        _Zone, cells, grey / spread, strength + faint, coarse_strength + faint, along
    )
    trust = beyond_front.cells / (beyond_front.cells + _HALO_CELLS)
    beyond = trust * beyond_front.grey + (1 - trust) * surround.grey
    power = body.mean(squares) + _FAINTEST_SPOT * _FAINTEST_SPOT
    features = {
        "orientation": _balance(np.sqrt(table["yy"]), np.sqrt(table["xx"])),
        "margin_circumscription": margin.along / margin.fine,
        "margin_continuity": outline.mean(outline_in_line) / outline.fine,
        "margin_sharpness": outline.coarse * RADIUS / spread,
        "margin_prominence": _balance(outline.fine, surround.fine),
        "margin_irregularity": np.sqrt(1 - lesion.region.area / lesion.hull.area),
        "echo_level": body.grey - surround.grey,
        "echo_heterogeneity": _balance(body.coarse, surround.coarse),
        "echo_striation": body.mean(body_in_line) / body.fine,
        "echo_foci": body.mean(cubes) / (power * np.sqrt(power)),
        "posterior_echo": behind.grey - flanks.grey,
        "posterior_step": behind.grey - core.grey,
        "rim_echo": rim.grey - core.grey,
        "rim_texture": _balance(rim.coarse, core.coarse),
        "surround_halo": front.grey - beyond,
        "surround_draping": front.along / front.fine,
    }
    return np.column_stack(list(features.values()))


def _balance(one: Floats, other: Floats) -> Floats:
    """Compare positive numbers on a scale from −1 to 1, which has no outliers."""
    return (one - other) / (one + other)


def _fit_ellipses(planes: Integers, lesion: ShapeSums) -> np.ndarray:
    """Fit the cells as unit squares, whose own variance of 1/12 gives even a line some width."""
    table = np.empty(len(planes), PATCH)
    table["start"], table["rows"], table["cols"] = planes.T
    y, x, yy, xx, xy = lesion.moments / lesion.region.area
    table["y"], table["x"] = y, x
    table["yy"], table["xx"], table["xy"] = yy - y * y + 1 / 12, xx - x * x + 1 / 12, xy - y * x
    return table


def _zone_table() -> Integers:
    names = list(_ZONES)
    return np.array(
        [
            (round(inner * _A_RADIUS), round(outer * _A_RADIUS), place, names.index(wider or name))
            for name, (inner, outer, place, wider) in _ZONES.items()
        ]
    )
