"""Claiming an output, so that nothing is overwritten by surprise and no two runs write it."""

import errno
import fcntl
import glob
import hashlib
import os
import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd
import xxhash

from gpucad.archive.finding.walk import OUTPUT_MARK
from gpucad.atomic import atomic_path, draft_prefix
from gpucad.commands.run import AnyPath, Run, read_record, record_path, user_path, write_record
from gpucad.errors import InputError
from gpucad.tables.write import check_table_suffix, write_table

# Lustre and NFS can be mounted without locks. Outputs are still replaced atomically there.
_NO_LOCKS = {errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP}
# An output named like this is not compared with every case's files, which would slow each rerun.
_NO_SCAN = (".csv", ".tsv", ".parquet", ".json", ".html")


def output_path(output: AnyPath | None) -> Path | None:
    """Return an optional output as a path. A link to a file is written through, not replaced."""
    if output is None:
        return None
    path = user_path(output)
    return Path(os.path.realpath(path)) if path.is_symlink() else path


def table_path(output: AnyPath | None) -> Path | None:
    """Return an optional output table as a path, once its suffix is known to be good."""
    if (path := output_path(output)) is not None:
        check_table_suffix(path)
    return path


@contextmanager
def claim_tables(
    run: Run, output: Path | None, paths: Sequence[Path | None], overwrite: bool
) -> Iterator[Callable[[Iterable[pd.DataFrame], Path], None]]:
    """Lock tables that running the command again replaces, and yield what writes one.

    The record of ``output`` holds a hash of each, so one that has been edited needs ``overwrite``.
    """
    tables = [path for path in paths if path is not None]
    if len({os.path.realpath(path) for path in tables}) < len(tables):
        raise InputError("two tables have the same path: give each its own")
    record = read_record(output) if output else {}
    record = record if record.get("command") == run.command else {}
    hashes = run.facts["tables"] = _recorded_hashes(record)
    checked: dict[Path, tuple[object, list[str]]] = {}

    def check(path: Path) -> None:
        assert output
        if path in checked and checked[path][0] == _stamp(path):
            return
        own = [_hash(path)] if path.is_file() and record and not overwrite else []
        if "tables" in record:
            own = [digest for digest in own if digest in hashes.get(_name(path, output), ())]
        elif own and not _is_older(path, record_path(output), output):
            own = []
        if not (overwrite or own) and record and path.is_file() and path.stat().st_size:
            check_replaceable(run, path, overwrite=True)
            raise InputError(
                f"{path} is not as gpucad wrote it: pass --overwrite to replace it, or choose "
                "another output"
            )
        check_replaceable(run, path, overwrite or bool(own))
        if own and not path.stat().st_mode & 0o222:
            raise InputError(f"{path} is read-only: pass --overwrite to replace it")
        checked[path] = _stamp(path), own

    def write(chunks: Iterable[pd.DataFrame], path: Path) -> None:
        assert output
        with TemporaryDirectory(prefix=draft_prefix(path), dir=path.parent) as folder:
            table = Path(folder, f"table{path.suffix}")
            write_table(chunks, table)
            check(path)  # A long run leaves time for edits.
            # The record gets the old and the new hash first, so a run that stops here can resume.
            hashes[_name(path, output)] = [_hash(table), *checked[path][1]]
            write_record(output, read_record(output) | {"command": run.command, "tables": hashes})
            with atomic_path(path) as draft:
                table.replace(draft)
        del hashes[_name(path, output)][1:]

    with ExitStack() as locks:
        for path in tables:
            locks.enter_context(exclusive(path))
            check(path)
            _sweep_drafts(path)
        if output:
            check_replaceable(run, record_path(output), overwrite=True)
        yield write


@contextmanager
def claim_file(
    run: Run, path: Path | None, overwrite: bool, is_own: Callable[[Path], bool] | None = None
) -> Iterator[None]:
    """Lock an output file for the block, if there is one and it may be written."""
    if path is None:
        yield
        return
    with exclusive(path):
        check_replaceable(
            run, path, overwrite or (path.is_file() and bool(is_own and is_own(path)))
        )
        check_replaceable(run, record_path(path), overwrite=True)
        _sweep_drafts(path)
        yield


@contextmanager
def claim_folder(
    run: Run, folder: Path | None, names: Sequence[str], overwrite: bool
) -> Iterator[None]:
    """Lock an output folder for the block, if there is one and the named files may be written."""
    if folder is None:
        yield
        return
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file, and the output must be a folder")
    folder.mkdir(parents=True, exist_ok=True)
    if not any(folder.iterdir()):
        (folder / OUTPUT_MARK).touch()
    # Locked from inside, since the folder's parent need not be writable.
    with exclusive(record_path(folder)):
        for name in names:
            check_replaceable(run, folder / name, overwrite)
            _sweep_drafts(folder / name)
        check_replaceable(run, record_path(folder), overwrite or bool(read_record(folder)))
        yield


def check_replaceable(run: Run, path: Path, overwrite: bool) -> None:
    """Refuse to replace an input under any name, and any other content unless told to."""
    if not path.exists():
        return
    if not path.is_file():
        raise InputError(f"cannot write {path}: it is a folder or a device")
    status = path.stat()
    for source in _sources(run, every_case=path.suffix.lower() not in _NO_SCAN):
        with suppress(OSError):
            if os.path.samestat(status, source.stat()):
                raise InputError(f"{path} is an input of this run: choose another output")
    if status.st_size and not overwrite:
        raise InputError(f"{path} exists: pass --overwrite to replace it, or choose another output")


@contextmanager
def exclusive(output: Path) -> Iterator[None]:
    """Hold the lock on an output file or folder, or stop if another run holds it.

    The kernel drops the lock when its process ends, so a killed run never blocks the next.
    """
    output.parent.mkdir(parents=True, exist_ok=True)
    path = output.with_name(f".{output.name}.lock")
    while True:
        with path.open("ab") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise InputError(
                    f"another run is writing {output}: wait for it, or choose another output"
                ) from None
            except OSError as error:
                if error.errno not in _NO_LOCKS:
                    raise
            if _still_names(path, lock.fileno()):
                try:
                    yield
                finally:
                    path.unlink(missing_ok=True)
                return


def _still_names(path: Path, descriptor: int) -> bool:
    """The last holder may have removed the file between our opening and locking it."""
    with suppress(FileNotFoundError):
        return os.path.samestat(path.stat(), os.fstat(descriptor))
    return False


def _recorded_hashes(record: dict[str, Any]) -> dict[str, list[str]]:
    tables = record.get("tables")
    named = tables.items() if isinstance(tables, dict) else ()
    return {name: hashes for name, hashes in named if isinstance(hashes, list)}


def _name(table: Path, output: Path) -> str:
    return os.path.relpath(table, record_path(output).parent)


def _hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, xxhash.xxh3_128).hexdigest()  # type: ignore[arg-type]


def _stamp(path: Path) -> tuple[int, int] | None:
    with suppress(OSError):
        status = path.stat()
        return status.st_size, status.st_ctime_ns
    return None


def _is_older(table: Path, record: Path, output: Path) -> bool:
    """Release 0.1 recorded no hash, but it wrote the record of an output after its table."""
    is_its_own = output in (table, table.parent)
    return is_its_own and table.stat().st_mtime_ns <= record.stat().st_mtime_ns


def _sources(run: Run, every_case: bool) -> Iterator[Path]:
    yield from run.inputs
    for case in run.cases if every_case else ():
        yield from (case.image, *case.series, *([case.mask] if case.mask else []))


def _sweep_drafts(path: Path) -> None:
    """Remove what a killed run left half written. The lock shows that no run is writing it."""
    for draft in path.parent.glob(f"{glob.escape(draft_prefix(path))}*"):
        (shutil.rmtree if draft.is_dir() else os.unlink)(draft)
