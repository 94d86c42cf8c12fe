"""Listing a folder's files once each, whatever links it holds."""

import os
from collections import deque
from collections.abc import Iterator
from pathlib import Path

# Left in the folders that gpucad makes, so that its masks are never found as an archive's own.
OUTPUT_MARK = ".gpucad-output"
UNREADABLE = "unreadable folder"

_SYSTEM_FOLDERS = ("__MACOSX", "@eaDir", "$RECYCLE.BIN", "System Volume Information")


def walk(root: Path, skipped: dict[str, str]) -> Iterator[tuple[str, list[str]]]:
    """Yield each folder's path relative to ``root``, and its files' names in order.

    Linked folders are followed last, so that a folder reached both ways keeps its own name.

    Parameters
    ----------
    skipped
        Receives the relative path of whatever is left out, and the reason.
    """
    # The folders above the archive count as visited, so that no link leads up into them.
    seen = {_identity(parent) for parent in root.resolve().parents}
    pending = deque([""])
    while pending:
        folder = pending.popleft()
        try:
            identity = _identity(root / folder)
            if identity in seen:
                skipped[folder] = "a link loop, or a folder already listed"
                continue
            seen.add(identity)
            with os.scandir(root / folder) as listing:
                entries = sorted(listing, key=lambda entry: entry.name)
        except OSError as error:
            if not folder:
                raise
            skipped[folder] = f"{UNREADABLE} ({error.strerror})"
            continue
        if folder and any(entry.name == OUTPUT_MARK for entry in entries):
            skipped[folder] = "gpucad's own output"
            continue

        files = []
        for entry in entries:
            path = f"{folder}/{entry.name}" if folder else entry.name
            if entry.name.startswith(".") or entry.name in _SYSTEM_FOLDERS:
                skipped[path] = "hidden or system file"
            elif entry.is_symlink() and not os.access(entry, os.F_OK):
                skipped[path] = "broken link"
            elif entry.is_dir():
                (pending.append if entry.is_symlink() else pending.appendleft)(path)
            elif entry.is_file():
                files.append(entry.name)
            else:
                skipped[path] = "not a regular file"
        yield folder, files


def _identity(folder: Path) -> tuple[int, int]:
    status = folder.stat()
    return status.st_dev, status.st_ino
