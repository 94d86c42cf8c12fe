"""Choosing features by Welch's t-test."""

from dataclasses import dataclass

import numpy as np
from scipy.special import stdtr

from gpucad.arrays import Floats, Integers, Mask

SIGNIFICANCE = 0.05


@dataclass(frozen=True, eq=False)
class Contrast:
    """How each feature differs between the classes. Row 0 is benign and row 1 malignant."""

    means: Floats
    deviations: Floats
    p_values: Floats


def contrast(case_means: Floats, malignant: Mask, groups: Integers) -> Contrast:
    """Run Welch's test on each group's mean within a class.

    A patient's slices are not independent: tested as if they were, every feature would pass.
    Where there is nothing to test, as with a constant feature or a class of one group, p is 1.
    """
    classes = [_group_means(case_means[side], groups[side]) for side in (~malignant, malignant)]
    sizes = np.array([[len(rows)] for rows in classes])
    with np.errstate(divide="ignore", invalid="ignore"):
        means = np.array([rows.sum(axis=0) for rows in classes]) / sizes
        squares = [
            ((rows - mean) ** 2).sum(axis=0) for rows, mean in zip(classes, means, strict=True)
        ]
        variances = np.array(squares) / np.where(sizes > 1, sizes - 1, np.nan)
        errors = variances / sizes
        t = np.abs(means[1] - means[0]) / np.sqrt(errors.sum(axis=0))
        freedom = errors.sum(axis=0) ** 2 / (errors**2 / (sizes - 1)).sum(axis=0)
    p_values = np.where(np.isinf(t), 0.0, 2 * stdtr(freedom, -t))
    testable = (case_means != case_means[:1]).any(axis=0) & ~np.isnan(p_values)
    return Contrast(means, np.sqrt(variances), np.where(testable, p_values, 1.0))


def select(p_values: Floats) -> Mask:
    """Keep the features that pass the test or, if none does, the best."""
    kept = p_values < SIGNIFICANCE
    kept[p_values.argmin()] = True
    return kept


def _group_means(values: Floats, groups: Integers) -> Floats:
    _, group, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    sums = np.zeros((len(sizes), values.shape[1]))
    np.add.at(sums, group, values)
    return sums / sizes[:, np.newaxis]
