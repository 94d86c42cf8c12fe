"""Putting features on one scale, and taking out what they have in common."""

import numpy as np

from gpucad.arrays import Floats

_SHRINKAGE = 0.03  # a direction with less variance than this is mostly noise
_COLLINEAR = 0.1  # a correlation matrix's median eigenvalue, which is 1 for unrelated features


def standardisation(values: Floats) -> tuple[Floats, Floats]:
    """Return each feature's mean and standard deviation, with 1 for that of a constant."""
    return values.mean(axis=0), np.where(np.ptp(values, axis=0) > 0, values.std(axis=0), 1.0)


def is_collinear(values: Floats) -> bool:
    """Whether most of the features nearly repeat others, as those of both papers do."""
    mean, scale = standardisation(values)
    variances = np.linalg.svd((values - mean) / scale, compute_uv=False) ** 2 / len(values)
    return bool(np.median(variances) < _COLLINEAR)


def whitening(standard: Floats) -> Floats:
    """Return a matrix that decorrelates standardised samples and leaves their mean square 1."""
    covariance = standard.T @ standard / len(standard) + _SHRINKAGE * np.eye(standard.shape[1])
    matrix = np.ascontiguousarray(np.linalg.inv(np.linalg.cholesky(covariance)).T)
    return matrix / (np.sqrt(np.mean((standard @ matrix) ** 2)) or 1.0)
