"""Turning a hang into a crash, from which Dask knows how to recover."""

import faulthandler
import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

# A process has one timer, and a worker may run several tasks at once.
_deadlines: list[float] = []
_changing = threading.Lock()


@contextmanager
def exit_after(seconds: float) -> Iterator[None]:
    """End this process if the block lasts longer than ``seconds``.

    The timer is faulthandler's C thread, so it also fires while a decoder spins holding the GIL.
    """
    deadline = time.monotonic() + seconds
    with _changing:
        _deadlines.append(deadline)
        _set_timer()
    try:
        yield
    finally:
        with _changing:
            _deadlines.remove(deadline)
            _set_timer()


def _set_timer() -> None:
    if _deadlines:
        left = max(min(_deadlines) - time.monotonic(), 1e-3)
        faulthandler.dump_traceback_later(left, file=_nowhere(), exit=True)
    else:
        faulthandler.cancel_dump_traceback_later()


@cache
def _nowhere() -> int:
    return os.open(os.devnull, os.O_WRONLY)
