"""Which rows of a label table name which cases."""

import re
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from gpucad.archive.cases import Case
from gpucad.archive.names import fold, tails, without_suffix
from gpucad.errors import InputError
from gpucad.lesions import scan_id
from gpucad.tables.sheets import Row, Sheet


class Match(NamedTuple):
    """The rows that fit a case.

    Attributes
    ----------
    rows
        Under ``""`` those for the whole case, and under ``"#2"`` those for label 2 of its mask.
    shared
        Whether they name a folder or patient rather than one scan.
    """

    rows: dict[str, list[Row]]
    shared: bool


def match_rows(sheet: Sheet, cases: Sequence[Case]) -> tuple[str, list[Match]]:
    """Match by whichever of the file and id columns settles more cases."""
    columns: list[str] = [name for name in ("image", "id") if name in sheet.columns]
    if not columns and "patient" not in sheet.columns:
        raise InputError(f"{sheet.path} has no column headed 'image', 'id' or 'patient'")
    options = [(column, _match_all(sheet, column, cases)) for column in columns or ["patient"]]
    return max(
        options,
        key=lambda option: (
            sum(bool(match.rows) for match in option[1]),
            sum(len(rows) == 1 for match in option[1] for rows in match.rows.values()),
        ),
    )


def _match_all(sheet: Sheet, column: str, cases: Sequence[Case]) -> list[Match]:
    exact: dict[str, list[Row]] = defaultdict(list)
    stems: dict[str, list[Row]] = defaultdict(list)
    # The ends of absolute paths, which were written where the archive lay somewhere else.
    moved: dict[str, list[Row]] = defaultdict(list)
    padded = _padded_numbers(cases)
    for row in sheet.rows:
        if name := re.sub(r"^(\.\.?/)+|/$", "", fold(row.cells[column])):
            name = padded.get(name, name)
            exact[name].append(row)
            stems[without_suffix(name)].append(row)
            if re.match("([a-z]:)?/", name):
                for tail in tails(without_suffix(name)):
                    moved[tail].append(row)

    def by_file(case: Case) -> list[Row] | None:
        lesion, scan = fold(case.id), _scan_name(case)
        paths = [*tails(fold(str(case.image)))]
        for index, names in (
            (exact, [*paths, lesion, scan] if column == "image" else [lesion, scan, *paths]),
            (stems, [scan, *map(without_suffix, paths)]),
            (moved, [scan]),
        ):
            for name in names:
                if rows := index.get(name):
                    return rows
        return None

    matches, lesions = [], _by_lesion(exact, cases)
    for case, folder_rows in zip(cases, _by_folder(exact, cases, column == "patient"), strict=True):
        if column == "patient":
            rows = exact.get(fold(case.patient or "")) or folder_rows
        elif not (rows := by_file(case)):
            rows = folder_rows
        own = lesions.get(fold(case.id), {}) if case.mask and column != "patient" else {}
        is_shared = column == "patient" or rows is folder_rows
        matches.append(Match({"": rows, **own} if rows else own, is_shared))
    return matches


def _padded_numbers(cases: Sequence[Case]) -> dict[str, str]:
    """A spreadsheet turns 007 into 7. Undo that where the archive spells a number one way."""
    spellings = defaultdict(set)
    for case in cases:
        for part in filter(str.isdigit, _scan_name(case).split("/")):
            spellings[part.lstrip("0") or "0"].add(part)
    return {number: found.pop() for number, found in spellings.items() if len(found) == 1}


def _by_lesion(
    named: dict[str, list[Row]], cases: Sequence[Case]
) -> dict[str, dict[str, list[Row]]]:
    """Sort out rows such as ``x#2`` that are no case yet: a label map splits when it is read."""
    lesions: dict[str, dict[str, list[Row]]] = defaultdict(dict)
    for name in named.keys() - {fold(case.id) for case in cases}:
        owner, mark, label = name.rpartition("#")
        if mark:
            lesions[owner][mark + label] = named[name]
    return lesions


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
            if name := next(filter(named.get, tails("/".join(parts[:depth]))), None):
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
    return scan_id(fold(case.id))
