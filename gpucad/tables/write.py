"""Writing a stream of rows as one table, whose bytes do not depend on how the stream was cut."""

import io
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import BinaryIO

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from gpucad.atomic import atomic_path
from gpucad.errors import InputError
from gpucad.tables.formulas import guard

# A block of the widest features table is about 30 MB.
BLOCK_ROWS = 32_768

SEPARATORS = {".csv": ",", ".tsv": "\t"}


def check_table_suffix(path: Path) -> None:
    """Refuse a name that does not say which format to write."""
    if path.suffix.lower() not in (*SEPARATORS, ".parquet"):
        raise InputError(f"cannot write the table {path}: end its name with .csv or .parquet")


def write_table(chunks: Iterable[pd.DataFrame], path: Path) -> None:
    """Write the chunks in bounded memory, as CSV or Parquet by the suffix.

    The file appears whole or not at all. Floats keep every bit, and NaN is an empty cell.

    Parameters
    ----------
    chunks
        At least one frame. All have the first one's columns.
    """
    check_table_suffix(path)
    blocks = _blocks(map(_to_arrow, chunks))
    first = next(blocks)
    with atomic_path(path) as draft:
        if separator := SEPARATORS.get(path.suffix.lower()):
            with draft.open("wb") as file:
                _write_csv(chain([first], blocks), first.schema, file, separator)
        else:
            _write_parquet(chain([first], blocks), first.schema, draft)


def csv_text(frame: pd.DataFrame) -> str:
    """Return what `write_table` would put in a CSV file."""
    table, text = _to_arrow(frame), io.BytesIO()
    _write_csv(_blocks(iter([table])), table.schema, text, ",")
    return text.getvalue().decode()


def _to_arrow(frame: pd.DataFrame) -> pa.Table:
    columns = (pa.array(column, from_pandas=True) for _, column in frame.items())
    return pa.table(
        [
            column.cast(pa.string()) if column.type in (pa.large_string(), pa.null()) else column
            for column in columns
        ],
        names=list(frame.columns),
    )


def _blocks(tables: Iterator[pa.Table]) -> Iterator[pa.Table]:
    """Recut tables into contiguous blocks of `BLOCK_ROWS` rows, and one shorter last block."""
    first = next(tables)
    held, rows = [], 0
    for table in chain([first], tables):
        held.append(table if table.schema == first.schema else table.cast(first.schema))
        rows += len(table)
        while rows > BLOCK_ROWS:
            whole = pa.concat_tables(held)
            yield whole.slice(0, BLOCK_ROWS).combine_chunks()
            held, rows = [whole.slice(BLOCK_ROWS)], rows - BLOCK_ROWS
    yield pa.concat_tables(held).combine_chunks()


def _write_parquet(blocks: Iterable[pa.Table], schema: pa.Schema, path: Path) -> None:
    from pyarrow import parquet

    # Measured floats hardly repeat, so a dictionary of them only costs time.
    repeating = [field.name for field in schema if not pa.types.is_floating(field.type)]
    with (
        path.open("wb") as file,
        parquet.ParquetWriter(file, schema, use_dictionary=repeating) as writer,
    ):
        for block in blocks:
            writer.write_table(block)


def _write_csv(
    blocks: Iterable[pa.Table], schema: pa.Schema, file: BinaryIO, separator: str
) -> None:
    file.write(_lines([pa.array([name]) for name in schema.names], separator))
    for block in blocks:
        for batch in block.to_batches():
            file.write(_lines(batch.columns, separator))


def _lines(columns: list[pa.Array], separator: str) -> pa.Buffer:
    """Format rows as CSV. Arrow's own writer would quote every text, needed or not."""
    cells = [_cells(column) for column in columns]
    cells[-1] = pc.binary_join_element_wise(cells[-1], "\n", "")
    lines = pc.binary_join_element_wise(*cells, separator)
    _, offsets, data = lines.buffers()
    return data[: np.frombuffer(offsets, np.int32)[len(lines)]]


def _cells(column: pa.Array) -> pa.Array:
    if not pa.types.is_string(column.type):
        return column.cast(pa.string()).fill_null("")
    texts = guard(column.fill_null(""))
    # Spreadsheets in many countries also split at semicolons.
    needs_quotes = pc.match_substring_regex(texts, '[",;\t\r\n]')
    if not pc.any(needs_quotes).as_py():
        return texts
    quoted = pc.binary_join_element_wise('"', pc.replace_substring(texts, '"', '""'), '"', "")
    return pc.if_else(needs_quotes, quoted, texts)
