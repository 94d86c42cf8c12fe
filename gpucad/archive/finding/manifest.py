"""Manifests: tables that list cases, read from and written for a spreadsheet."""

import math
import os
import re
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, get_args

from gpucad.archive.cases import NO_SPACING, Box, Case, GivenSpacing
from gpucad.archive.finding.annotations import ANNOTATION_SUFFIXES
from gpucad.archive.finding.annotations.pairing import ListedAnnotations, unused_note
from gpucad.archive.finding.boxes import read_boxes
from gpucad.archive.finding.corrections import Corrections
from gpucad.archive.finding.labels import (
    IMAGE_HEADINGS,
    LABEL_HEADINGS,
    PATIENT_HEADINGS,
    patients,
    row_label,
)
from gpucad.archive.finding.locate import Locator
from gpucad.archive.finding.name_conventions import LABELS
from gpucad.archive.names import printable, without_suffix
from gpucad.archive.reader import open_scan
from gpucad.archive.scan_file import reading
from gpucad.choices import COMPUTED, Label, Probe, Region
from gpucad.errors import CaseError
from gpucad.reader_marks import COLUMN as MARKS
from gpucad.reader_marks import VERDICTS, Mark, marks_cell, read_marks
from gpucad.tables.sheets import Headings, Row, Sheet, fold_heading, read_sheet

if TYPE_CHECKING:
    import pandas as pd

_BROKEN_SERIES = "broken DICOM series"

SPACING = ("spacing_z", "spacing_y", "spacing_x")
HEADINGS: Headings = {
    "id": ("id",),
    "image": IMAGE_HEADINGS,
    "mask": (
        "mask",
        "mask path",
        "mask file",
        "mask filename",
        "mask name",
        "seg path",
        "annotation path",
    ),
    "label": ("label",),
    "patient": PATIENT_HEADINGS,
    **{name: (name,) for name in Box._fields},
    "lesion_labels": ("lesion labels",),
    "mask_part": ("mask part",),
    "mask_stem": ("mask stem",),
    MARKS: (MARKS,),
    "series_files": ("series files",),
    "region": ("region",),
    "whole_series": ("whole series",),
    **{name: (name,) for name in (*SPACING, "probe")},
}


def read_manifest(
    path: "Path | pd.DataFrame", reserved: Collection[str] = (), notes: list[str] | None = None
) -> list[Case]:
    """Return a manifest's cases in its order. A DataFrame's paths start at the working folder.

    Parameters
    ----------
    reserved
        The outputs' own columns. Another column of such a name passes through as
        ``manifest_<name>``.
    notes
        Receives what else the user should know.
    """
    sheet = read_sheet(path, HEADINGS, required="image")
    # A column of anatomical regions, or of probes' models, is the user's own.
    is_ours = {"region": _uses(sheet, "region", Region), "probe": _uses(sheet, "probe", Probe)}
    has_spacing = not set(SPACING).isdisjoint(sheet.columns)
    boxes, label_column = read_boxes(sheet), _label_column(sheet)
    extras = {
        name: _free_name(name, reserved, sheet.columns)
        for name in sheet.columns
        if name not in HEADINGS or not is_ours.get(name, True)
    }
    patient_of = patients(sheet)
    locator = Locator(path.absolute().parent if isinstance(path, Path) else Path.cwd())
    annotations, corrections = ListedAnnotations(), Corrections()

    cases = []
    for row, case_id in zip(sheet.rows, _ids(sheet, boxes), strict=True):
        files = locator.scan(row.cells["image"], _whole_series(sheet, row))
        mask, stem = row.value("mask"), row.value("mask_stem")
        case = Case(
            id=case_id,
            image=files[0],
            series=files if len(files) > 1 else (),
            mask=locator.file(mask) if mask else None,
            box=boxes.get(row.number),
            label=row_label(sheet, row, label_column),
            lesion_labels=_lesion_labels(sheet, row),
            patient=patient_of.get(row.number),
            region=_region(sheet, row) if is_ours["region"] else None,
            spacing=_spacing(sheet, row) if has_spacing else NO_SPACING,
            probe=_probe(sheet, row) if is_ours["probe"] else None,
            extra={written: row.cells[name] for name, written in extras.items()},
            fault=_series_fault(sheet, row, files),
            marks=_marks(sheet, row),
            mask_stem=locator.file(stem) if stem else None,
        )
        if mask.lower().endswith(ANNOTATION_SUFFIXES):
            cases += annotations.cases(case, _count(sheet, row, "mask_part"))
        else:
            cases.append(corrections.corrected(case))
    if notes is not None:
        notes += unused_note(annotations.unused) + corrections.notes()
    return cases


def manifest_columns(cases: Sequence[Case], folder: Path | None) -> dict[str, list[str]]:
    """Return the cells of a manifest in ``folder``, or anywhere, that reads back as these cases."""
    relative = relative_to(folder)
    columns: dict[str, list[str]] = {
        "id": [case.id for case in cases],
        "image": [relative(case.image) for case in cases],
        "mask": [relative(case.mask) if case.mask else "" for case in cases],
        "label": [case.label or "" for case in cases],
        "patient": [case.patient or "" for case in cases],
    }
    boxes = [case.box._asdict() if case.box else {} for case in cases]
    optional: dict[str, list[str]] = {
        **{name: [_cell(box.get(name)) for box in boxes] for name in Box._fields},
        "lesion_labels": [
            "; ".join(f"{name} {label or 'normal'}" for name, label in case.lesion_labels.items())
            for case in cases
        ],
        "mask_part": [_cell(case.outline.part if case.outline else None) for case in cases],
        "mask_stem": [relative(case.mask_stem) if case.mask_stem else "" for case in cases],
        "region": [case.region or "" for case in cases],
    }
    columns |= {name: cells for name, cells in optional.items() if any(cells)}
    columns |= scan_columns(cases)
    return columns | {name: [case.extra[name] for case in cases] for name in cases[0].extra}


def scan_columns(cases: Sequence[Case]) -> dict[str, list[str]]:
    """Return the manifest's columns that hold for a scan whatever its mask, where any is filled."""
    columns: dict[str, list[str]] = {
        "whole_series": ["yes" if case.series else "" for case in cases],
        "series_files": [_cell(len(case.series) or None) for case in cases],
        **{name: [_cell(case.spacing[at]) for case in cases] for at, name in enumerate(SPACING)},
        "probe": [case.probe or "" for case in cases],
        MARKS: [marks_cell(case.marks) for case in cases],
    }
    return {name: cells for name, cells in columns.items() if any(cells)}


def relative_to(folder: Path | None) -> Callable[[Path], str]:
    """Return the function that spells a file's path for a manifest in ``folder``, or anywhere."""
    if folder is None:
        return lambda path: printable(str(path))
    # The system follows ".." from where a linked folder really is, so folders are resolved.
    base = folder.resolve()

    @lru_cache(maxsize=1024)
    def prefix(parent: Path) -> str:
        steps = Path(os.path.relpath(parent.resolve(), base)).as_posix()
        return "" if steps == "." else f"{steps}/"

    return lambda path: printable(prefix(path.parent) + path.name)


def _ids(sheet: Sheet, boxes: Mapping[int, Box]) -> list[str]:
    """Return each row's id. Without one it is the image's path, numbered if that repeats."""
    for row in sheet.rows:
        if not row.cells["image"] or "\0" in row.cells["image"] + row.cells.get("mask", ""):
            raise sheet.fault(row, "no image is named")
    names = [without_suffix(row.cells["image"].replace("\\", "/")) for row in sheet.rows]
    lesions = Counter(names)
    numbers: Counter[str] = Counter()
    first_rows: dict[object, int] = {}
    ids = []
    for row, name in zip(sheet.rows, names, strict=True):
        numbers[name] += 1
        given = row.cells.get("id")
        case_id = given or (name if lesions[name] == 1 else f"{name}#{numbers[name]}")
        if (first := first_rows.setdefault(case_id, row.number)) != row.number:
            raise sheet.fault(row, f"duplicate id {case_id!r}, as in row {first}")
        lesion = (*map(row.cells.get, ("image", "mask", "mask_part")), boxes.get(row.number))
        if not given and (first := first_rows.setdefault(lesion, row.number)) != row.number:
            raise sheet.fault(row, f"duplicate image {row.cells['image']!r}, as in row {first}")
        ids.append(case_id)
    return ids


def _label_column(sheet: Sheet) -> str:
    """With no label column, one such as ``Pathology`` serves if it holds nothing but labels."""
    for name in () if "label" in sheet.columns else sheet.columns:
        if fold_heading(name) in LABEL_HEADINGS:
            words = {row.value(name).casefold() for row in sheet.rows} - {""}
            if words and words <= LABELS.keys():
                return name
    return "label"


def _lesion_labels(sheet: Sheet, row: Row) -> dict[str, Label | None]:
    labels = {}
    for text in filter(str.strip, row.value("lesion_labels").casefold().split(";")):
        found = re.fullmatch(r"\s*(#\S+)\s+(\S+)\s*", text)
        if not found or found[2] not in LABELS:
            raise sheet.fault(row, f"lesion_labels has {text!r}: write #1 benign; #2 malignant")
        labels[found[1]] = LABELS[found[2]]
    return labels


def _series_fault(sheet: Sheet, row: Row, files: Sequence[Path]) -> tuple[str, str] | None:
    """What is left of a series may stack, if it lost an end, and would pass for the whole."""
    listed = _count(sheet, row, "series_files")
    if not (_whole_series(sheet, row) and os.access(files[0], os.F_OK)):
        return None
    if listed not in (None, len(files)):
        return _BROKEN_SERIES, f"it has {len(files)} files, and the manifest lists {listed}"
    with suppress(CaseError), reading(files[0]):
        if len(files) == 1 and open_scan(files[0]).shape[0] == 1:
            return _BROKEN_SERIES, f"{files[0].name} is one slice, and stacks with no other"
    return None


def _count(sheet: Sheet, row: Row, column: str) -> int | None:
    text = row.value(column)
    if text and not re.fullmatch(r"[1-9]\d{0,8}([.,]0*)?", text):
        raise sheet.fault(row, f"{column} is {text!r}: give a whole number from 1")
    return int(float(text.replace(",", "."))) if text else None


def _uses(sheet: Sheet, column: str, vocabulary: object) -> bool:
    """Whether a column is blank, or holds any word of a vocabulary."""
    words = {row.value(column).casefold() for row in sheet.rows} - {""}
    return not words or not words.isdisjoint(get_args(vocabulary))


def _spacing(sheet: Sheet, row: Row) -> GivenSpacing:
    def step(name: str) -> float | None:
        if not (text := row.value(name)):
            return None
        with suppress(ValueError):
            if 0 < (mm := float(text.replace(",", "."))) < math.inf:
                return mm
        raise sheet.fault(row, f"{name} is {text!r}: give a positive number of millimetres")

    z, y, x = map(step, SPACING)
    return z, y, x


def _probe(sheet: Sheet, row: Row) -> Probe | None:
    sides: dict[str, Probe] = {side: side for side in get_args(Probe)}
    text = row.value("probe")
    if text and text.casefold() not in sides:
        raise sheet.fault(row, f"unknown probe side {text!r}: use {', '.join(sides)} or nothing")
    return sides.get(text.casefold())


def _marks(sheet: Sheet, row: Row) -> tuple[Mark, ...]:
    try:
        return read_marks(row.value(MARKS))
    except ValueError as error:
        advice = f"use {', '.join(VERDICTS)}, or what the report saved"
        raise sheet.fault(row, f"unknown mark {str(error)!r}: {advice}") from None


def _region(sheet: Sheet, row: Row) -> Region | None:
    text = row.value("region").casefold()
    if text and text not in get_args(Region):
        raise sheet.fault(row, f"unknown region {row.cells['region']!r}: use mask, box or auto")
    return text if text in COMPUTED else None


def _whole_series(sheet: Sheet, row: Row) -> bool:
    text = row.cells.get("whole_series", "")
    if text.casefold() not in ("yes", "no", ""):
        raise sheet.fault(row, f"whole_series is {text!r}: use yes, no or nothing")
    return text.casefold() == "yes"


def _free_name(name: str, reserved: Collection[str], taken: Collection[str]) -> str:
    free = name
    while free in reserved or (free != name and free in taken):
        free = f"manifest_{free}"
    return free


def _cell(bound: float | None) -> str:
    return "" if bound is None else str(bound)
