"""A case's key in the journal: everything its result depends on, and nothing else.

The coordinator opens no file to make a key, so that an unchanged rerun costs one ``stat`` a file.
Files that only a header names, such as a detached ``.raw``, are stamped by the worker instead.
"""

import json
import os
import secrets
from collections.abc import Iterable
from pathlib import Path

import xxhash

from gpucad.archive.cases import Case
from gpucad.engine.settings import Settings
from gpucad.features.recipes import DEFINITIONS_VERSION, feature_names


def case_keys(cases: Iterable[Case], settings: Settings) -> list[bytes]:
    """Return each case's key. Ids, labels, patients and row numbers play no part in it."""
    shared = (DEFINITIONS_VERSION, feature_names(settings.recipe), settings.region, settings.axis)
    prefix = xxhash.xxh3_128_hexdigest(repr(shared).encode())
    return [xxhash.xxh3_128_digest(f"{prefix}{_identity(case)}".encode()) for case in cases]


def stamp_companions(case: Case) -> str:
    """Describe the present state of a case's files that its key does not cover, if any."""
    from gpucad.archive.load import case_files

    companions = set(case_files(case)).difference(case.series, (case.image, case.mask))
    return json.dumps([_stamp(path) for path in sorted(companions)]) if companions else ""


def companions_unchanged(stamps: str) -> bool:
    """Tell whether the files that `stamp_companions` described are still as they were."""
    return not stamps or all(_stamp(stamp[0]) == stamp for stamp in json.loads(stamps))


def _identity(case: Case) -> str:
    images = [_stamp(path) for path in case.series or (case.image,)]
    box = case.box and [None if edge is None else int(edge) for edge in case.box]
    return ascii((images, case.mask and _stamp(case.mask), box, case.region))


def _stamp(path: Path | str) -> list[str | int]:
    """The change time gives away a file that was replaced with its size and date kept.

    A file that this machine cannot see matches no earlier stamp, though a worker may read it.
    """
    name = str(path)
    try:
        status = os.stat(name)  # noqa: PTH116
    except (OSError, ValueError):
        return [name, secrets.token_hex()]
    return [name, status.st_size, status.st_mtime_ns, status.st_ctime_ns]
