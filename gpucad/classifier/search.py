"""Choosing the features, the SVM's parameters and the pooling, on folds that keep groups whole.

On a few hundred cases most differences between choices are noise, and taking the very best does
worse on new cases than not searching at all. So choices come in an order of preference, and a
later one must win by some standard errors.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import replace
from itertools import repeat
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy.special import expit

from gpucad.arrays import Floats, Mask
from gpucad.classifier.calibration import fit_sigmoid
from gpucad.classifier.cohort import Cohort
from gpucad.classifier.model import Selection
from gpucad.classifier.options import TrainingOptions
from gpucad.classifier.pooling import pool
from gpucad.classifier.solver import Parameters, balanced
from gpucad.classifier.splits import Choice, Split, inner_folds, out_of_fold, split
from gpucad.classifier.standouts import LONG
from gpucad.classifier.svm import Library, standardisation
from gpucad.words import SvmKernel

# Each group's loss under each choice, the preferred choice first.
Losses: TypeAlias = dict[Choice, Floats]

# (cost, sharpness), from the smoothest SVM to the one that follows its samples most closely.
_SMOOTH: dict[SvmKernel, list[tuple[float, float]]] = {
    "linear": [(0.003, 1.0), (0.03, 1.0), (0.3, 1.0)],
    "poly": [(0.3, 0.06), (3.0, 0.06), (1.0, 0.25)],
    "rbf": [(0.5, 0.06), (0.5, 0.25), (2.0, 0.25), (2.0, 1.0), (10.0, 0.25)],
    "sigmoid": [(2.0, 0.015), (2.0, 0.06), (10.0, 0.06), (50.0, 0.06)],
}
_CLOSE: dict[SvmKernel, list[tuple[float, float]]] = {
    "linear": [(1.0, 1.0)],
    "poly": [(3.0, 0.25), (1.0, 1.0)],
    "rbf": [(25.0, 0.25), (25.0, 1.0), (10.0, 4.0)],
    "sigmoid": [(100.0, 0.06), (10.0, 0.25)],
}
_POOLINGS = (None, 8, 3)
_JUDGED_SAMPLES = 50_000
_COLLINEAR = 0.1  # the median eigenvalue of a correlation matrix, which is 1 for unrelated features

# By how many standard errors a choice may trail the best and still be preferred.
_SELECTION_LEEWAY: dict[Selection, float] = {"portable": 2.0, "all": 0.25, "t-test": 0.25}
_SMOOTH_LEEWAY, _COLLINEAR_LEEWAY = 0.5, 2.0


class _Grid(NamedTuple):
    """An SVM's parameters in order of preference, and the leeway that an earlier one gets."""

    points: list[Parameters]
    leeway: float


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

    grids = _grids(split(cohort, among, budget, options.features), options)
    if all(len(side.columns["t-test"]) == len(side.columns["all"]) for side in splits):
        del grids["all"]
    choices = [
        Choice(selection, parameters, focused)
        for focused in ([False, True] if counts.max() >= LONG else [False])
        for selection, grid in grids.items()
        for parameters in grid.points
    ]
    poolings = [highest for highest in _POOLINGS if highest is None or highest < counts.max()]
    results = out_of_fold(splits, [fold & judged for fold in folds], choices, library)
    families: dict[tuple[bool, Selection, int | None], Losses] = defaultdict(dict)
    for choice, decisions in zip(choices, results, strict=True):
        for highest in poolings:
            each = _losses(pool(decisions, pixels, counts, highest), malignant)
            family = families[choice.focused, choice.selection, highest]
            family[replace(choice, highest=highest)] = np.bincount(group, each)
        advance(1 / len(choices))

    finalists: Losses = {}
    for (_, selection, _), family in families.items():
        finalist = _preferred(family, repeat(grids[selection].leeway))
        finalists[finalist] = min(family.values(), key=np.sum)
    return _preferred(finalists, (_SELECTION_LEEWAY[choice.selection] for choice in finalists))


def _grids(everyone: Split, options: TrainingOptions) -> dict[Selection, _Grid]:
    """Give each selection its grid, smoothest first.

    The portable features are for other hospitals' data, and get only the smooth points. Nearly
    collinear features, as both papers' are, start from a closer fit: a very smooth SVM cannot see
    the small differences between them.
    """
    smooth, close = _SMOOTH[options.kernel], _CLOSE[options.kernel]
    grids = {}
    for selection, columns in everyone.columns.items():
        if selection == "portable":
            points, leeway = smooth, _SMOOTH_LEEWAY
        elif _is_collinear(everyone.cohort.values[np.ix_(everyone.rows, columns)]):
            points, leeway = [close[0], *smooth[::-1], *close[1:]], _COLLINEAR_LEEWAY
        else:
            points, leeway = smooth + close, _SMOOTH_LEEWAY
        capped = dict.fromkeys((min(cost, options.max_cost), sharp) for cost, sharp in points)
        grids[selection] = _Grid([Parameters(options.kernel, *point) for point in capped], leeway)
    return grids


def _is_collinear(values: Floats) -> bool:
    mean, scale = standardisation(values)
    spreads = np.linalg.svd((values - mean) / scale, compute_uv=False) ** 2 / len(values)
    return bool(np.median(spreads) < _COLLINEAR)


def _losses(decisions: Floats, malignant: Mask) -> Floats:
    slope, intercept = fit_sigmoid(decisions, malignant)
    return balanced(malignant) * (expit(slope * decisions + intercept) - malignant) ** 2


def _preferred(losses: Losses, leeways: Iterable[float]) -> Choice:
    """Return the first choice that trails the best by no more standard errors than its leeway."""
    best = min(losses.values(), key=np.sum)
    return next(
        choice
        for (choice, loss), leeway in zip(losses.items(), leeways, strict=False)
        if (loss - best).sum() <= leeway * np.sqrt(len(loss)) * (loss - best).std()
    )
