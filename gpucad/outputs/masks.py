"""The masks that `segment` writes: drafted by workers, then named and put in place.

Drafts wait in a hidden folder until all are done, so a stopped run has replaced nothing.
"""

import os
import re
import unicodedata
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import groupby
from pathlib import Path

import numpy as np
import xxhash

from gpucad.archive.cases import Case, LoadedCase
from gpucad.archive.load import case_files
from gpucad.archive.mask_writer import write_mask
from gpucad.arrays import Pixels
from gpucad.errors import GpucadError, InputError, as_case_error
from gpucad.features.sizes import lesion_sizes
from gpucad.lesions import Lesion, Result, lesion_id
from gpucad.pipeline import with_spacing
from gpucad.segmentation.overlap import dice

MOST_BYTES = 110  # a name of 255 bytes then holds an id, a label, their counts and a suffix
DRAFTS = ".gpucad-drafts"

_MOVED = f"{DRAFTS}/moved"


def write_drafts(folder: Path, key: bytes, case: LoadedCase, results: Sequence[Result]) -> None:
    """Write a mask for each row of a case, and name its file in the row's first result.

    The lesions of one search are one row, and one label map of their numbers.
    """
    for name, found in groupby(results, lambda result: result.name):
        result, *others = found
        lesions = [one.lesion() for one in (result, *others) if one.mask]
        given = [mask for mask in case.masks if not name or mask.name == name]
        stem = folder / xxhash.xxh3_128_hexdigest(key + ascii(name).encode())
        try:
            result.facts |= _write_draft(stem, case, lesions, given)
        except OSError as error:
            raise GpucadError(
                f"cannot write masks in {folder.parent}: {error.strerror or error}. "
                "The same command will resume"
            ) from error
        except Exception as error:
            result.fail(as_case_error(error))
        if result.status == "error":
            result.facts.pop("dice", None)


def mask_rows(results: Sequence[Result]) -> list[Result]:
    """Return the first result of each row, without what would fill the memory."""
    rows = groupby(results, lambda result: result.name)
    return [replace(next(found), mask=b"", picture=b"") for _, found in rows]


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


def place_masks(
    folder: Path, stems: Sequence[str], analysed: Sequence[Sequence[Result]]
) -> list[tuple[Path, Path | None]]:
    """Move each case's drafts to their names.

    Returns
    -------
    list of tuple
        For each row, its mask's path without a suffix, and that path if it has a mask.
    """
    rows: list[tuple[Path, str]] = []
    for stem, results in zip(stems, analysed, strict=True):
        for result, label in zip(results, safe_stems(one.name for one in results), strict=True):
            name = lesion_id(stem, result.name and label)
            rows.append((folder / name, result.facts.get("draft", "")))
    paths = [
        Path(f"{stem}{''.join(Path(draft).suffixes)}") if draft else None for stem, draft in rows
    ]
    # The names are listed before any mask moves, so that a resumed run may replace those files.
    (folder / _MOVED).write_text("\n".join(path.name for path in paths if path), encoding="utf-8")
    for (named, draft), path in zip(rows, paths, strict=True):
        # An earlier run's mask in the other format would be taken for a person's correction.
        for earlier in {Path(f"{named}.png"), Path(f"{named}.nii.gz")} - {path}:
            earlier.unlink(missing_ok=True)
        if path:
            (folder / DRAFTS / draft).replace(path)
    return [(stem, path) for (stem, _), path in zip(rows, paths, strict=True)]


def check_free(folder: Path, stems: Sequence[str], cases: Sequence[Case], overwrite: bool) -> None:
    """Stop if a new mask could replace an input or, without ``overwrite``, any finished file."""
    wanted = {stem.casefold() for stem in stems}
    taken = [
        path
        for path in sorted(folder.glob("*"))
        if re.split("[.#]", path.name)[0].casefold() in wanted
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


def _write_draft(
    stem: Path, case: LoadedCase, lesions: Sequence[Lesion], given: Sequence[Lesion]
) -> dict[str, object]:
    """Return the file's name, its first lesion's volume, and its Dice with the given masks."""
    labels, reference = _painted(lesions, case), _painted(given, case)
    facts: dict[str, object] = {"lesions": len(lesions)}
    if given and (lesions or reference.any()):
        facts["dice"] = dice(labels > 0, reference > 0)
    if lesions:
        facts["draft"] = write_mask(labels, case.scan, stem).name
        facts["volume_mm3"] = lesion_sizes(with_spacing(case), lesions[0]).get("volume_mm3")
    return facts


def _painted(lesions: Sequence[Lesion], case: LoadedCase) -> Pixels:
    """Where two lesions overlap, the earlier one shows."""
    labels = np.zeros(case.scan.pixels.shape, np.uint8)
    for lesion in reversed(lesions):
        labels[lesion.box.window][lesion.mask] = lesion.number
    return labels


def _identity(path: Path) -> tuple[int, int] | None:
    with suppress(OSError, ValueError):
        status = os.stat(path)  # noqa: PTH116
        return status.st_dev, status.st_ino
    return None
