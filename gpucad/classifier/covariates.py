"""A manifest's columns, such as age, as features beside those of the image."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from gpucad.arrays import Floats
from gpucad.classifier.columns import (
    ColumnNames,
    cell_numbers,
    cell_texts,
    find_columns,
    match_column,
    own_columns,
)
from gpucad.errors import InputError

MISSING = "missing covariate"

_MOST_LEVELS = 12
_LARGEST = 1e30


@dataclass(frozen=True)
class Covariate:
    """A column of numbers or, if it has ``levels``, of categories."""

    name: str
    levels: tuple[str, ...]

    @property
    def marked_levels(self) -> tuple[str, ...]:
        """The levels that get a feature of 0 or 1. Of two, the second says it all."""
        return self.levels[1:] if len(self.levels) == 2 else self.levels

    @property
    def features(self) -> tuple[str, ...]:
        """The names of the values that the SVM takes."""
        return tuple(f"{self.name}={level}" for level in self.marked_levels) or (self.name,)

    def column_among(self, columns: Sequence[str]) -> str:
        """Return the column that holds it, or refuse cases that have none."""
        if (column := match_column(self.name, columns)) is None:
            raise InputError(
                f"the model takes covariate {self.name}: give a manifest that has that column"
            )
        return column

    def encode(self, texts: pd.Series) -> Floats:
        """Return a row of ``features`` a cell; NaN where the cell is empty or makes no sense."""
        if not self.levels:
            numbers = cell_numbers(texts)
            return np.where(np.abs(numbers) < _LARGEST, numbers, np.nan)[:, np.newaxis]
        marks = np.column_stack([texts == level for level in self.marked_levels])
        return np.where(texts.isin(self.levels).to_numpy()[:, np.newaxis], marks, np.nan)


def covariate_features(covariates: Sequence[Covariate]) -> tuple[str, ...]:
    """Return the names of the values that the covariates add to a sample."""
    return tuple(name for covariate in covariates for name in covariate.features)


def compared_features(features: Sequence[str], covariates: Sequence[Covariate]) -> tuple[str, ...]:
    """Leave out the marks of categories, since a rare category is no unfamiliar value."""
    marks = covariate_features([covariate for covariate in covariates if covariate.levels])
    return tuple(name for name in features if name not in marks)


def define_covariates(chunks: Iterable[pd.DataFrame], names: ColumnNames) -> tuple[Covariate, ...]:
    """Decide from a features table's labelled cases which columns hold numbers or categories.

    Raises
    ------
    InputError
        If a column is missing or empty, or is text with too many values to learn from.
    """
    parts = []
    for chunk in chunks if names else ():
        columns = find_columns(names, own_columns(chunk.columns), "--covariates").values()
        cases = chunk.loc[chunk["label"] != "", ["id", *dict.fromkeys(columns)]]
        parts.append(cases.drop_duplicates("id"))
    if not parts:
        return ()
    cells = pd.concat(parts).drop_duplicates("id").drop(columns="id")
    return tuple(define_covariate(name, cells[name]) for name in cells)


def define_covariate(name: str, cells: pd.Series) -> Covariate:
    """Define one covariate from its cell in each training case."""
    texts = cell_texts(cells)
    texts = texts[texts != ""]
    if texts.empty:
        raise InputError(f"covariate {name} is empty for every labelled case")
    # One slip of the keyboard must not turn ages into categories.
    if np.isfinite(cell_numbers(texts)).mean() > 0.5:
        return Covariate(name, ())
    levels = tuple(sorted(texts.unique()))
    if len(levels) > _MOST_LEVELS:
        raise InputError(
            f"covariate {name} has {len(levels):,} different texts, such as {levels[0]!r}: give "
            f"numbers, or at most {_MOST_LEVELS} categories"
        )
    return Covariate(name, levels)


def covariate_values(
    covariates: Sequence[Covariate], cases: pd.DataFrame
) -> tuple[Floats, np.typing.NDArray[np.object_]]:
    """Return each case's ``covariate_features``, and why it has none; "" if it has them all.

    Raises
    ------
    InputError
        If a covariate's column is missing.
    """
    blocks = [np.empty((len(cases), 0))]
    faults = np.full(len(cases), "", object)
    for covariate in covariates:
        cells = cases[covariate.column_among(own_columns(cases.columns))]
        texts = cell_texts(cells)
        blocks.append(covariate.encode(texts))
        expected = " or ".join(covariate.levels) or "a number"
        for case in np.flatnonzero(np.isnan(blocks[-1][:, 0]) & (faults == "")):
            found = f"is {cells.iloc[case]!r}" if texts.iloc[case] else "has no value"
            faults[case] = f"{MISSING}: {covariate.name} {found}; give {expected}"
    return np.hstack(blocks), faults
