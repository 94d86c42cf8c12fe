"""The manifest's own columns, which reach the classifier as text: finding and reading them."""

from collections.abc import Collection, Iterable
from typing import TypeAlias

import numpy as np
import pandas as pd

from gpucad.arrays import Floats
from gpucad.errors import InputError
from gpucad.features.recipes import EVERY_FEATURE
from gpucad.features.table import COLUMNS

# One name, several with commas between them, or a list of either.
ColumnNames: TypeAlias = str | Iterable[str]

_MISSING = ("-", "?", "na", "n/a", "#n/a", "nan", "null", "unknown")
# 1,234 is a thousand times more in one country than in another.
_AMBIGUOUS = r"[+-]?[1-9]\d{0,2},\d{3}"
_LISTED = 12


def own_columns(columns: Iterable[str], ours: Collection[str] = COLUMNS) -> list[str]:
    """Return the columns of a table of cases that came from the manifest."""
    return [name for name in columns if name not in ours and name not in EVERY_FEATURE]


def match_column(name: str, columns: Collection[str]) -> str | None:
    """Return the column that a name means, in any letter case.

    A manifest's column that has the name of one of gpucad's own is kept under a prefix.
    """
    if name in columns:
        return name
    folded = {_folded(column): column for column in columns}
    spellings = (_folded(prefix + name) for prefix in ("", "manifest_", "input_"))
    return next((folded[spelling] for spelling in spellings if spelling in folded), None)


def find_column(name: str, columns: Collection[str], option: str) -> str:
    """Return the column that an option names, or refuse the name."""
    if (column := match_column(name, columns)) is None:
        raise InputError(
            f"{option} names a column {name!r} that the cases lack: add it to the manifest, whose "
            f"further columns are: {', '.join(list(columns)[:_LISTED]) or 'none'}"
        )
    return column


def name_list(names: ColumnNames) -> tuple[str, ...]:
    """Return what an option was given as a tuple."""
    return (names,) if isinstance(names, str) else tuple(names)


def find_columns(names: ColumnNames, columns: Collection[str], option: str) -> dict[str, str]:
    """Return the column of each name that an option was given."""
    return {
        name: find_column(name, columns, option)
        for given in name_list(names)
        for name in ([given] if match_column(given, columns) else map(str.strip, given.split(",")))
    }


def cell_texts(cells: pd.Series) -> pd.Series:
    """Return cells in lower case, with "" for each way of saying that the value is unknown."""
    texts = cells.fillna("").astype("str").str.strip().str.casefold()
    return texts.mask(texts.isin(_MISSING), "")


def cell_numbers(texts: pd.Series) -> Floats:
    """Return cells as numbers, with a decimal point or comma; NaN for any other text."""
    plain = texts.mask(texts.str.fullmatch(_AMBIGUOUS), "").str.replace(",", ".")
    numbers = pd.to_numeric(plain, errors="coerce").to_numpy(np.float64, na_value=np.nan)
    return np.where(np.isfinite(numbers), numbers, np.nan)


def _folded(name: str) -> str:
    return " ".join(name.casefold().replace("_", " ").split())
