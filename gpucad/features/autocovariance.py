"""Normalised autocovariance from a backend's sums."""

import numpy as np

from gpucad.arrays import Floats, Integers


def autocovariance_features(sums: Integers) -> Floats:
    """Return A(dx, dy) / A(0, 0) for 24 lags, from each sample's pairs, Σ(a + b) and Σab."""
    pairs, total, products = np.moveaxis(sums.reshape(len(sums), 25, 3), 2, 0)
    # Moving the origin to the grey level nearest the mean is exact in integers, and leaves the
    # float steps nothing large to cancel.
    origin = (total[:, :1] + pairs[:, :1]) // (2 * pairs[:, :1])
    products = products - origin * total + origin * origin * pairs
    total = total - 2 * origin * pairs
    mean = total[:, :1] / (2 * pairs[:, :1])
    covariance = (products - mean * total + mean * mean * pairs) / np.maximum(pairs, 1)
    variance = covariance[:, :1]
    return covariance[:, 1:] / np.where(variance > 0, variance, np.inf)
