"""Decoder threads that load the next cases while a GPU measures the last."""

import os
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from gpucad.engine.jobs import Task

MOST_THREADS = 16
READ_AHEAD_VOXELS = 1 << 30

Loaded = TypeVar("Loaded")


def read_ahead(
    load: Callable[[Task], Loaded], tasks: Iterable[Task], voxels: int = READ_AHEAD_VOXELS
) -> Generator[Loaded, None, None]:
    """Yield ``load(task)`` for each task in order, with at most ``voxels`` loaded ahead.

    A task larger than that is loaded alone.
    """
    waiting: deque[tuple[int, Future[Loaded]]] = deque()
    held = 0
    pool = ThreadPoolExecutor(min(os.cpu_count() or 1, MOST_THREADS), "gpucad-decoder")
    try:
        for task in tasks:
            while waiting and held + task.voxels > voxels:
                held -= waiting[0][0]
                yield waiting.popleft()[1].result()
            waiting.append((task.voxels, pool.submit(load, task)))
            held += task.voxels
        while waiting:
            yield waiting.popleft()[1].result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
