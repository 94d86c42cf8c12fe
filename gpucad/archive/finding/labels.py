"""Label tables: giving cases the labels, patients and boxes that a spreadsheet lists."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from gpucad.archive.cases import Case
from gpucad.archive.finding.boxes import read_boxes
from gpucad.archive.finding.label_rows import match_rows
from gpucad.archive.finding.name_conventions import LABELS
from gpucad.choices import Label
from gpucad.errors import InputError
from gpucad.tables.sheets import Headings, Row, Sheet, fold_heading, read_sheet

IMAGE_HEADINGS = (
    *("image", "image path", "image file", "image filename", "image name"),
    *("file", "filename", "file path", "path"),
    *("data path", "scan path", "volume path", "img", "img path", "img name"),
)
PATIENT_HEADINGS = ("patient", "patient id", "subject", "subject id")
LABEL_HEADINGS = ("label", "class", "classification", "pathology", "diagnosis")

_HEADINGS: Headings = {
    "label": LABEL_HEADINGS,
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


def row_label(sheet: Sheet, row: Row, column: str = "label") -> Label | None:
    """Return a row's label: None where it is normal or blank."""
    text = row.value(column)
    if text and text.casefold() not in LABELS:
        raise sheet.fault(row, f"unknown label {text!r}: use benign, malignant, normal or nothing")
    return LABELS.get(text.casefold())


def patients(sheet: Sheet, ids_are_free: bool = False) -> dict[int, str]:
    """Return the patient of each row that names one. ``P7`` and ``p7`` are one, spelled one way.

    Parameters
    ----------
    ids_are_free
        Whether the id column is not needed to name the rows, so that it may name patients.
    """
    column = _patient_column(sheet, ids_are_free)
    named = {row.number: name for row in sheet.rows if (name := row.value(column))}
    spellings = {name.casefold(): name for name in sorted(set(named.values()), reverse=True)}
    return {
        number: spellings[name.casefold()]
        for number, name in named.items()
        if name.casefold() not in _PLACEHOLDERS
    }


def _patient_column(sheet: Sheet, ids_are_free: bool) -> str:
    """Beside the images' names, a case is a patient; and so is an id that several images share."""
    for name in () if "patient" in sheet.columns else sheet.columns:
        heading = fold_heading(name)
        if heading == "case":
            return name
        if heading in ("caseid", "casenumber", "caseno") or (name == "id" and ids_are_free):
            cells = [cell for row in sheet.rows if (cell := row.value(name))]
            if len(set(cells)) < len(cells):
                return name
    return "patient"


def apply_labels(cases: Sequence[Case], path: Path) -> Labelled:
    """Give each case the label, and any patient and box, of its row in a table.

    A row names a case by its id, its file or a folder it lies in. A table with neither ids nor
    files labels whole patients. A case with no row stays as it was.
    """
    sheet = read_sheet(path, _HEADINGS, required="label")
    labels = {row.number: row_label(sheet, row) for row in sheet.rows}
    column, matches = match_rows(sheet, cases)
    patient_of = patients(sheet, ids_are_free=column == "image")
    boxes = read_boxes(sheet)
    # One box cannot be meant for each of several scans or lesions.
    fits = Counter(rows[0].number for match in matches for rows in match.rows.values())

    labelled = []
    owners: dict[int, Case] = {}
    for case, match in zip(cases, matches, strict=True):
        for part, (row, *repeats) in sorted(match.rows.items()):
            name = row.cells[column]
            if repeats:
                hint = "; to give several boxes, use the table as the input" if boxes else ""
                raise sheet.fault(
                    repeats[0], f"duplicate {column} {name!r}, as in row {row.number}{hint}"
                )
            owner = owners.setdefault(row.number, case)
            if owner.image != case.image and not match.shared:
                raise sheet.fault(row, f"{name!r} fits {owner.id} and {case.id}: add its folder")
            label, patient = labels[row.number], patient_of.get(row.number, case.patient)
            if part:
                lesions = {**case.lesion_labels, part: label}
                case = replace(case, lesion_labels=lesions, patient=patient)
            else:
                box = boxes.get(row.number) if fits[row.number] == 1 else None
                case = replace(
                    case, label=label, lesion_labels={}, patient=patient, box=box or case.box
                )
        labelled.append(case)

    if not owners:
        example = f"{sheet.rows[0].cells[column]!r}" if sheet.rows else "nothing"
        raise InputError(f"{path} names no case: it lists {example}, and a case is {cases[0].id!r}")
    unlisted = sum(not match.rows for match in matches)
    return Labelled(labelled, unlisted, len(sheet.rows) - len(owners))
