"""Streaming a table that gpucad wrote back in, with every value as it was."""

import csv
from collections.abc import Iterator, Mapping
from pathlib import Path

import pandas as pd
import pyarrow as pa

from gpucad.errors import InputError
from gpucad.tables.formulas import unguard, unguard_cell
from gpucad.tables.write import BLOCK_ROWS, SEPARATORS

# Arrow reads up to 32 of these ahead, so they stay small.
_CSV_BLOCK_BYTES = 4 << 20
_ARROW_TYPES = {"str": pa.string(), "Int64": pa.int64(), "float64": pa.float64()}


def column_names(path: Path) -> list[str]:
    """Return the names in a table's first line, or nothing if the file is no such table."""
    suffix = path.suffix.lower()
    try:
        if suffix == ".parquet":
            from pyarrow import parquet

            with path.open("rb") as binary:
                return list(parquet.read_schema(binary).names)
        if suffix in SEPARATORS:
            with path.open(encoding="utf-8-sig", errors="replace", newline="") as text:
                names = next(csv.reader(text, delimiter=_separator(path)), [])
            return [unguard_cell(name) for name in names]
    except (pa.ArrowException, csv.Error):
        pass
    return []


def read_table(path: Path, dtypes: Mapping[str, str]) -> Iterator[pd.DataFrame]:
    """Yield a CSV or Parquet table's rows in chunks of bounded size.

    Parameters
    ----------
    dtypes
        The columns to read, in the order wanted: ``"str"``, ``"Int64"`` or ``"float64"`` for each.
        Missing text becomes ``""``.
    """
    parquet = path.suffix.lower() == ".parquet"
    try:
        for batch in _parquet_batches(path, dtypes) if parquet else _csv_batches(path, dtypes):
            columns = {}
            for name, dtype in dtypes.items():
                column = batch[name].cast(_ARROW_TYPES[dtype])
                if dtype == "str":
                    column = (column if parquet else unguard(column)).fill_null("")
                columns[name] = column
            yield pa.table(columns).to_pandas(types_mapper={pa.int64(): pd.Int64Dtype()}.get)
    except pa.ArrowException as error:
        raise InputError(f"cannot read the table {path}: {error}") from error


def _separator(path: Path) -> str:
    """A spreadsheet may have saved the table again, with its country's separator."""
    with path.open("rb") as file:
        return chr(max(b",;\t", key=file.readline(1 << 16).count))


def _parquet_batches(path: Path, dtypes: Mapping[str, str]) -> Iterator[pa.RecordBatch]:
    from pyarrow import parquet

    with path.open("rb") as file:
        # Buffered ahead, every row group read so far would stay in memory.
        table = parquet.ParquetFile(file, pre_buffer=False)
        yield from table.iter_batches(BLOCK_ROWS, columns=list(dtypes))


def _csv_batches(path: Path, dtypes: Mapping[str, str]) -> Iterator[pa.RecordBatch]:
    from pyarrow import csv as arrow_csv

    # Integers are parsed as floats, because pandas saves those of a column with gaps as "3.0".
    types = {name: pa.string() if kind == "str" else pa.float64() for name, kind in dtypes.items()}
    with arrow_csv.open_csv(
        path,
        arrow_csv.ReadOptions(
            block_size=_CSV_BLOCK_BYTES, column_names=column_names(path), skip_rows_after_names=1
        ),
        arrow_csv.ParseOptions(delimiter=_separator(path), newlines_in_values=True),
        arrow_csv.ConvertOptions(column_types=types, include_columns=list(dtypes)),
    ) as reader:
        yield from reader
