"""Claiming an output, so that nothing is overwritten by surprise."""

import glob
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from gpucad.archive.walk import OUTPUT_MARK
from gpucad.atomic import draft_prefix
from gpucad.commands.run import AnyPath, Run, record_path, recorded_command, user_path
from gpucad.engine.locks import exclusive
from gpucad.errors import InputError
from gpucad.tables.read import column_names
from gpucad.tables.write import check_table_suffix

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


def has_columns(names: Sequence[str]) -> Callable[[Path], bool]:
    """Return a test for a table that the same command wrote, which running it again replaces."""
    return lambda path: column_names(path)[: len(names)] == list(names)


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
        check_replaceable(run, record_path(folder), overwrite or bool(recorded_command(folder)))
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


def _sources(run: Run, every_case: bool) -> Iterator[Path]:
    yield from run.inputs
    for case in run.cases if every_case else ():
        yield from (case.image, *case.series, *([case.mask] if case.mask else []))


def _sweep_drafts(path: Path) -> None:
    """Remove what a killed run left half written. The lock shows that no run is writing it."""
    for draft in path.parent.glob(f"{glob.escape(draft_prefix(path))}*"):
        draft.unlink()
