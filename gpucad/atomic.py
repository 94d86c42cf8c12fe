"""Writing a file so that it appears whole or not at all."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def atomic_path(target: Path) -> Iterator[Path]:
    """Yield a hidden path beside ``target``, which replaces it if the block ends normally."""
    target.parent.mkdir(parents=True, exist_ok=True)
    suffixes = "".join(target.suffixes[-2:])[-16:]
    draft = target.with_name(f"{draft_prefix(target)}{secrets.token_hex(4)}{suffixes}")
    try:
        yield draft
        with draft.open("rb+") as written:
            os.fsync(written.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def draft_prefix(target: Path) -> str:
    """Return how the names of a file's drafts begin. A killed process leaves its draft behind."""
    # 50 characters of UTF-8 leave the name within the usual limit of 255 bytes.
    return f".{target.name[:50]}.draft-"
