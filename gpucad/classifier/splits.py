"""Fitting on some of a cohort's cases, and deciding on the others."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import product

import numpy as np

from gpucad.arrays import Floats, Integers, Mask
from gpucad.classifier.batches import owners
from gpucad.classifier.cohort import Cohort
from gpucad.classifier.folds import deal_folds
from gpucad.classifier.model import Selection
from gpucad.classifier.selection import contrast, select
from gpucad.classifier.solver import LOOSE, Parameters, fit_svm
from gpucad.classifier.svm import Library, Svm, decider
from gpucad.features.recipes import PORTABLE

FOLDS = 5

_MOST_THREADS = 4  # each holds a kernel cache


@dataclass(frozen=True)
class Choice:
    """What the search decides.

    Attributes
    ----------
    focused
        Whether a long malignant case is fitted on only its standout slices.
    highest
        The pooling: how many of a case's highest decisions are averaged, or None for all.
    """

    selection: Selection
    parameters: Parameters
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

    def fit(self, choice: Choice, library: Library, tolerance: float) -> Svm:
        """Fit an SVM in which cases weigh the same, and their samples by counted pixels."""
        cohort, rows = self.cohort, self.rows_for(choice)
        case, pixels = owners(cohort.counts)[rows], cohort.pixels[rows]
        values = cohort.values[np.ix_(rows, self.columns[choice.selection])]
        weights = pixels / np.bincount(case, pixels)[case]
        return fit_svm(
            values, cohort.malignant[case], weights, choice.parameters, library, tolerance
        )


def split(cohort: Cohort, among: Mask, budget: int, features: Sequence[str] | None) -> Split:
    """Draw samples from the given cases, and select among ``features`` (None for all)."""
    allowed = np.flatnonzero(np.isin(cohort.names, features or cohort.names))
    tested = contrast(
        cohort.means[among][:, allowed], cohort.malignant[among], cohort.groups[among]
    )
    columns: dict[Selection, Integers] = {}
    portable = np.flatnonzero(np.isin(cohort.names, PORTABLE))
    if len(portable) and np.isin(portable, allowed).all():
        columns["portable"] = portable
    columns["all"] = allowed
    columns["t-test"] = allowed[select(tested.p_values)]

    # Every slice of a benign case is benign: its standouts, and as many of its ordinary slices.
    standouts = cohort.draw(among, budget * 2 // 3, cohort.standouts)
    ordinary = cohort.draw(among & ~cohort.malignant, len(standouts) // 2, ~cohort.standouts)
    return Split(cohort, cohort.draw(among, budget), np.union1d(standouts, ordinary), columns)


def inner_folds(cohort: Cohort, among: Mask, judged: Mask, seed: Sequence[int]) -> list[Mask]:
    """Split the given cases into folds, each of which holds some of the ``judged`` ones."""
    rng = np.random.default_rng(seed)
    fold = np.full(len(among), -1)
    fold[among] = deal_folds(
        cohort.groups[among], cohort.malignant[among], judged[among], FOLDS, rng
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
