"""Choosing the SVM's parameters, its features and the pooling, on folds that keep groups whole."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from itertools import product

import numpy as np
from scipy.special import expit

from gpucad.arrays import Floats, Integers, Mask
from gpucad.classifier.batches import owners
from gpucad.classifier.calibration import fit_sigmoid
from gpucad.classifier.cohort import Cohort
from gpucad.classifier.folds import deal_folds
from gpucad.classifier.options import TrainingOptions
from gpucad.classifier.pooling import pool
from gpucad.classifier.selection import contrast, select
from gpucad.classifier.solver import LOOSE, Parameters, balanced, fit_svm
from gpucad.classifier.svm import Library, Svm, decider
from gpucad.words import SvmKernel

FOLDS = 5

_GRIDS: dict[SvmKernel, tuple[tuple[float, ...], tuple[float, ...]]] = {  # costs, sharpnesses
    "linear": ((0.003, 0.03, 0.3, 3.0), (1.0,)),
    "poly": ((0.03, 0.3, 3.0), (0.06, 0.25, 1.0)),
    "rbf": ((0.5, 2.0, 10.0, 50.0), (0.06, 0.25, 1.0)),
    "sigmoid": ((0.5, 2.0, 10.0, 50.0), (0.015, 0.06, 0.25)),
}
_POOLINGS = (None, 8, 3)
_JUDGED_SAMPLES = 50_000
_NEAR_TIE = 1.0  # standard errors
_MOST_THREADS = 4  # each holds a kernel cache


@dataclass(frozen=True)
class Choice:
    """What the search decides.

    Attributes
    ----------
    keep_all
        Whether the t-test is ignored.
    highest
        The pooling: how many of a case's highest decisions are averaged, or None for all.
    """

    parameters: Parameters
    keep_all: bool
    highest: int | None = None


@dataclass(frozen=True, eq=False)
class Split:
    """Training cases, with all that is fitted on them before an SVM is.

    Attributes
    ----------
    rows
        The samples to fit on.
    allowed, passed
        The feature columns that may be used, and those of them that the t-test keeps.
    """

    cohort: Cohort
    rows: Integers
    allowed: Integers
    passed: Integers

    def columns(self, choice: Choice) -> Integers:
        """Return the feature columns that a choice uses."""
        return self.allowed if choice.keep_all else self.passed

    def fit(self, choice: Choice, library: Library, tolerance: float) -> Svm:
        """Fit an SVM in which cases weigh the same, and their samples by counted pixels."""
        cohort = self.cohort
        case, pixels = owners(cohort.counts)[self.rows], cohort.pixels[self.rows]
        weights = pixels / np.bincount(case, pixels)[case]
        values = cohort.values[np.ix_(self.rows, self.columns(choice))]
        return fit_svm(
            values, cohort.malignant[case], weights, choice.parameters, library, tolerance
        )


def split(cohort: Cohort, among: Mask, budget: int, options: TrainingOptions) -> Split:
    """Draw samples from the given cases, and test their features."""
    allowed = np.flatnonzero(np.isin(cohort.names, options.features or cohort.names))
    tested = contrast(
        cohort.means[among][:, allowed], cohort.malignant[among], cohort.groups[among]
    )
    return Split(cohort, cohort.draw(among, budget), allowed, allowed[select(tested.p_values)])


def inner_folds(cohort: Cohort, among: Mask, judged: Mask, seed: Sequence[int]) -> list[Mask]:
    """Split the given cases into folds, each of which holds some of the ``judged`` ones."""
    fold = np.full(len(among), -1)
    fold[among] = deal_folds(
        cohort.groups[among],
        cohort.malignant[among],
        judged[among],
        FOLDS,
        np.random.default_rng(seed),
    )
    return [fold == number for number in np.unique(fold[judged])]


def out_of_fold(
    splits: Sequence[Split],
    held_out: Sequence[Mask],
    choices: Sequence[Choice],
    library: Library,
    step: Callable[[], object],
) -> Iterator[Floats]:
    """Yield each choice's decisions for the held-out cases' samples, in the cohort's order."""
    cohort = splits[0].cohort
    rows = [cohort.rows(cases) for cases in held_out]
    order = np.argsort(np.concatenate(rows))

    def decide(choice: Choice, fold: int) -> Floats:
        svm = splits[fold].fit(choice, library, LOOSE)
        values = cohort.values[np.ix_(rows[fold], splits[fold].columns(choice))]
        return decider(svm, library)(values, 0)

    jobs = [partial(decide, *job) for job in product(choices, range(len(splits)))]
    results = _run(jobs, library)
    for _ in choices:
        yield np.concatenate([next(results) for _ in splits])[order]
        step()


def search(
    cohort: Cohort,
    among: Mask,
    options: TrainingOptions,
    library: Library,
    advance: Callable[[float], object],
) -> Choice:
    """Return the smoothest choice that does about as well as the best, on the given cases.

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
    splits = [split(cohort, among & ~fold, budget, options) for fold in folds]
    counts, malignant = cohort.counts[judged], cohort.malignant[judged]
    pixels = cohort.pixels[cohort.rows(judged)]
    group = np.unique(cohort.groups[judged], return_inverse=True)[1]

    selects = any(len(side.passed) < len(side.allowed) for side in splits)
    choices = [
        Choice(parameters, keep_all)
        for parameters in _smoothest_first(options.kernel)
        for keep_all in ([False, True] if selects else [False])
    ]
    poolings = [highest for highest in _POOLINGS if highest is None or highest < counts.max()]
    results = out_of_fold(
        splits,
        [fold & judged for fold in folds],
        choices,
        library,
        lambda: advance(1 / len(choices)),
    )
    losses = {
        Choice(choice.parameters, choice.keep_all, highest): np.bincount(
            group, _losses(pool(decisions, pixels, counts, highest), malignant)
        )
        for choice, decisions in zip(choices, results, strict=True)
        for highest in poolings
    }
    best = min(losses.values(), key=np.sum)
    return next(choice for choice, loss in losses.items() if _near_tie(loss - best))


def _smoothest_first(kernel: SvmKernel) -> list[Parameters]:
    """Order a grid by cost × gamma: the cost of the linear SVM that a wide kernel nears."""
    grid = [Parameters(kernel, *point) for point in product(*_GRIDS[kernel])]
    return sorted(grid, key=lambda point: (point.cost * point.sharpness, point.sharpness))


def _losses(decisions: Floats, malignant: Mask) -> Floats:
    slope, intercept = fit_sigmoid(decisions, malignant)
    return balanced(malignant) * (expit(slope * decisions + intercept) - malignant) ** 2


def _near_tie(excess: Floats) -> bool:
    """Whether the groups' losses above the best choice's could add up to so much by chance."""
    return bool(excess.sum() <= _NEAR_TIE * np.sqrt(len(excess)) * excess.std())


def _run(jobs: Iterable[Callable[[], Floats]], library: Library) -> Iterator[Floats]:
    """Yield the jobs' results in order. LIBSVM releases the GIL; cuML has one GPU to itself."""
    if library == "cuML":
        yield from (job() for job in jobs)
        return
    with ThreadPoolExecutor(min(os.cpu_count() or 1, _MOST_THREADS)) as threads:
        yield from threads.map(lambda job: job(), jobs)
