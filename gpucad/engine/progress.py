"""Progress on stderr: one line redrawn on a terminal, plain lines elsewhere."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

QUIET_SECONDS = 2.0  # work that ends sooner shows nothing
REDRAW_SECONDS = 0.25
LINE_SECONDS = 10.0


@contextmanager
def progress(total: int, what: str, enabled: bool = True) -> Iterator[Callable[[int], None]]:
    """Show how far some work has come, with its rate and the time left.

    Parameters
    ----------
    total
        The number of steps.
    what
        Their name, such as ``"cases"``.

    Yields
    ------
    advance
        Call it with the number of steps just finished.
    """
    done = 0
    started = time.monotonic()
    finished = threading.Event()

    def advance(steps: int) -> None:
        nonlocal done
        done += steps

    def show() -> None:
        if finished.wait(QUIET_SECONDS):
            return
        terminal = sys.stderr.isatty()
        while True:
            last = finished.is_set()
            line = describe(done, total, what, time.monotonic() - started)
            # The cursor rests at the line's start, so that other messages write over it.
            text = f"\x1b[K{line}" if terminal else line
            print(text, end="\r" if terminal and not last else "\n", file=sys.stderr, flush=True)
            if last:
                return
            finished.wait(REDRAW_SECONDS if terminal else LINE_SECONDS)

    if not enabled:
        yield advance
        return
    display = threading.Thread(target=show, name="gpucad-progress", daemon=True)
    display.start()
    try:
        yield advance
    finally:
        finished.set()
        display.join()


def describe(done: int, total: int, what: str, seconds: float) -> str:
    """Return a line such as ``250/1,000 cases (25%), 12.5/s, 0:01:00 left``."""
    count = f"{done:,}/{total:,} {what} ({100 * done // max(total, 1)}%)"
    if not done:
        return count
    rate = done / seconds
    pace = f"{rate:,.1f}/s" if rate >= 1 else f"{1 / rate:,.1f} s each"
    if done >= total:
        return f"{count}, {pace}, took {timedelta(seconds=round(seconds))}"
    return f"{count}, {pace}, {timedelta(seconds=round((total - done) / rate))} left"


def say(message: str) -> None:
    """Print one line on stderr, over the progress line if there is one."""
    print(f"\x1b[K{message}" if sys.stderr.isatty() else message, file=sys.stderr, flush=True)
