"""The journal: every finished case of a run, in one SQLite file.

A case's key is everything that its results depend on, and nothing else. The coordinator opens no
file to make one, so that an unchanged rerun costs one ``stat`` a file. Files that only a header
names, such as a detached ``.raw``, are stamped by the worker instead.
"""

import json
import os
import secrets
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Literal, NamedTuple, TypeAlias

import numpy as np
import xxhash

from gpucad.archive.cases import Case
from gpucad.errors import CaseError, GpucadError
from gpucad.features.recipes import columns_of, versions_of
from gpucad.lesions import Plan, Result

FORMAT_VERSION = 2
APPLICATION_ID = int.from_bytes(b"gcad")
# Raised when any file is read differently or a result's facts change, so that no entry is reused.
READING_VERSION = 1
KEYS_PER_QUERY = 64

# Only `done` is final. A `suspect` may have crashed or hung a process, so only a worker retries it.
State: TypeAlias = Literal["done", "failed", "suspect"]

_TABLE = """CREATE TABLE entries (
    key BLOB PRIMARY KEY,
    state TEXT NOT NULL,
    keeps TEXT NOT NULL,
    companions TEXT NOT NULL,
    results TEXT NOT NULL,
    data BLOB NOT NULL,
    checksum BLOB NOT NULL
)"""
# Format 1's table, `outcomes`, stays as it is. Its entries predate today's readers and sizes.
_SCHEMA = f"""
BEGIN;
{_TABLE};
PRAGMA application_id = {APPLICATION_ID};
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
"""
_WORDS = ("name", "number", "status", "cause", "detail", "review", "facts")
# What the user says about a case moves no result. Any other field is part of its key.
_ONLY_PASSED_ON = (
    *("id", "label", "patient", "patient_folder", "extra", "lesion_labels", "marks", "mask_stem"),
)
_PROMPTS = [
    field.name
    for field in fields(Case)
    if field.name not in (*_ONLY_PASSED_ON, "image", "series", "mask")
]


class Entry(NamedTuple):
    """A case's results, as a worker sends them and the journal stores them.

    Attributes
    ----------
    keeps
        Which of ``masks`` and ``pictures`` it holds.
    companions
        See `stamp_companions`.
    results
        JSON: for each result its words and facts, then the sizes of its parts of ``data``.
    data
        For each result its samples (slice, counted pixels, then the features, as little-endian
        float64), its mask and its picture.
    """

    key: bytes
    state: State
    keeps: str
    companions: str
    results: str
    data: bytes

    @classmethod
    def of(cls, key: bytes, results: Sequence[Result], plan: Plan, companions: str = "") -> "Entry":
        """Pack a case's results. If a row of its scores would be an error, it is tried again."""
        described, parts = [], []
        for result in results:
            samples = np.column_stack([result.slices, result.pixels, result.values]).astype("<f8")
            sizes = *samples.shape, len(result.mask), len(result.picture)
            described.append([*(getattr(result, word) for word in _WORDS), *sizes])
            parts += [samples.tobytes(), result.mask, result.picture]
        measured = {result.name for result in results if result.status != "error"}
        state: State = "done" if all(result.name in measured for result in results) else "failed"
        keeps = " ".join(sorted(_kept(plan)))
        return cls(key, state, keeps, companions, json.dumps(described), b"".join(parts))

    @classmethod
    def suspect(cls, key: bytes, error: CaseError, plan: Plan) -> "Entry":
        """Return the entry of a case that its process did not survive."""
        return cls.of(key, [Result().fail(error)], plan)._replace(state="suspect")

    def unpack(self) -> list[Result]:
        """Return its results."""
        results, start = [], 0
        for *words, rows, width, mask, picture in json.loads(self.results):
            samples = np.ndarray((rows, width), "<f8", self.data, start)
            start += samples.nbytes + mask + picture
            results.append(
                Result(
                    **dict(zip(_WORDS, words, strict=True)),
                    slices=samples[:, 0].astype(np.int64),
                    pixels=samples[:, 1].astype(np.int64),
                    values=samples[:, 2:],
                    mask=self.data[start - picture - mask : start - picture],
                    picture=self.data[start - picture : start],
                )
            )
        return results

    def checksum(self) -> bytes:
        """Return a hash of all that it holds."""
        digest = xxhash.xxh3_64(ascii(self[:4]).encode())
        digest.update(self.results.encode())
        digest.update(self.data)
        return digest.digest()


@dataclass(frozen=True)
class Journal:
    """An open journal. An entry that does not match its checksum counts as absent."""

    connection: sqlite3.Connection

    def states(self, keys: Sequence[bytes], plan: Plan) -> dict[bytes, State]:
        """Return the state of each case that was tried for a plan, on its files as they are."""
        wanted = _kept(plan)
        return {
            entry.key: entry.state
            for entry in filter(None, self._entries(keys))
            if (entry.state != "done" or wanted.issubset(entry.keeps.split()))
            and _are_unchanged(entry.companions)
        }

    def record(self, entries: Iterable[Entry]) -> None:
        """Store entries in one transaction: all of them survive a kill, or none."""
        rows = ((*entry, entry.checksum()) for entry in entries)
        with self.connection:
            self.connection.executemany("REPLACE INTO entries VALUES (?, ?, ?, ?, ?, ?, ?)", rows)

    def results(self, keys: Sequence[bytes]) -> Iterator[list[Result]]:
        """Yield what was recorded under each key, in order."""
        for entry in self._entries(keys):
            if entry is None:
                raise _DamageError
            yield entry.unpack()

    def _entries(self, keys: Sequence[bytes]) -> Iterator[Entry | None]:
        for start in range(0, len(keys), KEYS_PER_QUERY):
            block = keys[start : start + KEYS_PER_QUERY]
            query = f"SELECT * FROM entries WHERE key IN ({','.join('?' * len(block))})"
            found = {}
            for *cells, checksum in self.connection.execute(query, block):
                if list(map(type, cells)) == [bytes, str, str, str, str, bytes]:
                    entry = Entry._make(cells)
                    found[entry.key] = entry if entry.checksum() == checksum else None
            yield from map(found.get, block)


class _DamageError(sqlite3.DatabaseError):
    """Damage that SQLite itself does not notice."""

    sqlite_errorcode = sqlite3.SQLITE_CORRUPT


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
            # Entries are ASCII. Damaged text must still be read, for its checksum to reject it.
            connection.text_factory = lambda text: text.decode("latin-1")
            try:
                _prepare(connection, path)
            except UnicodeDecodeError:  # SQLite's own message quotes a damaged schema.
                raise _DamageError from None
            yield Journal(connection)
    except sqlite3.Error as error:
        raise GpucadError(_explain(error, path)) from error


def case_keys(cases: Iterable[Case], plan: Plan) -> list[bytes]:
    """Return each case's key. Ids, labels, patients and row numbers play no part in it."""
    versions = READING_VERSION, versions_of(plan.groups, plan.region)
    shared = (
        versions,
        columns_of(plan.groups),
        plan.region,
        plan.axis,
        plan.sizes,
        plan.substantial,
    )
    prefix = xxhash.xxh3_128_hexdigest(repr(shared).encode())
    return [xxhash.xxh3_128_digest(f"{prefix}{_identity(case)}".encode()) for case in cases]


def stamp_companions(case: Case) -> str:
    """Describe the present state of a case's files that its key does not cover, if any."""
    from gpucad.archive.load import case_files

    companions = set(case_files(case)).difference(case.series, (case.image, case.mask))
    return json.dumps([_stamp(path) for path in sorted(companions)]) if companions else ""


def _are_unchanged(companions: str) -> bool:
    return not companions or all(_stamp(stamp[0]) == stamp for stamp in json.loads(companions))


def _kept(plan: Plan) -> set[str]:
    """These are no part of the key: an entry that holds more than a plan keeps still serves it."""
    return {name for name in ("masks", "pictures") if getattr(plan, name)}


def _identity(case: Case) -> str:
    images = [_stamp(path) for path in case.series or (case.image,)]
    prompts = [getattr(case, name) for name in _PROMPTS]
    return ascii((images, case.mask and _stamp(case.mask), prompts))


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


def _prepare(connection: sqlite3.Connection, path: Path | None) -> None:
    """Refuse any database but a journal or an empty one, and bring it to today's format."""
    # With one owner, the write-ahead log needs no shared memory and so works over NFS.
    connection.execute("PRAGMA locking_mode = EXCLUSIVE")
    application, version, tables = connection.execute(
        "SELECT *, (SELECT count(*) FROM sqlite_master)"
        " FROM pragma_application_id, pragma_user_version"
    ).fetchone()
    if tables and application != APPLICATION_ID:
        raise GpucadError(f"{path} is not a gpucad journal: move it, or choose another output")
    if tables and not 1 <= version <= FORMAT_VERSION:
        raise GpucadError(
            f"{path} is a journal of format {version}, and this gpucad reads format "
            f"{FORMAT_VERSION}: delete it to start again"
        )
    connection.execute("PRAGMA journal_mode = WAL")
    connection.execute("PRAGMA synchronous = NORMAL")
    if not tables or version < FORMAT_VERSION:
        connection.executescript(_SCHEMA)
    if (_TABLE,) not in connection.execute("SELECT sql FROM sqlite_master").fetchall():
        raise _DamageError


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
            return f"cannot use {journal} ({error}): if it is damaged, delete it to start again"
