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

# Shares of the spread. Fainter edges and spots than these are rounding, as in a black cyst.
_FAINTEST_EDGE = 0.002
_FAINTEST_SPOT = 0.05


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

    def contrast(zone: Zone, other: Zone) -> float:
        return (mean(patch.fine.take(zone)) - mean(patch.fine.take(other))) / spread

    def strength(edges: Edges, zone: Zone) -> float:
        return mean(edges.strength.take(zone)) + _FAINTEST_EDGE * spread

    def roughness(zone: Zone, other: Zone) -> float:
        return _balance(strength(coarse, zone), strength(coarse, other))

    spots = (patch.fine.take(zones.body) - patch.coarse.take(zones.body)) / spread
    values = {
        "orientation": _balance(ellipse.half_height, ellipse.half_width),
        "margin_circumscription": (
            mean(fine.along(ellipse, zones.margin)) / strength(fine, zones.margin)
        ),
        "margin_continuity": mean(fine.in_line(zones.outline)) / strength(fine, zones.outline),
        "margin_sharpness": strength(coarse, zones.outline) * RADIUS / spread,
        "margin_irregularity": sqrt(1 - solidity(patch.inside)),
        "margin_halo": contrast(zones.front, zones.beyond_front),
        "echo_level": contrast(zones.body, zones.surround),
        "echo_heterogeneity": roughness(zones.body, zones.surround),
        "echo_striation": mean(fine.in_line(zones.body)) / strength(fine, zones.body),
        "echo_foci": _skewness(spots),
        "posterior_echo": contrast(zones.behind, zones.flanks),
        "posterior_step": contrast(zones.behind, zones.core),
        "rim_echo": contrast(zones.rim, zones.core),
        "rim_texture": roughness(zones.rim, zones.core),
        "surround_layering": (
            mean(coarse.level.take(zones.surround)) / strength(coarse, zones.surround)
        ),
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
