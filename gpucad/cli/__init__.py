"""The command line. Nothing heavy is imported until a command runs."""

import atexit
import errno
import gc
import io
import os
import signal
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from gpucad.cli.parser import build_parser
from gpucad.errors import GpucadError

FAILED = 1
OBJECTS_PER_COLLECTION = 100_000


class Terminated(KeyboardInterrupt):
    """SIGTERM, which unwinds a run just as Ctrl-C does."""


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command and return its exit code. No fault of the user's shows a traceback."""
    _discard_closed_streams()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # A table is UTF-8 in any locale, as its file is.
    arguments = vars(build_parser().parse_args(argv))
    handler = arguments.pop("handler")
    try:
        with _sigterm_as_interrupt(), _rare_collections():
            code: int = handler(**arguments)
            sys.stdout.flush()
        return code
    except KeyboardInterrupt as stop:
        resumes = "; the same command resumes" if arguments.get("output") else ""
        _complain(f"stopped{resumes}")
        return 128 + (signal.SIGTERM if isinstance(stop, Terminated) else signal.SIGINT)
    except BrokenPipeError:
        pass  # the reader, such as `head`, has left
    except GpucadError as error:
        _complain(f"error: {error}")
    except OSError as error:
        _complain(f"error: {_explain(error)}")
    except MemoryError:
        _complain("error: out of memory; try fewer --workers")
    _flush_or_discard()
    return FAILED


def _discard_closed_streams() -> None:
    """Python sets a closed stream to None, and would give its descriptor to the next file."""
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            descriptor = os.open(os.devnull, os.O_RDWR)
            os.set_inheritable(descriptor, True)
            setattr(sys, name, os.fdopen(descriptor, mode, encoding="utf-8", closefd=False))


def _flush_or_discard() -> None:
    """Python would complain again, on flushing at exit, of a stdout that cannot be written."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


@contextmanager
def _sigterm_as_interrupt() -> Iterator[None]:
    def terminate(*_: object) -> None:
        raise Terminated

    if threading.current_thread() is not threading.main_thread():
        yield
        return
    previous = signal.signal(signal.SIGTERM, terminate)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous)


@contextmanager
def _rare_collections() -> Iterator[None]:
    """Imports and lists of cases are many objects and no garbage, as is what remains at exit."""
    atexit.register(gc.freeze)
    previous = gc.get_threshold()
    gc.set_threshold(OBJECTS_PER_COLLECTION)
    try:
        yield
    finally:
        gc.set_threshold(*previous)


def _explain(error: OSError) -> str:
    cause = os.strerror(error.errno) if error.errno else str(error)
    if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        return f"the disk is full ({cause}): free some space, and the same command resumes"
    return f"{error.filename}: {cause}" if error.filename else cause


def _complain(message: str) -> None:
    line = "".join(c if c.isprintable() else " " for c in message)
    print(f"gpucad: {line}", file=sys.stderr)
