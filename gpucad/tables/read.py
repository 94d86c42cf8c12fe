"""Streaming a table that gpucad wrote back in, also after a spreadsheet has saved it again."""

import csv
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import pandas as pd
import pyarrow as pa

from gpucad.errors import InputError
from gpucad.tables.formulas import unguard, unguard_cell
from gpucad.tables.sheets import (
    MAX_TITLE_ROWS,
    TEXT_SUFFIXES,
    WORKBOOK_SUFFIXES,
    cell_text,
    workbook_grids,
)
from gpucad.tables.write import BLOCK_ROWS

# Arrow reads up to 32 of these ahead, so they stay small.
_CSV_BLOCK_BYTES = 4 << 20
_ARROW_TYPES = {"str": pa.string(), "Int64": pa.int64(), "float64": pa.float64()}
_FRACTION = re.compile(r"-?\d+([.,])\d+([eE][+-]?\d+)?")


class _Header(NamedTuple):
    """A table's column names, and how many rows lie above them."""

    names: list[str]
    above: int


def column_names(path: Path) -> list[str]:
    """Return a table's column names, or nothing if the file is no such table."""
    suffix = path.suffix.lower()
    with suppress(pa.ArrowException, csv.Error):
        if suffix == ".parquet":
            from pyarrow import parquet

            with path.open("rb") as binary:
                return list(parquet.read_schema(binary).names)
        if suffix in WORKBOOK_SUFFIXES:
            return _widest_sheet(path)[0].names
        if suffix in TEXT_SUFFIXES:
            return _header(_text_rows(path, _separator(path))).names
    return []


def read_table(path: Path, dtypes: Mapping[str, str]) -> Iterator[pd.DataFrame]:
    """Yield the rows of a CSV file, Parquet file or workbook in chunks of bounded size.

    Parameters
    ----------
    dtypes
        The columns to read, in the order wanted: ``"str"``, ``"Int64"`` or ``"float64"`` for each.
        Missing text becomes ``""``.
    """
    suffix = path.suffix.lower()
    parquet = suffix == ".parquet"
    batches = _workbook_batches if suffix in WORKBOOK_SUFFIXES else _csv_batches
    try:
        for batch in (_parquet_batches if parquet else batches)(path, dtypes):
            columns = {}
            for name, dtype in dtypes.items():
                column = batch[name].cast(_ARROW_TYPES[dtype])
                if dtype == "str":
                    column = (column if parquet else unguard(column)).fill_null("")
                columns[name] = column
            yield pa.table(columns).to_pandas(types_mapper={pa.int64(): pd.Int64Dtype()}.get)
    except (pa.ArrowException, csv.Error) as error:
        raise InputError(f"cannot read the table {path}: {error}") from error


def _header(rows: Iterable[Sequence[object]]) -> _Header:
    """The header is the first row that is about as full as any: a title fills only a few cells."""
    top = [[unguard_cell(cell_text(cell)) for cell in row] for row in islice(rows, MAX_TITLE_ROWS)]
    filled = [sum(map(bool, row)) for row in top]
    above = next((at for at, count in enumerate(filled) if 2 * count > max(filled)), None)
    return _Header([], 0) if above is None else _Header(top[above], above)


def _parquet_batches(path: Path, dtypes: Mapping[str, str]) -> Iterator[pa.RecordBatch]:
    from pyarrow import parquet

    with path.open("rb") as file:
        # Buffered ahead, every row group read so far would stay in memory.
        table = parquet.ParquetFile(file, pre_buffer=False)
        yield from table.iter_batches(BLOCK_ROWS, columns=list(dtypes))


def _widest_sheet(path: Path) -> tuple[_Header, Sequence[Sequence[object]]]:
    sheets = [(_header(grid), grid) for grid in workbook_grids(path)]
    return max(sheets, key=lambda sheet: len(sheet[0].names), default=(_Header([], 0), []))


def _workbook_batches(path: Path, dtypes: Mapping[str, str]) -> Iterator[pa.RecordBatch]:
    """Cells go through text, which keeps every bit of a float, as some may be stored as text."""
    header, grid = _widest_sheet(path)
    places = {name: header.names.index(name) for name in dtypes}
    for start in range(header.above + 1, len(grid), BLOCK_ROWS):
        rows = grid[start : start + BLOCK_ROWS]
        yield pa.record_batch(
            {
                name: pa.array([cell_text(row[place]) or None for row in rows], pa.string())
                for name, place in places.items()
            }
        )


def _csv_batches(path: Path, dtypes: Mapping[str, str]) -> Iterator[pa.RecordBatch]:
    from pyarrow import csv as arrow_csv

    separator = _separator(path)
    header = _header(_text_rows(path, separator))
    numeric = [at for at, name in enumerate(header.names) if dtypes.get(name, "str") != "str"]
    # The first fraction in a column of numbers shows which decimal mark the table was saved with.
    cells = (row[at] for row in _text_rows(path, separator) for at in numeric if at < len(row))
    fraction = next(filter(None, map(_FRACTION.fullmatch, cells)), None)
    # Integers are parsed as floats, because pandas saves those of a column with gaps as "3.0".
    types = {name: pa.string() if kind == "str" else pa.float64() for name, kind in dtypes.items()}
    with arrow_csv.open_csv(
        path,
        arrow_csv.ReadOptions(
            block_size=_CSV_BLOCK_BYTES,
            column_names=header.names,
            skip_rows=header.above,
            skip_rows_after_names=1,
        ),
        arrow_csv.ParseOptions(delimiter=separator, newlines_in_values=True),
        arrow_csv.ConvertOptions(
            column_types=types,
            include_columns=list(dtypes),
            decimal_point=fraction[1] if fraction else ".",
        ),
    ) as reader:
        yield from reader


def _text_rows(path: Path, separator: str) -> Iterator[list[str]]:
    with path.open(encoding="utf-8-sig", errors="replace", newline="") as text:
        yield from csv.reader(text, delimiter=separator)


def _separator(path: Path) -> str:
    """A spreadsheet uses its country's separator: the one that gives the header the most names."""

    def names(separator: str) -> int:
        with suppress(csv.Error):
            found = _header(_text_rows(path, separator)).names
            return sum(name[:1].isalpha() for name in found)
        return 0

    return max(",;\t", key=names)
