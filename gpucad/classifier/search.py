"""Choosing the features, the SVM's parameters and the pooling, on folds that keep groups whole.

On a few hundred cases most differences between choices are noise, and taking the very best does
worse on new cases than not searching at all. So choices come in an order of preference, and a
later one must win by some standard errors.
"""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from typing import TypeAlias

import numpy as np
from scipy.special import expit

from gpucad.arrays import Floats, Mask
from gpucad.classifier.calibration import fit_sigmoid
from gpucad.classifier.cohort import Cohort
from gpucad.classifier.model import Selection
from gpucad.classifier.options import TrainingOptions
from gpucad.classifier.pooling import pool
from gpucad.classifier.scaling import is_collinear
from gpucad.classifier.solver import Parameters, balanced
from gpucad.classifier.splits import Choice, Split, inner_folds, out_of_fold, split
from gpucad.classifier.standouts import LONG
from gpucad.classifier.svm import Library
from gpucad.words import SvmKernel

# Each group's loss under each choice, the preferred choice first.
Losses: TypeAlias = dict[Choice, Floats]

# (cost, sharpness) for the portable features, smoothest first. They are meant for other hospitals'
# data, where SVMs that follow their samples more closely do worse.
_PORTABLE_GRIDS: dict[SvmKernel, list[tuple[float, float]]] = {
    "linear": [(0.003, 1), (0.03, 1), (0.3, 1)],
    "poly": [(0.3, 0.06), (3, 0.06), (1, 0.25)],
    "rbf": [(0.5, 0.06), (0.5, 0.25), (2, 0.25), (2, 1), (10, 0.25)],
    "sigmoid": [(2, 0.015), (2, 0.06), (10, 0.06), (50, 0.06)],
}
# For other features: a moderate point, then smoother ones, then closer ones.
_GRIDS: dict[SvmKernel, list[tuple[float, float]]] = {
    "linear": [(0.03, 1), (0.003, 1), (0.3, 1), (3, 1)],
    "poly": [(3, 0.06), (0.3, 0.06), (1, 0.25), (1, 1)],
    "rbf": [(2, 0.25), (0.5, 0.25), (0.5, 0.06), (10, 0.25), (2, 1), (25, 1), (10, 4)],
    "sigmoid": [(10, 0.06), (2, 0.06), (2, 0.015), (50, 0.06), (10, 0.25)],
}
_POOLINGS = (None, 8, 3)
_JUDGED_SAMPLES = 50_000

# By how many standard errors a point of a grid, or a selection, may trail the best and still be
# preferred.
_GRID_LEEWAY: dict[Selection, float] = {"portable": 0.5, "all": 2.0, "t-test": 2.0}
_SELECTION_LEEWAY: dict[Selection, float] = {"portable": 2.0, "all": 1.0, "t-test": 1.0}


def search(
    cohort: Cohort,
    among: Mask,
    options: TrainingOptions,
    library: Library,
    advance: Callable[[float], object],
) -> Choice:
    """Return the most preferred choice that does about as well as the best, on the given cases.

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

    everyone = split(cohort, among, budget, options.features)
    grids = {
        selection: _grid(everyone, selection, options.kernel) for selection in everyone.columns
    }
    if all(len(side.columns["t-test"]) == len(side.columns["all"]) for side in splits):
        del grids["all"]
    choices = [
        Choice(selection, parameters, focused)
        for focused in ([False, True] if counts.max() >= LONG else [False])
        for selection, grid in grids.items()
        for parameters in grid
    ]
    poolings = [highest for highest in _POOLINGS if highest is None or highest < counts.max()]
    results = out_of_fold(splits, [fold & judged for fold in folds], choices, library)
    families: dict[object, Losses] = defaultdict(dict)
    for choice, decisions in zip(choices, results, strict=True):
        for highest in poolings:
            each = _losses(pool(decisions, pixels, counts, highest), malignant)
            family = families[choice.focused, choice.selection, highest]
            family[replace(choice, highest=highest)] = np.bincount(group, each).astype(np.float64)
        advance(1 / len(choices))

    finalists = {
        _preferred(family, _GRID_LEEWAY): min(family.values(), key=np.sum)
        for family in families.values()
    }
    focused = min(finalists, key=lambda choice: finalists[choice].sum()).focused
    alike = {choice: loss for choice, loss in finalists.items() if choice.focused == focused}
    return _preferred(alike, _SELECTION_LEEWAY)


def _grid(everyone: Split, selection: Selection, kernel: SvmKernel) -> list[Parameters]:
    points = (_PORTABLE_GRIDS if selection == "portable" else _GRIDS)[kernel]
    whiten = is_collinear(
        everyone.cohort.values[np.ix_(everyone.rows, everyone.columns[selection])]
    )
    return [Parameters(kernel, float(cost), sharpness, whiten) for cost, sharpness in points]


def _losses(decisions: Floats, malignant: Mask) -> Floats:
    slope, intercept = fit_sigmoid(decisions, malignant)
    return balanced(malignant) * (expit(slope * decisions + intercept) - malignant) ** 2


def _preferred(losses: Losses, leeway: dict[Selection, float]) -> Choice:
    """Return the first choice that trails the best by no more standard errors than its leeway."""
    best = min(losses.values(), key=np.sum)
    return next(
        choice
        for choice, loss in losses.items()
        if (loss - best).sum()
        <= leeway[choice.selection] * np.sqrt(len(loss)) * (loss - best).std()
    )
