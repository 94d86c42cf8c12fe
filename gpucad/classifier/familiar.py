"""Telling whether a case looks like the training data at all.

Far from its support vectors an RBF SVM answers with its bias, which says nothing about the case.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gpucad.arrays import Floats
from gpucad.classifier.repeatable_products import blockwise
from gpucad.classifier.scaling import standardisation, whitening
from gpucad.features.recipes import columns_of

# These span orders of magnitude between ordinary scans, so they are compared by their ratios.
_LOGARITHMIC = columns_of(["laws", "laws_3d", "convex_deficit", "convex_deficit_3d"])
_DISTANCE_FACTOR = 2.0
# These are measured in pixels, so a zoom moves them as far as a diagnosis does.
_IN_PIXELS = columns_of(("lbp", "laws", "autocovariance", "convex_deficit"))
_SPACING_FACTOR = 1.15
_ODD_SPACINGS = 0.02  # at each end: a few odd scans teach nothing about their pixel size
_ROUGHNESS_FACTOR = 1.5
_ALLOWED_ROUGHNESS = 1.25  # above unfiltered speckle, and below the √2 of white noise


@dataclass(frozen=True, eq=False)
class Extent:
    """Where samples lie, in the features that a model compares.

    Attributes
    ----------
    knee
        Where positive, a feature x is first replaced by asinh(x / knee).
    centre, scale
        Then standardise it.
    whitening
        Turns a standardised sample into one whose length is its distance from the centre.
    """

    knee: Floats
    centre: Floats
    scale: Floats
    whitening: Floats

    def standardise(self, values: Floats) -> Floats:
        """Return each feature's offset from the centre, in standard deviations."""
        return (_compress(values, self.knee) - self.centre) / self.scale

    def distances(self, values: Floats, first_row: int = 0) -> Floats:
        """Return each sample's distance: about 1 for a typical training sample."""

        def lengths(block: Floats) -> Floats:
            return np.linalg.norm(self.standardise(block) @ self.whitening, axis=1)

        return blockwise(lengths, values, first_row)


@dataclass(frozen=True, eq=False)
class Familiar:
    """What a model accepts without asking for a review.

    Attributes
    ----------
    limit
        The greatest mean distance of a case's samples.
    spacing
        The least and greatest pixel size within a slice, in mm. None if training knew none, or
        no feature depends on it.
    roughness
        The greatest of a scan, above which it is noise or print. None in a version-1 model.
    """

    extent: Extent
    limit: float
    spacing: tuple[float, float] | None
    roughness: float | None = None


def fit_extent(values: Floats, names: Sequence[str]) -> Extent:
    """Fit a shrunk Mahalanobis distance."""
    knee = np.where(np.isin(names, _LOGARITHMIC), np.median(np.abs(values), axis=0) / 2, 0.0)
    values = _compress(values, knee)
    centre, scale = standardisation(values)
    matrix = whitening((values - centre) / scale)
    return Extent(knee, centre, scale, matrix / np.sqrt(len(names)))


def distance_limit(held_out: Floats) -> float:
    """Set the limit from the distances of training cases, each measured from the other folds."""
    return float(_DISTANCE_FACTOR * np.quantile(held_out, 0.95))


def spacing_limits(spacings: Floats, features: Sequence[str]) -> tuple[float, float] | None:
    """Return the pixel sizes at which features mean what they meant in training."""
    known = spacings[np.isfinite(spacings) & (spacings > 0)]
    if not len(known) or set(features).isdisjoint(_IN_PIXELS):
        return None
    low = np.quantile(known, _ODD_SPACINGS, method="lower")
    high = np.quantile(known, 1 - _ODD_SPACINGS, method="higher")
    return float(low / _SPACING_FACTOR), float(high * _SPACING_FACTOR)


def roughness_limit(roughness: Floats) -> float:
    """Allow what any B-mode image has, and more if the training scans were rougher."""
    return max(
        float(_ROUGHNESS_FACTOR * np.quantile(np.nan_to_num(roughness), 0.95)), _ALLOWED_ROUGHNESS
    )


def _compress(values: Floats, knee: Floats) -> Floats:
    compressed, bent = values.copy(), knee > 0
    compressed[:, bent] = np.arcsinh(values[:, bent] / knee[bent])
    return compressed
