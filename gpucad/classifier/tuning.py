"""Choosing the features, the SVM's parameters and the pooling, on folds that keep groups whole.

On a few hundred cases most differences between choices are noise, and taking the very best does
worse on new cases than not searching at all. So choices come in an order of preference, and a
later one must win by some standard errors.
"""

import os
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from itertools import product
from typing import TypeAlias

import numpy as np
from scipy.special import expit

from gpucad.arrays import Floats, Integers, Mask
from gpucad.choices import SvmKernel
from gpucad.classifier.batches import owners
from gpucad.classifier.calibration import fit_sigmoid
from gpucad.classifier.cohort import LONG_CASE, Cohort
from gpucad.classifier.covariates import covariate_features
from gpucad.classifier.folds import deal_folds
from gpucad.classifier.model import APPEARANCE, OTHER_ORGAN, Selection
from gpucad.classifier.options import TrainingOptions
from gpucad.classifier.pooling import pool
from gpucad.classifier.scaling import is_collinear
from gpucad.classifier.selection import contrast, select
from gpucad.classifier.solver import LOOSE, SvmParameters, balanced, fit_svm
from gpucad.classifier.svm import Library, Svm, decider
from gpucad.features.recipes import PORTABLE, RADIOLOGY

# Each group's loss under each choice, the preferred choice first.
Losses: TypeAlias = dict["Choice", Floats]

# (cost, sharpness) for the portable features and for folds by hospital, smoothest first. They are
# meant for other hospitals' data, where SVMs that follow their samples more closely do worse.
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
# The network's one column sums up a whole picture, and would be outvoted by 16 that overlap.
_APPEARANCE_EMPHASIS = 2.5
_FOLDS = 5
_MOST_THREADS = 4  # each holds a kernel cache
_POOLINGS = (None, 8, 3)
_JUDGED_SAMPLES = 50_000

# By how many standard errors a point of a grid, or a selection, may trail the best and still be
# preferred.
_GRID_LEEWAY: dict[Selection, float] = {"portable": 0.5, "all": 2.0, "t-test": 2.0}
_HOSPITAL_LEEWAY = dict.fromkeys(_GRID_LEEWAY, _GRID_LEEWAY["portable"])
_SELECTION_LEEWAY: dict[Selection, float] = {"portable": 2.0, "all": 1.0, "t-test": 1.0}


@dataclass(frozen=True)
class Choice:
    """What the search decides.

    Attributes
    ----------
    focused
        Whether a long malignant case is fitted on only its outlier slices.
    highest
        The pooling: how many of a case's highest decisions are averaged, or None for all.
    """

    selection: Selection
    parameters: SvmParameters
    focused: bool = False
    highest: int | None = None


@dataclass(frozen=True, eq=False)
class Split:
    """Training cases, with all that is fitted on them before an SVM is.

    Attributes
    ----------
    rows, focused_rows
        The samples to fit on.
    columns
        The features that each kind of selection keeps, the preferred kind first.
    """

    cohort: Cohort
    rows: Integers
    focused_rows: Integers
    columns: Mapping[Selection, Integers]

    def rows_for(self, choice: Choice) -> Integers:
        """Return the samples that a choice is fitted on."""
        return self.focused_rows if choice.focused else self.rows

    def features(self, choice: Choice) -> tuple[str, ...]:
        """Return the names of the columns that a choice is fitted on."""
        return tuple(self.cohort.names[column] for column in self.columns[choice.selection])

    def fit(self, choice: Choice, library: Library, tolerance: float) -> Svm:
        """Fit an SVM in which cases weigh the same, and their samples by counted pixels."""
        cohort, rows = self.cohort, self.rows_for(choice)
        case, pixels = owners(cohort.counts)[rows], cohort.pixels[rows]
        values = cohort.values[np.ix_(rows, self.columns[choice.selection])]
        weights = pixels / np.bincount(case, pixels)[case]
        emphasis = np.where(np.equal(self.features(choice), APPEARANCE), _APPEARANCE_EMPHASIS, 1)
        return fit_svm(
            values, cohort.malignant[case], weights, choice.parameters, library, tolerance, emphasis
        )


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
    splits = [split(cohort, among & cohort.apart_from(fold), budget, options) for fold in folds]
    counts, malignant = cohort.counts[judged], cohort.malignant[judged]
    pixels = cohort.pixels[cohort.rows(judged)]
    group = np.unique(cohort.groups[judged], return_inverse=True)[1]

    everyone = split(cohort, among, budget, options)
    grids = {selection: _grid(everyone, selection, options) for selection in everyone.columns}
    if options.select and all(
        len(side.columns["t-test"]) == len(side.columns["all"]) for side in splits
    ):
        del grids["all"]
    choices = [
        Choice(selection, parameters, focused)
        for focused in ([False, True] if counts.max() >= LONG_CASE else [False])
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

    leeway = _GRID_LEEWAY if options.hold_out is None else _HOSPITAL_LEEWAY
    finalists = {
        _preferred(family, leeway): min(family.values(), key=np.sum) for family in families.values()
    }
    focused = min(finalists, key=lambda choice: finalists[choice].sum()).focused
    alike = {choice: loss for choice, loss in finalists.items() if choice.focused == focused}
    return _preferred(alike, _SELECTION_LEEWAY)


def split(cohort: Cohort, among: Mask, budget: int, options: TrainingOptions) -> Split:
    """Draw samples from the given cases, and select among the features that are allowed."""
    added = np.isin(cohort.names, covariate_features(cohort.covariates))
    names = set(options.features or cohort.names) - {OTHER_ORGAN}
    allowed = np.flatnonzero(np.isin(cohort.names, list(names)) & ~added)
    selections: dict[Selection, Integers] = {}
    if options.select and names.issuperset(RADIOLOGY):
        selections["portable"] = allowed[np.isin(cohort.names, PORTABLE)[allowed]]
    selections["all"] = allowed
    if options.select:
        means = cohort.means[among][:, allowed]
        tested = contrast(means, cohort.malignant[among], cohort.groups[among])
        selections["t-test"] = allowed[select(tested.p_values)]
    columns = {name: np.r_[kept, np.flatnonzero(added)] for name, kept in selections.items()}

    # Every slice of a benign case is benign: its outliers, and as many of its ordinary slices.
    outliers = cohort.draw(among, budget * 2 // 3, cohort.outliers)
    ordinary = cohort.draw(among & ~cohort.malignant, len(outliers) // 2, ~cohort.outliers)
    return Split(cohort, cohort.draw(among, budget), np.union1d(outliers, ordinary), columns)


def inner_folds(cohort: Cohort, among: Mask, judged: Mask, seed: Sequence[int]) -> list[Mask]:
    """Split the given cases into folds, each of which holds some of the ``judged`` ones.

    They are the hospitals, if the cases have enough of them.
    """
    if hospitals := cohort.hospital_folds(among):
        return [fold for fold in hospitals if (fold & judged).any()]
    rng = np.random.default_rng(seed)
    fold = np.full(len(among), -1)
    fold[among] = deal_folds(
        cohort.groups[among], cohort.malignant[among], judged[among], _FOLDS, rng
    )
    return [fold == number for number in np.unique(fold[judged])]


def out_of_fold(
    splits: Sequence[Split], held_out: Sequence[Mask], choices: Sequence[Choice], library: Library
) -> Iterator[Floats]:
    """Yield each choice's decisions for the held-out cases' samples, in the cohort's order."""
    cohort = splits[0].cohort
    rows = [cohort.rows(cases) for cases in held_out]
    order = np.argsort(np.concatenate(rows))

    def decide(job: tuple[Choice, int]) -> Floats:
        choice, fold = job
        svm = splits[fold].fit(choice, library, LOOSE)
        values = cohort.values[np.ix_(rows[fold], splits[fold].columns[choice.selection])]
        return decider(svm, library)(values, 0)

    results = _run(decide, list(product(choices, range(len(splits)))), library)
    for _ in choices:
        yield np.concatenate([next(results) for _ in splits])[order]


def _run(
    decide: Callable[[tuple[Choice, int]], Floats], jobs: list[tuple[Choice, int]], library: Library
) -> Iterator[Floats]:
    """Yield the jobs' results in order. LIBSVM releases the GIL; cuML has one GPU to itself."""
    if library == "cuML":
        yield from map(decide, jobs)
        return
    with ThreadPoolExecutor(min(os.cpu_count() or 1, _MOST_THREADS)) as threads:
        yield from threads.map(decide, jobs)


def _grid(everyone: Split, selection: Selection, options: TrainingOptions) -> list[SvmParameters]:
    kernel, travels = options.kernel, selection == "portable" or options.hold_out is not None
    points = (_PORTABLE_GRIDS if travels else _GRIDS)[kernel]
    whiten = is_collinear(
        everyone.cohort.values[np.ix_(everyone.rows, everyone.columns[selection])]
    )
    return [SvmParameters(kernel, float(cost), sharpness, whiten) for cost, sharpness in points]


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
