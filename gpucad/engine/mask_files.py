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
DRAFTS = ".gpucad-drafts"

_MOVED = f"{DRAFTS}/moved"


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


def mask_paths(stem: Path, lesions: Sequence[Lesion]) -> list[Path | None]:
    """Return where each of a case's lesions will have its mask, if it has one."""
    paths: list[Path | None] = []
    for lesion, label in zip(lesions, safe_stems(lesion.part for lesion in lesions), strict=True):
        suffix = "".join(Path(lesion.draft).suffixes)
        name = f"{stem.name}{lesion.part and LABEL_MARK + label}{suffix}"
        paths.append(stem.with_name(name) if lesion.draft else None)
    return paths


def move_drafts(folder: Path, lesions: Sequence[Lesion], paths: Sequence[Path | None]) -> None:
    """Put masks in place. They are listed first, for a run that is stopped to replace again."""
    (folder / _MOVED).write_text("\n".join(path.name for path in paths if path), encoding="utf-8")
    for lesion, path in zip(lesions, paths, strict=True):
        if path:
            (folder / DRAFTS / lesion.draft).replace(path)


def check_free(folder: Path, stems: Sequence[str], cases: Sequence[Case], overwrite: bool) -> None:
    """Stop if a new mask could replace an input or, without ``overwrite``, any finished file."""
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
    with suppress(FileNotFoundError):
        moved = set((folder / _MOVED).read_text(encoding="utf-8", errors="replace").splitlines())
        taken = [path for path in taken if path.name not in moved]
    if taken and not overwrite:
        more = f" and {len(taken) - 1:,} more masks exist" if taken[1:] else " exists"
        raise InputError(f"{taken[0]}{more}: pass --overwrite, or choose another output folder")


def _identity(path: Path) -> tuple[int, int] | None:
    with suppress(OSError, ValueError):
        status = os.stat(path)  # noqa: PTH116
        return status.st_dev, status.st_ino
    return None
