"""Keeping workers busy with batches, and finding the case to blame when one of them dies.

A dying worker takes all its batches with it, and Dask cannot say which was at fault. So a lost
case is tried again as a batch of its own and then, if lost again, with nothing else in flight.
Only a case that is lost alone is blamed.
"""

from __future__ import annotations

import pickle
import secrets
import time
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError
from contextlib import suppress
from math import ceil
from queue import Empty, SimpleQueue
from typing import TYPE_CHECKING, NamedTuple

from gpucad.archive.cases import Case
from gpucad.engine.cluster import ClusterLostError
from gpucad.engine.jobs import Job, Task, sized_tasks, take_batch
from gpucad.engine.outcomes import Outcome, suspect
from gpucad.engine.roster import WORKER_WAIT_SECONDS, enrol, worker_threads
from gpucad.engine.worker import run_pickled_batch
from gpucad.errors import CaseError, GpucadError

if TYPE_CHECKING:
    from distributed import Client, Future

# A Dask task costs about 3 ms, so a core's batch lasts a few tenths of a second. A GPU's must also
# hold enough cases for all its decoder threads.
BATCH_WORK = {"cpu": 1 << 25, "cuda": 1 << 29}
MOST_CASES = 2048
# With more threads than this, batches grow so that the coordinator's rate of tasks does not.
THREADS_AT_FULL_RATE = 16
BATCHES_PER_THREAD = 2
ROLL_CALL_SECONDS = 1.0


class Batch(NamedTuple):
    """Tasks that travel together, and how many times they have been lost."""

    tasks: list[Task]
    losses: int = 0

    @property
    def is_alone(self) -> bool:
        """Whether nothing else may be in flight."""
        return self.losses == 2


class Backlog:
    """The tasks that are waiting, and the order in which they may go."""

    def __init__(self, job: Job, cases: Sequence[tuple[bytes, Case]], work: int) -> None:
        self._job = job
        self._work = work
        self._fresh = sized_tasks(cases)
        self._fresh_count = len(cases)
        self._lost_once: deque[Task] = deque()
        self._lost_twice: deque[Task] = deque()

    def __bool__(self) -> bool:
        return bool(self._fresh_count or self._lost_once or self._lost_twice)

    def take(self, in_flight: Sequence[Batch], threads: int) -> Batch | None:
        """Return the next batch, if one may join those in flight."""
        # With the last few cases, one queued behind a busy worker would leave another idle.
        room = threads * (BATCHES_PER_THREAD if self._fresh_count > threads else 1)
        if len(in_flight) >= room or (in_flight and in_flight[0].is_alone):
            return None
        if self._lost_once:
            return Batch([self._lost_once.popleft()], losses=1)
        if self._fresh_count:
            # Batches shrink towards the end, so that workers finish together.
            most = min(ceil(self._fresh_count / (BATCHES_PER_THREAD * threads)), MOST_CASES)
            work = self._work * ceil(threads / THREADS_AT_FULL_RATE)
            tasks = take_batch(self._fresh, self._job, work, most)
            self._fresh_count -= len(tasks)
            return Batch(tasks)
        if self._lost_twice and not in_flight:
            return Batch([self._lost_twice.popleft()], losses=2)
        return None

    def put_back(self, batch: Batch) -> None:
        """Take back a batch that was lost in company."""
        (self._lost_twice if batch.losses else self._lost_once).extend(batch.tasks)


def dispatch(
    client: Client,
    job: Job,
    cases: Sequence[tuple[bytes, Case]],
    record: Callable[[Sequence[Outcome]], None],
) -> None:
    """Run cases on a cluster, and pass each outcome to ``record`` exactly once."""
    flying: dict[Future, tuple[Batch, float]] = {}
    landed: SimpleQueue[Future] = SimpleQueue()
    try:
        backlog = Backlog(job, cases, BATCH_WORK["cuda" if "cuda" in enrol(client, job) else "cpu"])
        threads, next_roll_call = 0, 0.0
        while backlog or flying:
            if time.monotonic() >= next_roll_call:
                threads = sum(worker_threads(client).values())
                next_roll_call = time.monotonic() + ROLL_CALL_SECONDS
            while batch := backlog.take([batch for batch, _ in flying.values()], threads):
                payload = pickle.dumps((job, batch.tasks))
                future = client.submit(
                    run_pickled_batch, payload, key=f"gpucad-{secrets.token_hex(16)}"
                )
                flying[future] = batch, time.monotonic()
                future.add_done_callback(landed.put)
            try:
                future = landed.get(timeout=ROLL_CALL_SECONDS)
            except Empty:
                continue
            batch, sent = flying.pop(future)
            if outcomes := _collect(future):
                record(outcomes)
            elif batch.is_alone:
                record([_blame(job, batch.tasks[0], time.monotonic() - sent)])
            else:
                backlog.put_back(batch)
    except GpucadError:
        raise
    except Exception as error:
        if client.status != "running" or isinstance(error, CancelledError | OSError):
            raise ClusterLostError("lost the scheduler: run the same command to resume") from error
        raise GpucadError(f"the cluster could not run a batch: {error!r}") from error
    finally:
        for future in flying:
            future.release()


def _collect(future: Future) -> list[Outcome] | None:
    """A batch's outcomes, or None if its worker died."""
    from distributed import KilledWorker

    try:
        with suppress(KilledWorker, TimeoutError):
            return future.result(timeout=WORKER_WAIT_SECONDS)
        return None
    finally:
        future.release()


def _blame(job: Job, task: Task, seconds: float) -> Outcome:
    limit = job.time_limit([task])
    if seconds >= limit:
        return suspect(task.key, CaseError("timed out", f"its worker hung for {limit:.0f} s"))
    return suspect(
        task.key, CaseError("worker crashed", "three times, the last on this case alone")
    )
