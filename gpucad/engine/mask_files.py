"""Naming masks after their cases, and putting them in place without harming another file."""

import os
import re
import unicodedata
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from gpucad.archive.cases import Case
from gpucad.archive.load import case_files
from gpucad.engine.outcomes import Lesion
from gpucad.errors import InputError

MOST_BYTES = 110  # a name of 255 bytes then holds an id, a label, their counts and a suffix
LABEL_MARK = "#"


def safe_stems(ids: Iterable[str]) -> list[str]:
    """Return a file stem for each id, distinct even on a file system that ignores case.

    Stems hold only letters, digits, ``_``, ``-`` and ``~``. So the first ``.`` or ``#`` in a mask's
    name ends its stem.
    """
    stems = []
    counts: dict[str, int] = {}
    for case_id in ids:
        stem = re.sub(r"[^\w-]+", "_", unicodedata.normalize("NFC", case_id)).lstrip("_-")
        stem = stem.encode()[-MOST_BYTES:].decode(errors="ignore").lstrip("-") or "case"
        count = counts[stem.casefold()] = counts.get(stem.casefold(), 0) + 1
        stems.append(stem if count == 1 else f"{stem}~{count}")
    return stems


def move_drafts(drafts: Path, stem: Path, lesions: Sequence[Lesion]) -> list[Path | None]:
    """Give a case's draft masks their names, and return each lesion's path, if it has a mask."""
    paths: list[Path | None] = []
    for lesion, label in zip(lesions, safe_stems(lesion.part for lesion in lesions), strict=True):
        draft = drafts / lesion.draft
        name = f"{stem.name}{lesion.part and LABEL_MARK + label}{''.join(draft.suffixes)}"
        paths.append(draft.replace(stem.with_name(name)) if lesion.draft else None)
    return paths


def check_free(folder: Path, stems: Sequence[str], cases: Sequence[Case], overwrite: bool) -> None:
    """Stop if a new mask could replace an input or, without ``overwrite``, any file at all."""
    wanted = {stem.casefold() for stem in stems}
    taken = [
        path
        for path in sorted(folder.glob("*"))
        if re.split(f"[.{LABEL_MARK}]", path.name)[0].casefold() in wanted
    ]
    if not taken:
        return
    inputs = {_identity(path) for case in cases for path in case_files(case)} - {None}
    for path in taken:
        if _identity(path) in inputs:
            raise InputError(f"{path} is an input of this run: choose another output folder")
    if not overwrite:
        more = f" and {len(taken) - 1:,} more masks exist" if taken[1:] else " exists"
        raise InputError(f"{taken[0]}{more}: pass --overwrite, or choose another output folder")


def _identity(path: Path) -> tuple[int, int] | None:
    with suppress(OSError, ValueError):
        status = os.stat(path)  # noqa: PTH116
        return status.st_dev, status.st_ino
    return None
