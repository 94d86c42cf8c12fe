"""The order in which cases go to workers, and the case to blame when a worker dies.

A dying worker takes all its batches with it, and Dask cannot say which was at fault. So a lost
case is tried again as a batch of its own and then, if lost again, with nothing else in flight.
Even then someone may have killed the worker, so a crash is blamed only if it happens twice.
"""

from collections import deque
from collections.abc import Collection, Iterable, Sequence
from math import ceil
from typing import NamedTuple

from gpucad.engine.jobs import Job, Task, take_batch

# A Dask task costs about 3 ms, so a core's batch lasts a few tenths of a second. A GPU's must also
# hold enough cases for all its decoder threads.
BATCH_WORK = {"cpu": 1 << 25, "cuda": 1 << 29}
MOST_CASES = 2048
# With more threads than this, batches grow so that the coordinator's rate of tasks does not.
THREADS_AT_FULL_RATE = 16
BATCHES_PER_THREAD = 2


class Batch(NamedTuple):
    """Tasks that travel together.

    Attributes
    ----------
    allowance
        The most work that a worker should keep of them, once it knows their true sizes.
    losses
        How many workers have died with them.
    """

    tasks: list[Task]
    allowance: int = 1
    losses: int = 0

    @property
    def is_alone(self) -> bool:
        """Whether nothing else may be in flight."""
        return self.losses >= 2

    @property
    def is_last_try(self) -> bool:
        """Whether it has been lost alone before."""
        return self.losses == 3


class Backlog:
    """The tasks that are waiting."""

    def __init__(self, job: Job, tasks: Iterable[Task], backends: Collection[str]) -> None:
        self._job = job
        self._work = BATCH_WORK["cuda" if "cuda" in backends else "cpu"]
        self._fresh = deque(tasks)
        self._lost_once: deque[Task] = deque()
        self._suspects: deque[Batch] = deque()

    def __bool__(self) -> bool:
        return bool(self._fresh or self._lost_once or self._suspects)

    def take(self, in_flight: Sequence[Batch], threads: int) -> Batch | None:
        """Return the next batch, if one may join those in flight on ``threads`` threads."""
        # With the last few cases, one queued behind a busy worker would leave another idle.
        waiting = len(self._fresh) + len(self._lost_once)
        room = threads * (BATCHES_PER_THREAD if waiting > threads else 1)
        if len(in_flight) >= room or (in_flight and in_flight[0].is_alone):
            return None
        if self._lost_once:
            return Batch([self._lost_once.popleft()], losses=1)
        if self._fresh:
            # Batches shrink towards the end, so that workers finish together.
            most = min(ceil(len(self._fresh) / (BATCHES_PER_THREAD * threads)), MOST_CASES)
            work = self._work * ceil(threads / THREADS_AT_FULL_RATE)
            return Batch(take_batch(self._fresh, self._job, work, most), allowance=2 * work)
        if self._suspects and not in_flight:
            return self._suspects.popleft()
        return None

    def put_back(self, tasks: Sequence[Task]) -> None:
        """Take back tasks that a worker had no allowance for."""
        self._fresh.extendleft(reversed(tasks))

    def lose(self, batch: Batch) -> None:
        """Take back a batch whose worker died, to try it again."""
        if batch.losses:
            self._suspects.append(batch._replace(losses=batch.losses + 1))
        else:
            self._lost_once.extend(batch.tasks)
