"""Telling whether a case looks like the training data at all.

Far from its support vectors an RBF SVM answers with its bias, which says nothing about the case.
"""

from dataclasses import dataclass

import numpy as np

from gpucad.arrays import Floats
from gpucad.classifier.blocks import blockwise

_SHRINKAGE = 0.1
_SPACING_FACTOR = 2.0


@dataclass(frozen=True, eq=False)
class Extent:
    """Where samples lie, in all the features of their recipe.

    Attributes
    ----------
    centre, scale
        Standardise a sample.
    whitening
        Turns a standardised sample into one whose length is its distance from the centre.
    """

    centre: Floats
    scale: Floats
    whitening: Floats

    def distances(self, values: Floats, first_row: int = 0) -> Floats:
        """Return each sample's distance: about 1 for a typical training sample."""
        standard = (values - self.centre) / self.scale
        return blockwise(lambda z: np.linalg.norm(z @ self.whitening, axis=1), standard, first_row)


@dataclass(frozen=True, eq=False)
class Familiar:
    """What a model accepts without asking for a review.

    Attributes
    ----------
    limit
        The greatest mean distance of a case's samples.
    spacing
        The least and greatest pixel size within a slice, in mm. None if training knew none.
    """

    extent: Extent
    limit: float
    spacing: tuple[float, float] | None


def fit_extent(values: Floats) -> Extent:
    """Fit a Mahalanobis distance, shrunk so that nearly collinear features do not dominate it."""
    centre = values.mean(axis=0)
    scale = np.where(np.ptp(values, axis=0) > 0, values.std(axis=0), 1.0)
    standard = (values - centre) / scale
    width = values.shape[1]
    covariance = standard.T @ standard / len(values) + _SHRINKAGE * np.eye(width)
    whitening = np.linalg.inv(np.linalg.cholesky(covariance)).T
    return Extent(centre, scale, np.ascontiguousarray(whitening) / np.sqrt(width))


def distance_limit(held_out: Floats) -> float:
    """Set the limit from the distances of training cases, each measured from the other folds."""
    return float(2 * np.quantile(held_out, 0.95))


def spacing_limits(spacings: Floats) -> tuple[float, float] | None:
    """Widen the range of the training cases' pixel sizes."""
    known = spacings[np.isfinite(spacings)]
    if not len(known):
        return None
    return float(known.min() / _SPACING_FACTOR), float(known.max() * _SPACING_FACTOR)
