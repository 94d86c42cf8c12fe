"""Turning chunks of a features table into checked arrays of whole cases."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from gpucad.arrays import Floats, Integers, Mask
from gpucad.errors import InputError
from gpucad.features.recipes import DEFINITIONS_VERSION, feature_names
from gpucad.features.table import table_dtypes
from gpucad.words import Recipe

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
        A row a sample, case after case and in slice order.
    """

    cases: pd.DataFrame
    counts: Integers
    slices: Integers
    pixels: Floats
    values: Floats

    def subset(self, cases: Mask) -> "Batch":
        """Keep the marked cases."""
        rows = np.repeat(cases, self.counts)
        return Batch(
            self.cases[cases].reset_index(drop=True),
            self.counts[cases],
            self.slices[rows],
            self.pixels[rows],
            self.values[rows],
        )


def read_batches(chunks: Iterable[pd.DataFrame], recipe: Recipe) -> Iterator[Batch]:
    """Regroup chunks so that no case is split, and pick the recipe's features from them.

    Raises
    ------
    InputError
        If a column is missing, a status is unknown, the features follow other definitions, or an id
        names two cases.
    """
    seen: set[str] = set()
    for rows in _whole_cases(chunks):
        table_dtypes(list(rows.columns), recipe)  # refuses a table that lacks a column
        _check_values(rows)
        batch = _batch(rows, feature_names(recipe))
        ids = batch.cases["id"].tolist()
        if not seen.isdisjoint(ids):
            raise InputError(
                f"the rows of case {min(seen.intersection(ids))!r} lie far apart in the features "
                "table: sort it by id, and give each case its own id"
            )
        seen.update(ids)
        yield batch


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


def _check_values(rows: pd.DataFrame) -> None:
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


def _batch(rows: pd.DataFrame, names: Sequence[str]) -> Batch:
    case = pd.factorize(rows["id"], use_na_sentinel=False)[0]
    slices = rows["slice"].to_numpy(np.int64, na_value=-1)
    order = np.lexsort((slices, case))
    case, slices = case[order], slices[order]
    counts = np.bincount(case)
    starts = first_rows(counts)

    clash = np.diff(slices) == 0
    for column in _SHARED:
        clash |= np.diff(pd.factorize(rows[column])[0][order]) != 0
    clash &= np.diff(case) == 0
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

    described = rows.columns.difference(feature_names("full"), sort=False)
    cases = rows.iloc[order[starts]][described].reset_index(drop=True)
    incomplete = (cases["status"] == "ok") & ~measured
    cases.loc[incomplete, ["status", "message"]] = [
        "error",
        "missing values: the features table has empty or impossible cells for this case",
    ]
    kept = measured[case]
    return Batch(cases, counts * measured, slices[kept], pixels[kept], values[kept])
