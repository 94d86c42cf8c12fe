"""Writing a file so that it appears whole or not at all."""

import os
import secrets
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import xxhash


@contextmanager
def atomic_path(target: Path) -> Iterator[Path]:
    """Yield a hidden path beside ``target``, which replaces it if the block ends normally.

    A file that is replaced keeps its mode and its group.
    """
    target.parent.mkdir(parents=True, exist_ok=True)
    suffixes = "".join(target.suffixes[-2:])[-16:]
    draft = target.with_name(f"{draft_prefix(target)}{secrets.token_hex(4)}{suffixes}")
    replaced = target.stat() if target.is_file() else None
    try:
        if replaced:
            draft.touch(0o600)  # A private file's successor is private while it is written.
        yield draft
        with draft.open("rb+") as written:
            os.fsync(written.fileno())
        if replaced:
            _copy_access(replaced, draft)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def draft_prefix(target: Path) -> str:
    """Return how the names of a file's drafts begin. A killed process leaves its draft behind."""
    # 32 characters of UTF-8 leave the name within the usual limit of 255 bytes. The digest tells
    # apart the names that begin alike.
    return f".{target.name[:32]}.{xxhash.xxh3_64_hexdigest(os.fsencode(target.name))}.draft-"


def _copy_access(replaced: os.stat_result, draft: Path) -> None:
    # Only a member may give a file to a group, and some mounted shares have no modes at all.
    with suppress(OSError):
        os.chown(draft, -1, replaced.st_gid)
    with suppress(OSError):
        draft.chmod(stat.S_IMODE(replaced.st_mode))
