"""Label tables: giving cases the labels and patients that a spreadsheet lists."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from gpucad.archive.cases import Case
from gpucad.archive.names import LABELS, fold, without_suffix
from gpucad.errors import InputError
from gpucad.tables.sheets import Headings, Row, Sheet, read_sheet
from gpucad.words import Label

IMAGE_HEADINGS = (
    *("image", "image path", "image file", "image filename", "image name"),
    *("file", "filename", "file path", "path"),
)
PATIENT_HEADINGS = ("patient", "patient id", "subject", "subject id")

_HEADINGS: Headings = {
    "label": ("label", "class", "classification", "pathology", "diagnosis"),
    "image": IMAGE_HEADINGS,
    "id": ("id", "case id", "image id", "case"),
    "patient": PATIENT_HEADINGS,
}
# What people type for "unknown". As a patient, each would join strangers into one group.
_PLACEHOLDERS = ("-", "?", "none", "unknown", "anonymous")


class Labelled(NamedTuple):
    """The cases with a table's labels, and how well the two fitted."""

    cases: list[Case]
    unlisted_cases: int
    unused_rows: int


class _Match(NamedTuple):
    """The rows that fit a case, and whether they name a folder or patient rather than one scan."""

    rows: list[Row]
    shared: bool


def row_label(sheet: Sheet, row: Row) -> Label | None:
    """Return a row's label: None where it is normal or blank."""
    text = row.value("label")
    if text and text.casefold() not in LABELS:
        raise sheet.fault(row, f"unknown label {text!r}: use benign, malignant, normal or nothing")
    return LABELS.get(text.casefold())


def patients(sheet: Sheet) -> dict[int, str]:
    """Return the patient of each row that names one. ``P7`` and ``p7`` are one, spelled one way."""
    named = {row.number: name for row in sheet.rows if (name := row.value("patient"))}
    spellings = {name.casefold(): name for name in sorted(set(named.values()), reverse=True)}
    return {
        number: spellings[name.casefold()]
        for number, name in named.items()
        if name.casefold() not in _PLACEHOLDERS
    }


def apply_labels(cases: Sequence[Case], path: Path) -> Labelled:
    """Give each case the label, and any patient, of its row in a table.

    A row names a case by its id, its file or a folder it lies in. A table with neither ids nor
    files labels whole patients. A case with no row stays as it was.
    """
    sheet = read_sheet(path, _HEADINGS, required="label")
    labels = {row.number: row_label(sheet, row) for row in sheet.rows}
    patient_of = patients(sheet)
    column, matches = _best_column(sheet, cases)

    labelled = []
    owners: dict[int, Case] = {}
    for case, match in zip(cases, matches, strict=True):
        if match is None:
            labelled.append(case)
            continue
        row = match.rows[0]
        name = row.cells[column]
        if len(match.rows) > 1:
            raise sheet.fault(match.rows[1], f"duplicate {column} {name!r}, as in row {row.number}")
        owner = owners.setdefault(row.number, case)
        if owner.image != case.image and not match.shared:
            raise sheet.fault(row, f"{name!r} fits {owner.id} and {case.id}: add its folder")
        patient = patient_of.get(row.number, case.patient)
        labelled.append(replace(case, label=labels[row.number], patient=patient))

    if not owners:
        example = f"{sheet.rows[0].cells[column]!r}" if sheet.rows else "nothing"
        raise InputError(f"{path} names no case: it lists {example}, and a case is {cases[0].id!r}")
    return Labelled(labelled, matches.count(None), len(sheet.rows) - len(owners))


def _best_column(sheet: Sheet, cases: Sequence[Case]) -> tuple[str, list[_Match | None]]:
    """Match by whichever of the file and id columns settles more cases."""
    columns: list[str] = [name for name in ("image", "id") if name in sheet.columns]
    if not columns and "patient" not in sheet.columns:
        raise InputError(f"{sheet.path} has no column headed 'image', 'id' or 'patient'")
    options = [(column, _match_all(sheet, column, cases)) for column in columns or ["patient"]]
    return max(
        options,
        key=lambda option: (
            sum(match is not None for match in option[1]),
            sum(match is not None and len(match.rows) == 1 for match in option[1]),
        ),
    )


def _match_all(sheet: Sheet, column: str, cases: Sequence[Case]) -> list[_Match | None]:
    exact: dict[str, list[Row]] = defaultdict(list)
    stems: dict[str, list[Row]] = defaultdict(list)
    # The ends of absolute paths, which were written where the archive lay somewhere else.
    moved: dict[str, list[Row]] = defaultdict(list)
    for row in sheet.rows:
        if name := re.sub(r"^(\.\.?/)+|/$", "", fold(row.cells[column])):
            exact[name].append(row)
            stems[without_suffix(name)].append(row)
            if re.match("([a-z]:)?/", name):
                for tail in _tails(without_suffix(name)):
                    moved[tail].append(row)

    def by_file(case: Case) -> list[Row] | None:
        lesion, scan = fold(case.id), _scan_name(case)
        paths = [*_tails(fold(str(case.image)))]
        for index, names in (
            (exact, [*paths, lesion, scan] if column == "image" else [lesion, scan, *paths]),
            (stems, [scan, *map(without_suffix, paths)]),
            (moved, [scan]),
        ):
            for name in names:
                if rows := index.get(name):
                    return rows
        return None

    matches: list[_Match | None] = []
    for case, folder_rows in zip(cases, _by_folder(exact, cases, column == "patient"), strict=True):
        if column == "patient":
            rows = exact.get(fold(case.patient or "")) or folder_rows
        elif not (rows := by_file(case)):
            rows = folder_rows
        matches.append(_Match(rows, column == "patient" or rows is folder_rows) if rows else None)
    return matches


def _by_folder(
    named: dict[str, list[Row]], cases: Sequence[Case], with_files: bool
) -> list[list[Row] | None]:
    """Return the rows of each case's folder, or perhaps of its file.

    In ``7/2/1.png`` each part may be some row's name. The depth that fits the most rows across the
    archive is the one meant, unless a row spells out more of the path.
    """
    fits: list[dict[int, str]] = []
    names_at: dict[int, set[str]] = defaultdict(set)
    for case in cases:
        parts = _scan_name(case).split("/")
        fits.append({})
        for depth in range(1, len(parts) + with_files):
            if name := next(filter(named.get, _tails("/".join(parts[:depth]))), None):
                fits[-1][depth] = name
                names_at[depth].add(name)
    ranks = {depth: (len(names), -depth) for depth, names in names_at.items()}
    outranked = set()
    for fit in fits:
        bare = sorted((d for d, name in fit.items() if "/" not in name), key=ranks.__getitem__)
        outranked |= {depth for depth in bare if fit[depth] != fit[bare[-1]]}
    meant = (
        [name for depth, name in fit.items() if "/" in name or depth not in outranked]
        for fit in fits
    )
    return [
        named[max(names, key=lambda name: name.count("/"))] if names else None for names in meant
    ]


def _scan_name(case: Case) -> str:
    return re.sub(r"(#\d+)+$", "", fold(case.id))


def _tails(path: str) -> Iterator[str]:
    """Yield ``a/b/c``, ``b/c`` and ``c``."""
    while path:
        yield path
        path = path.partition("/")[2]
