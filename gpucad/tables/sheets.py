"""Reading a table as a spreadsheet saved it. Every cell is text."""

import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

from gpucad.errors import InputError
from gpucad.tables.formulas import unguard_cell

if TYPE_CHECKING:
    import pandas as pd

# For each column that has a meaning, the headings it may go by, best first.
Headings: TypeAlias = Mapping[str, Sequence[str]]
# One grid of cells that a file could mean.
_Reading: TypeAlias = Callable[[], Iterable[Sequence[object]]]

TEXT_SUFFIXES = (".csv", ".tsv", ".txt")
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xls")
SHEET_SUFFIXES = (*TEXT_SUFFIXES, *WORKBOOK_SUFFIXES, ".parquet")

MAX_TITLE_ROWS = 50
_MISSING = {"na", "n/a", "#n/a", "nan", "null"}


class Row(NamedTuple):
    """A row's cells by column, and its number as a spreadsheet shows it."""

    number: int
    cells: dict[str, str]

    def value(self, column: str) -> str:
        """Return a cell, or nothing if it is absent or marked as missing, as R does with NA."""
        text = self.cells.get(column, "")
        return "" if text.lower() in _MISSING else text


@dataclass(frozen=True)
class Sheet:
    """A table's filled rows. Columns that were asked for go by the name they were asked for.

    Attributes
    ----------
    path
        What messages call the table.
    """

    path: str
    columns: tuple[str, ...]
    rows: list[Row]

    def fault(self, row: Row, text: str) -> InputError:
        """Make the error that points the user at a row."""
        return InputError(f"{self.path}, row {row.number}: {text}")


def read_sheet(table: "Path | pd.DataFrame", headings: Headings, required: str) -> Sheet:
    """Read a CSV, TSV, workbook or Parquet table, or a DataFrame.

    The header is the early row that holds the most known headings, whatever their case, spaces or
    underscores. That also settles which separator a text file uses, and which sheet of a workbook
    is meant. Padding and empty rows are dropped.

    Parameters
    ----------
    required
        The column without which the table is of no use.
    """
    if isinstance(table, Path):
        path, readings = str(table), _readings(table)
    else:
        path, readings = "the DataFrame", [partial(_frame_grid, table)]
    best: tuple[int, int, _Reading] | None = None
    for reading in readings:
        # Split at the wrong separator, sound text can seem to have an unclosed quote.
        with suppress(csv.Error):
            for number, cells in islice(_numbered(reading), MAX_TITLE_ROWS):
                known = _known_columns(cells, headings)
                if required in known and (best is None or len(known) > best[0]):
                    best = len(known), number, reading
    if best is None:
        hint = "; a table that only labels a folder goes after --labels" * (required == "image")
        raise InputError(f"{path} has no column headed {required!r}{hint}")
    try:
        rows = islice(_numbered(best[2]), best[1] - 1, None)
        return _sheet(path, next(rows)[1], rows, headings)
    except csv.Error as error:
        raise InputError(f"cannot read {path}: {error}; look for a stray quote") from error


def _numbered(reading: _Reading) -> Iterator[tuple[int, list[str]]]:
    return enumerate(([cell_text(cell) for cell in row] for row in reading()), start=1)


def _sheet(
    path: str, header: list[str], body: Iterable[tuple[int, list[str]]], headings: Headings
) -> Sheet:
    names = list(header)
    for name, position in _known_columns(header, headings).items():
        if sum(fold_heading(cell) == fold_heading(header[position]) for cell in header) > 1:
            raise InputError(f"{path} has several columns headed {header[position]!r}")
        names[position] = name
    seen: Counter[str] = Counter()
    columns = {}
    for position, name in enumerate(names):
        if name:
            seen[name] += 1
            columns[name if seen[name] == 1 else f"{name}.{seen[name] - 1}"] = position

    sheet = Sheet(path, tuple(columns), [])
    for number, cells in body:
        if not any(cells) or cells == header:
            continue
        cells += [""] * (len(header) - len(cells))
        row = Row(number, {name: cells[position] for name, position in columns.items()})
        if any(cells[len(header) :]):
            raise sheet.fault(row, "more cells than headings; quote text that holds a separator")
        sheet.rows.append(row)
    return sheet


def _known_columns(header: list[str], headings: Headings) -> dict[str, int]:
    positions = {fold_heading(cell): position for position, cell in enumerate(header)}
    return {
        name: positions[found[0]]
        for name, spellings in headings.items()
        if (found := [key for key in map(fold_heading, spellings) if key in positions])
    }


def fold_heading(heading: str) -> str:
    """Drop what differs between spellings of a heading: case, spaces and punctuation."""
    return re.sub(r"[\W_]+", "", heading).casefold()


def cell_text(cell: object) -> str:
    """Return a cell as a spreadsheet shows it."""
    if isinstance(cell, str):
        return cell.strip()
    if cell is None or cell != cell:
        return ""
    # A workbook stores the id 15 as the float 15.0.
    return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell)


def _readings(path: Path) -> list[_Reading]:
    suffix = path.suffix.lower()
    if suffix == ".parquet":
        return [partial(iter, _parquet_grid(path))]
    if suffix in WORKBOOK_SUFFIXES:
        return [partial(iter, grid) for grid in workbook_grids(path)]
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text: save it as 'CSV UTF-8' or xlsx") from error
    return [partial(_text_grid, text, separator) for separator in ",;\t|"]


def _text_grid(text: str, separator: str) -> Iterator[list[str]]:
    row: list[str] = []
    for row in csv.reader(io.StringIO(text + "\n\n"), delimiter=separator, skipinitialspace=True):
        yield [unguard_cell(cell) if cell[:1] == "'" else cell for cell in row]
    if row:  # The blank line added above was swallowed.
        raise csv.Error("the file ends inside a quoted cell")


def _frame_grid(frame: "pd.DataFrame") -> Iterator[Sequence[object]]:
    """An index that has a name is a column like the others."""
    if not set(frame.index.names) & {None, *frame.columns}:
        frame = frame.reset_index()
    yield list(frame.columns)
    yield from frame.astype(object).where(frame.notna(), None).itertuples(index=False, name=None)


def _parquet_grid(path: Path) -> list[Sequence[object]]:
    import pyarrow as pa
    from pyarrow import parquet

    try:
        with path.open("rb") as file:
            table = parquet.ParquetFile(file).read()
    except pa.ArrowException as error:
        raise InputError(f"cannot read {path} as Parquet: {error}") from error
    return [
        table.column_names,
        *zip(*(column.to_pylist() for column in table.columns), strict=True),
    ]


def workbook_grids(path: Path) -> list[Sequence[Sequence[object]]]:
    """Return the cells of each sheet of a workbook."""
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        with path.open("rb") as file:
            book = CalamineWorkbook.from_filelike(file)
        sheets = [book.get_sheet_by_name(name, load_merged_cells=True) for name in book.sheet_names]
    except CalamineError as error:
        raise InputError(f"cannot read {path} as a workbook: {error}") from error
    grids: list[Sequence[Sequence[object]]] = []
    for sheet in sheets:
        grid = sheet.to_python(skip_empty_area=False)
        # A cell merged downwards, such as a patient beside her images, holds for each of its rows.
        for (top, left), (bottom, _) in sheet.merged_cell_ranges or []:
            for row in grid[top + 1 : bottom + 1]:
                row[left : left + 1] = grid[top][left : left + 1]
        grids.append(grid)
    return grids
