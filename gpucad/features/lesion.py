"""The radiologists' features of one slice: orientation, margin, echo pattern and what lies behind.

They are measured on a patch in which every lesion has the same size, so zoom does not matter.
Each is a ratio, or a difference over the spread of the patch's grey levels, so neither does gain.
Only integers and ``+ - * / sqrt`` in a fixed order are used, so every machine gets the same bits.
"""

from math import nan, sqrt

import numpy as np

from gpucad.arrays import Floats, Mask, Pixels
from gpucad.features.radiology.edges import Edges, find_edges
from gpucad.features.radiology.ellipse import fit_ellipse
from gpucad.features.radiology.patch import RADIUS, lesion_patch
from gpucad.features.radiology.zones import Zone, find_zones, mean
from gpucad.features.recipes import RADIOLOGY
from gpucad.features.shape import solidity

# Shares of the spread. Fainter edges and spots than these depend on where a scanner puts black.
_FAINTEST_EDGE = 0.01
_FAINTEST_SPOT = 0.12
# Little lies beyond the front of a shallow lesion, so the surround counts as this many cells more.
_HALO_CELLS = 200


def lesion_features(
    pixels: Pixels,
    mask: Mask,
    spacing: tuple[float, float] = (nan, nan),
    tissue: Mask | None = None,
) -> Floats:
    """Measure what a radiologist reads from one slice of a lesion.

    Parameters
    ----------
    pixels
        The whole slice, with the probe at row 0.
    mask
        The lesion, with at least one pixel set.
    spacing
        A pixel's height and width. Only their ratio matters; NaN means that they are equal.
    tissue
        Where the pixels may be measured. None means everywhere.

    Returns
    -------
    ndarray
        Finite values, in the order of ``recipes.RADIOLOGY``. docs/features.md defines them.
    """
    patch = lesion_patch(pixels, mask, spacing, tissue)
    ellipse = fit_ellipse(patch.inside)
    zones = find_zones(patch, ellipse)
    fine, coarse = find_edges(patch.fine, patch.seen), find_edges(patch.coarse, patch.seen)
    spread = max(_deviation(patch.fine.take(zones.context)), 1.0)

    def grey(zone: Zone) -> float:
        return mean(patch.fine.take(zone)) / spread

    def strength(edges: Edges, zone: Zone) -> float:
        return mean(edges.strength.take(zone)) + _FAINTEST_EDGE * spread

    def roughness(edges: Edges, zone: Zone, other: Zone) -> float:
        return _balance(strength(edges, zone), strength(edges, other))

    def concentricity(zone: Zone) -> float:
        return mean(fine.along(ellipse, zone)) / strength(fine, zone)

    def alignment(zone: Zone) -> float:
        return mean(fine.in_line(zone)) / strength(fine, zone)

    core, surround, behind = grey(zones.core), grey(zones.surround), grey(zones.behind)
    trust = len(zones.beyond_front) / (len(zones.beyond_front) + _HALO_CELLS)
    beyond = trust * grey(zones.beyond_front) + (1 - trust) * surround
    spots = (patch.fine.take(zones.body) - patch.coarse.take(zones.body)) / spread
    values = {
        "orientation": _balance(ellipse.half_height, ellipse.half_width),
        "margin_circumscription": concentricity(zones.margin),
        "margin_continuity": alignment(zones.outline),
        "margin_sharpness": strength(coarse, zones.outline) * RADIUS / spread,
        "margin_prominence": roughness(fine, zones.outline, zones.surround),
        "margin_irregularity": sqrt(1 - solidity(patch.inside)),
        "echo_level": grey(zones.body) - surround,
        "echo_heterogeneity": roughness(coarse, zones.body, zones.surround),
        "echo_striation": alignment(zones.body),
        "echo_foci": _skewness(spots),
        "posterior_echo": behind - grey(zones.flanks),
        "posterior_step": behind - core,
        "rim_echo": grey(zones.rim) - core,
        "rim_texture": roughness(coarse, zones.rim, zones.core),
        "surround_halo": grey(zones.front) - beyond,
        "surround_draping": concentricity(zones.front),
    }
    return np.array([values[name] for name in RADIOLOGY])


def _balance(one: float, other: float) -> float:
    """Compare two positive numbers on a scale from −1 to 1, which has no outliers."""
    return (one - other) / (one + other)


def _deviation(values: Floats) -> float:
    centred = values - mean(values)
    return sqrt(mean(centred * centred))


def _skewness(spots: Floats) -> float:
    power = mean(spots * spots) + _FAINTEST_SPOT * _FAINTEST_SPOT
    return mean(spots * spots * spots) / (power * sqrt(power))
