"""Label tables: giving cases the labels and patients that a spreadsheet lists."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from gpucad.archive.cases import Case
from gpucad.archive.matching import match_rows
from gpucad.archive.names import LABELS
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
    column, matches = match_rows(sheet, cases)

    labelled = []
    owners: dict[int, Case] = {}
    for case, match in zip(cases, matches, strict=True):
        for part, (row, *repeats) in sorted(match.rows.items()):
            name = row.cells[column]
            if repeats:
                raise sheet.fault(
                    repeats[0], f"duplicate {column} {name!r}, as in row {row.number}"
                )
            owner = owners.setdefault(row.number, case)
            if owner.image != case.image and not match.shared:
                raise sheet.fault(row, f"{name!r} fits {owner.id} and {case.id}: add its folder")
            label, patient = labels[row.number], patient_of.get(row.number, case.patient)
            if part:
                lesions = {**case.lesion_labels, part: label}
                case = replace(case, lesion_labels=lesions, patient=patient)
            else:
                case = replace(case, label=label, patient=patient)
        labelled.append(case)

    if not owners:
        example = f"{sheet.rows[0].cells[column]!r}" if sheet.rows else "nothing"
        raise InputError(f"{path} names no case: it lists {example}, and a case is {cases[0].id!r}")
    unlisted = sum(not match.rows for match in matches)
    return Labelled(labelled, unlisted, len(sheet.rows) - len(owners))
