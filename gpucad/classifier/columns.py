"""The manifest's own columns, which reach the classifier as text: finding and reading them."""

from collections.abc import Collection, Iterable
from typing import TypeAlias

import numpy as np
import pandas as pd

from gpucad.arrays import Floats
from gpucad.errors import InputError

# One name, several with commas between them, or a list of either.
ColumnNames: TypeAlias = str | Iterable[str]

_MISSING = ("-", "?", "na", "n/a", "#n/a", "nan", "null", "unknown")
# 1,234 is a thousand times more in one country than in another.
_AMBIGUOUS = r"[+-]?[1-9]\d{0,2},\d{3}"
_LISTED = 12


def match_column(name: str, columns: Collection[str]) -> str | None:
    """Return the column that a name means, in any letter case.

    A manifest's column that has the name of one of gpucad's own is kept as ``manifest_<name>``.
    """
    if name in columns:
        return name
    folded = {_folded(column): column for column in columns}
    return folded.get(_folded(name)) or folded.get(_folded(f"manifest_{name}"))


def find_columns(names: ColumnNames, columns: Collection[str], option: str) -> dict[str, str]:
    """Return the column of each name that an option was given.

    Raises
    ------
    InputError
        If a name matches no column.
    """
    found = {}
    for given in [names] if isinstance(names, str) else names:
        for name in [given] if match_column(given, columns) else map(str.strip, given.split(",")):
            if (column := match_column(name, columns)) is None:
                listed = ", ".join(list(columns)[:_LISTED]) or "none"
                raise InputError(
                    f"{option} names a column {name!r} that the cases lack: add it to the "
                    f"manifest, whose further columns are {listed}"
                )
            found[name] = column
    return found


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
