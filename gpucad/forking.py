"""Reading files in a forked child, so that a decoder's crash or hang spares the user's process."""

import ctypes
import gc
import os
import pickle
import signal
import sys
import warnings
from collections.abc import Generator, Iterable
from contextlib import suppress
from typing import NoReturn, TypeVar

PR_SET_PDEATHSIG = 1

Item = TypeVar("Item")


class ChildLostError(Exception):
    """The child could not start, crashed or hung."""


def in_child(items: Iterable[Item], seconds: float) -> Generator[Item, None, None]:
    """Yield a lazy iterable's items, each made in a child process within ``seconds``.

    The child ends with the generator. The caller takes no more items than there are.
    """
    source, sink = os.pipe()
    with os.fdopen(source, "rb") as pipe:
        try:
            # Python warns that another thread may hold a lock. The time limit covers that too.
            with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
                child = os.fork()
            if not child:
                _serve(items, seconds, source, sink)
        except OSError as error:
            raise ChildLostError from error
        finally:
            os.close(sink)
        try:
            while True:
                yield pickle.load(pipe)
        except (EOFError, pickle.UnpicklingError) as error:
            raise ChildLostError from error
        finally:
            with suppress(ProcessLookupError, ChildProcessError):
                os.kill(child, signal.SIGKILL)
                os.waitpid(child, 0)


def _serve(items: Iterable[Item], seconds: float, source: int, sink: int) -> NoReturn:
    """Never returns or unwinds: the parent's open files and transactions are not the child's."""
    try:
        gc.freeze()
        os.close(source)
        if sys.platform == "linux":
            ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL, 0, 0, 0)
        # The kernel ends the process at the alarm, whoever holds the GIL.
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.setitimer(signal.ITIMER_REAL, seconds)
        with os.fdopen(sink, "wb") as pipe:
            for item in items:
                signal.setitimer(signal.ITIMER_REAL, 0)
                pickle.dump(item, pipe, pickle.HIGHEST_PROTOCOL)
                pipe.flush()
                signal.setitimer(signal.ITIMER_REAL, seconds)
    finally:
        os._exit(0)
