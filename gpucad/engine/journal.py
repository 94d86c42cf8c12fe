"""The journal: every finished case of a run, in one SQLite file."""

import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from gpucad.engine.keys import companions_unchanged
from gpucad.engine.outcomes import Outcome, State
from gpucad.errors import GpucadError

FORMAT_VERSION = 1
APPLICATION_ID = int.from_bytes(b"gcad")
KEYS_PER_QUERY = 64

# The index answers "what is left to do?" without reading a sample.
_SCHEMA = f"""
BEGIN;
CREATE TABLE outcomes (
    key BLOB PRIMARY KEY,
    state TEXT NOT NULL,
    lesions TEXT NOT NULL,
    samples BLOB NOT NULL,
    companions TEXT NOT NULL
);
CREATE INDEX states ON outcomes (key, state, companions);
PRAGMA application_id = {APPLICATION_ID};
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
"""


@dataclass(frozen=True)
class Journal:
    """An open journal."""

    connection: sqlite3.Connection

    def states(self) -> dict[bytes, State]:
        """Return the state of every case that has been tried on its files as they are now."""
        rows = self.connection.execute("SELECT key, state, companions FROM outcomes")
        return {key: state for key, state, stamps in rows if companions_unchanged(stamps)}

    def record(self, outcomes: Iterable[Outcome]) -> None:
        """Store outcomes in one transaction: all of them survive a kill, or none."""
        with self.connection:
            self.connection.executemany("REPLACE INTO outcomes VALUES (?, ?, ?, ?, ?)", outcomes)

    def outcomes(self, keys: Sequence[bytes]) -> Iterator[Outcome]:
        """Yield what was recorded under each key, in order."""
        for start in range(0, len(keys), KEYS_PER_QUERY):
            block = keys[start : start + KEYS_PER_QUERY]
            query = f"SELECT * FROM outcomes WHERE key IN ({','.join('?' * len(block))})"
            found = {row[0]: row for row in self.connection.execute(query, block)}
            yield from (Outcome._make(found[key]) for key in block)


def journal_path(output: Path) -> Path:
    """Return where the run that writes ``output`` keeps its journal."""
    return output.with_name(f"{output.name}.journal")


@contextmanager
def open_journal(path: Path | None) -> Iterator[Journal]:
    """Open a journal, creating it if need be. Without a path, it lasts only for the block.

    Raises
    ------
    GpucadError
        If the file is in use, damaged or of another format, or a write fails within the block.
    """
    if path:
        path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with closing(sqlite3.connect(path or "", timeout=0, check_same_thread=False)) as connection:
            # With one owner, the write-ahead log needs no shared memory and so works over NFS.
            connection.execute("PRAGMA locking_mode = EXCLUSIVE")
            is_new = _check_format(connection, path)
            connection.execute("PRAGMA journal_mode = WAL")
            connection.execute("PRAGMA synchronous = NORMAL")
            if is_new:
                connection.executescript(_SCHEMA)
            yield Journal(connection)
    except sqlite3.Error as error:
        raise GpucadError(_explain(error, path)) from error


def _check_format(connection: sqlite3.Connection, path: Path | None) -> bool:
    """Refuse any database but a journal of this format or an empty one. Tell if it is empty."""
    application, version, tables = connection.execute(
        "SELECT *, (SELECT count(*) FROM sqlite_master)"
        " FROM pragma_application_id, pragma_user_version"
    ).fetchone()
    if tables and application != APPLICATION_ID:
        raise GpucadError(f"{path} is not a gpucad journal: move it, or choose another output")
    if tables and version != FORMAT_VERSION:
        raise GpucadError(
            f"{path} is a journal of format {version}, and this gpucad reads format "
            f"{FORMAT_VERSION}: delete it to start again"
        )
    return not tables


def _explain(error: sqlite3.Error, path: Path | None) -> str:
    journal = f"the journal {path}" if path else "a temporary journal"
    match getattr(error, "sqlite_errorcode", 0) & 0xFF:
        case sqlite3.SQLITE_BUSY | sqlite3.SQLITE_LOCKED:
            return f"another run is using {journal}"
        case sqlite3.SQLITE_CORRUPT | sqlite3.SQLITE_NOTADB:
            return f"{journal} is damaged: delete it to start again"
        case sqlite3.SQLITE_FULL | sqlite3.SQLITE_IOERR:
            return (
                f"cannot write {journal}: the disk is full or failing. "
                "Free some space, then run the same command to resume"
            )
        case _:
            return f"cannot use {journal}: {error}"
