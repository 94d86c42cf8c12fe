"""The one timer."""

from collections.abc import Callable
from time import perf_counter


def best_seconds(call: Callable[[], object], repeats: int = 3) -> float:
    """Return the shortest of several runs: the one that other work disturbed least."""
    times = []
    for _ in range(repeats):
        start = perf_counter()
        call()
        times.append(perf_counter() - start)
    return min(times)
