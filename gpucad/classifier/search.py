"""Choosing the features, the SVM's parameters and the pooling, on folds that keep groups whole."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import product

import numpy as np
from scipy.special import expit

from gpucad.arrays import Floats, Mask
from gpucad.classifier.calibration import fit_sigmoid
from gpucad.classifier.cohort import Cohort
from gpucad.classifier.options import TrainingOptions
from gpucad.classifier.pooling import pool
from gpucad.classifier.solver import Parameters, balanced
from gpucad.classifier.splits import Choice, Split, inner_folds, out_of_fold, split
from gpucad.classifier.standouts import LONG
from gpucad.classifier.svm import Library
from gpucad.words import SvmKernel

_GRIDS: dict[SvmKernel, tuple[tuple[float, ...], tuple[float, ...]]] = {  # costs, sharpnesses
    "linear": ((0.003, 0.03, 0.3, 3.0), (1.0,)),
    "poly": ((0.03, 0.3, 3.0), (0.06, 0.25, 1.0)),
    "rbf": ((0.5, 2.0, 10.0, 50.0), (0.06, 0.25, 1.0)),
    "sigmoid": ((0.5, 2.0, 10.0, 50.0), (0.015, 0.06, 0.25)),
}
_CLOSEST_FIT, _GROUPS_A_UNIT = 3.0, 100
_POOLINGS = (None, 8, 3)
_JUDGED_SAMPLES = 50_000
_NEAR_TIE = 1.0  # standard errors


def search(
    cohort: Cohort,
    among: Mask,
    options: TrainingOptions,
    library: Library,
    advance: Callable[[float], object],
) -> Choice:
    """Return the plainest choice that does about as well as the best, on the given cases.

    A choice is judged by the Brier score of its calibrated out-of-fold case decisions, with
    balanced classes. Unlike the AUC, that still tells choices apart once the classes separate.

    Parameters
    ----------
    advance
        Called with each further share of the search that is done.
    """
    judged = cohort.whole(among, _JUDGED_SAMPLES)
    folds = inner_folds(cohort, among, judged, (options.seed, 0))
    budget = min(options.search_samples, options.samples)
    splits = [split(cohort, among & ~fold, budget, options.features) for fold in folds]
    counts, malignant = cohort.counts[judged], cohort.malignant[judged]
    pixels = cohort.pixels[cohort.rows(judged)]
    group = np.unique(cohort.groups[judged], return_inverse=True)[1]

    grid = _smoothest_first(options.kernel, len(np.unique(cohort.groups[among])))
    choices = _plainest_first(splits, grid, long=counts.max() >= LONG)
    poolings = [highest for highest in _POOLINGS if highest is None or highest < counts.max()]
    results = out_of_fold(splits, [fold & judged for fold in folds], choices, library)
    losses = {}
    for choice, decisions in zip(choices, results, strict=True):
        for highest in poolings:
            each = _losses(pool(decisions, pixels, counts, highest), malignant)
            losses[replace(choice, highest=highest)] = np.bincount(group, each)
        advance(1 / len(choices))
    best = min(losses.values(), key=np.sum)
    return next(choice for choice, loss in losses.items() if _near_tie(loss - best))


def _smoothest_first(kernel: SvmKernel, groups: int) -> list[Parameters]:
    """Order a grid by cost × sharpness, which is how closely an SVM may follow its samples.

    The closest fits wait for many groups. On a few hundred they can win within one hospital's
    data, and then lose on another's.
    """
    closest = max(_CLOSEST_FIT, groups / _GROUPS_A_UNIT)
    points = sorted((cost * sharp, sharp, cost) for cost, sharp in product(*_GRIDS[kernel]))
    return [Parameters(kernel, cost, sharp) for fit, sharp, cost in points if fit <= closest]


def _plainest_first(splits: Sequence[Split], grid: list[Parameters], long: bool) -> list[Choice]:
    selections = list(splits[0].columns)
    if all(len(side.columns["t-test"]) == len(side.columns["all"]) for side in splits):
        selections.remove("all")
    return [
        Choice(selection, parameters, focused)
        for focused in ([False, True] if long else [False])
        for selection in selections
        for parameters in grid
    ]


def _losses(decisions: Floats, malignant: Mask) -> Floats:
    slope, intercept = fit_sigmoid(decisions, malignant)
    return balanced(malignant) * (expit(slope * decisions + intercept) - malignant) ** 2


def _near_tie(excess: Floats) -> bool:
    """Whether the groups' losses above the best choice's could add up to so much by chance."""
    return bool(excess.sum() <= _NEAR_TIE * np.sqrt(len(excess)) * excess.std())
