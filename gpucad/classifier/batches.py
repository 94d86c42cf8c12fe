"""Turning chunks of a features table into checked arrays of whole cases."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from gpucad.arrays import Floats, Integers, Mask
from gpucad.choices import Recipe
from gpucad.classifier.covariates import MISSING, Covariate, covariate_features, covariate_values
from gpucad.errors import InputError
from gpucad.features.recipes import (
    DEFINITIONS_VERSION,
    EVERY_FEATURE,
    groups_of,
    moved_since,
    versions_of,
)
from gpucad.features.slices import substantial
from gpucad.features.table import recipe_columns, table_dtypes, with_every_column
from gpucad.reader_marks import FACT, RIGHT, WRONG_OUTLINE

SPACING = ["spacing_z", "spacing_y", "spacing_x"]

_SHARED = ("label", "group", "region", "axis")  # by all the rows of a case
_STATUSES = ("ok", "no-lesion", "error")
_LARGEST = 1e30  # far above any feature, and its sixth power is still finite


@dataclass(frozen=True, eq=False)
class Batch:
    """Whole cases, in the table's order.

    Attributes
    ----------
    cases
        A row a case: every column of the table but the features.
    counts
        Each case's number of samples: 0 unless its status is ``ok``.
    slices, pixels, values
        A row a sample, case after case and in slice order. They are those of a case's first lesion
        that could be measured, which is the one that training takes.
    names
        The columns of ``values``.
    rest
        The cases' other lesions, with a row each as if they were cases.
    """

    cases: pd.DataFrame
    counts: Integers
    slices: Integers
    pixels: Floats
    values: Floats
    names: tuple[str, ...]
    rest: "Batch | None" = None

    def subset(self, cases: Mask) -> "Batch":
        """Keep the marked cases."""
        rows = np.repeat(cases, self.counts)
        rest = self.rest
        if rest is not None:
            theirs = rest.cases["id"].isin(self.cases["id"][cases]).to_numpy()
            rest = rest.subset(theirs) if theirs.any() else None
        return Batch(
            self.cases[cases].reset_index(drop=True),
            self.counts[cases],
            self.slices[rows],
            self.pixels[rows],
            self.values[rows],
            self.names,
            rest,
        )

    def substantial(self) -> "Batch":
        """Keep each lesion's substantial cross-sections. A scanned field keeps every slice."""
        case = owners(self.counts)
        kept = (self.cases["region"] == "field").to_numpy(bool)[case]
        kept[substantial(self.pixels.astype(np.int64), case)] = True
        return replace(self._with_samples(kept), rest=self.rest and self.rest.substantial())

    def with_covariates(self, covariates: Sequence[Covariate]) -> "Batch":
        """Add the covariates to each sample's values. A case that lacks one becomes an error."""
        if not covariates:
            return self
        added, faults = covariate_values(covariates, self.cases)
        lacking = (faults != "") & (self.counts > 0)
        cases = self.cases.copy()
        cases.loc[lacking, ["status", "cause"]] = "error", MISSING
        cases.loc[lacking, "message"] = faults[lacking].astype(str)
        case = owners(self.counts)
        return replace(
            self,
            cases=cases,
            values=np.hstack([self.values, added[case]]),
            names=self.names + covariate_features(covariates),
            rest=self.rest and self.rest.with_covariates(covariates),
        )._with_samples(~lacking[case])

    def columns(self, names: Sequence[str]) -> Floats:
        """Return some of each sample's values."""
        return self.values.take([self.names.index(name) for name in names], axis=1)

    def _with_samples(self, kept: Mask) -> "Batch":
        return replace(
            self,
            counts=np.bincount(owners(self.counts)[kept], minlength=len(self.counts)),
            slices=self.slices[kept],
            pixels=self.pixels[kept],
            values=self.values[kept],
        )


def read_batches(
    chunks: Iterable[pd.DataFrame], recipe: Recipe, names: tuple[str, ...] = ()
) -> Iterator[Batch]:
    """Regroup chunks so that no case is split, and pick the recipe's features, or only ``names``.

    Raises
    ------
    InputError
        If a column is missing, a status is unknown, the features follow other definitions, or an id
        names two cases.
    """
    seen: set[str] = set()
    for rows in _whole_cases(chunks):
        names = names or recipe_columns(recipe, rows.columns)
        table_dtypes(list(rows.columns), names, recipe)  # refuses a table that lacks a column
        complete = with_every_column(rows)
        _check_values(complete, names)
        batch = _by_case(_by_lesion(complete, names))
        ids = batch.cases["id"].tolist()
        if not seen.isdisjoint(ids):
            raise InputError(
                f"the rows of case {min(seen.intersection(ids))!r} lie far apart in the features "
                "table: sort it by id, and give each case its own id"
            )
        seen.update(ids)
        yield batch


def as_samples(batch: Batch, covariates: Sequence[Covariate], substantial_only: bool) -> Batch:
    """Return a batch as an SVM takes it, in training and in scoring alike."""
    return (batch.substantial() if substantial_only else batch).with_covariates(covariates)


def first_rows(counts: Integers) -> Integers:
    """Return where each case's samples start."""
    return np.cumsum(counts) - counts


def owners(counts: Integers) -> Integers:
    """Return the case of each sample."""
    return np.repeat(np.arange(len(counts)), counts)


def _whole_cases(chunks: Iterable[pd.DataFrame]) -> Iterator[pd.DataFrame]:
    held = None
    for chunk in chunks:
        if chunk.empty:
            continue
        if held is not None:
            continuing = held["id"] == chunk["id"].iloc[0]
            if continuing.any():
                chunk = pd.concat([held[continuing], chunk], ignore_index=True)
                held = held[~continuing]
            if not held.empty:
                yield held
        held = chunk
    if held is not None:
        yield held


def _check_values(rows: pd.DataFrame, names: Sequence[str]) -> None:
    if unknown := set(rows["status"].unique()).difference(_STATUSES):
        raise InputError(
            f"the features table has an unknown status {min(unknown)!r}: use {', '.join(_STATUSES)}"
        )
    versions = rows["definitions"][rows["status"] == "ok"]
    if other := {str(version) for version in versions.unique()} - {str(DEFINITIONS_VERSION)}:
        raise InputError(
            f"the features table follows definitions version {min(other)}, and this gpucad "
            f"version {DEFINITIONS_VERSION}: run `gpucad features` again"
        )
    today = versions_of(groups_of(names), None)
    for stored in rows["versions"][rows["status"] == "ok"].fillna("").unique():
        if moved := moved_since(stored, today, majors_only=True):
            raise InputError(
                f"the features table holds another version of {moved[0]} than this gpucad "
                "measures: run `gpucad features` again"
            )


def _by_case(lesions: Batch) -> Batch:
    """Set each case's first measured lesion apart from its others."""
    case = pd.factorize(lesions.cases["id"], use_na_sentinel=False)[0]
    if case[-1] == len(case) - 1:
        return lesions
    # A lesion that a reader has judged is the one that the case's label is about.
    marks = lesions.cases[FACT].fillna("").to_numpy(object)
    order = np.lexsort((marks != WRONG_OUTLINE, marks != RIGHT, lesions.counts == 0, case))
    is_first = np.zeros(len(case), bool)
    is_first[order[first_rows(np.bincount(case))]] = True
    return replace(lesions.subset(is_first), rest=lesions.subset(~is_first))


def _by_lesion(rows: pd.DataFrame, names: tuple[str, ...]) -> Batch:
    """Return a batch with a row for each lesion, in which ids repeat."""
    case = pd.factorize(rows["id"], use_na_sentinel=False)[0]
    numbers = rows["lesion"].to_numpy(np.int64, na_value=1)
    slices = rows["slice"].to_numpy(np.int64, na_value=-1)
    order = np.lexsort((slices, numbers, case))
    same_case, slices = np.diff(case[order]) == 0, slices[order]
    same_lesion = same_case & (np.diff(numbers[order]) == 0)
    lesion = np.concatenate([[0], np.cumsum(~same_lesion)])
    counts = np.bincount(lesion)
    starts = first_rows(counts)

    clash = same_lesion & (np.diff(slices) == 0)
    for column in _SHARED:
        clash |= same_case & (np.diff(pd.factorize(rows[column])[0][order]) != 0)
    if clash.any():
        raise InputError(
            f"the id {rows['id'].iloc[order[clash.argmax()]]!r} names more than one case in the "
            f"features table: its rows repeat a slice, or differ in {' or '.join(_SHARED)}"
        )

    values = np.ascontiguousarray(rows[list(names)].to_numpy(np.float64, na_value=np.nan)[order])
    pixels = rows["pixels"].to_numpy(np.float64, na_value=0.0)[order]
    usable = (rows["status"] == "ok").to_numpy(bool)[order]
    usable &= (np.abs(values) < _LARGEST).all(axis=1) & (pixels > 0)
    measured = np.logical_and.reduceat(usable, starts)

    described = rows.columns.difference(EVERY_FEATURE, sort=False)
    cases = rows.iloc[order[starts]][described].reset_index(drop=True)
    incomplete = (cases["status"] == "ok") & ~measured
    if incomplete.any():
        cases.loc[incomplete, ["status", "cause", "message"]] = [
            "error",
            "missing values",
            "missing values: the features table has empty or impossible cells for this case",
        ]
    kept = measured[lesion]
    return Batch(cases, counts * measured, slices[kept], pixels[kept], values[kept], names)
