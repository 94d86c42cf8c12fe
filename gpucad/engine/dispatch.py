"""Keeping a cluster's workers busy, and finding the scan to blame when one dies.

A dying worker takes all its batches with it, and Dask cannot say which was at fault. So a lost
scan is tried again as a batch of its own and then, if lost again, with nothing else in flight.
Even then someone may have killed the worker, so a crash is blamed only if it happens twice.
"""

from __future__ import annotations

import pickle
import pkgutil
import secrets
import time
from collections import deque
from collections.abc import Collection, Generator, Iterable, Sequence
from concurrent.futures import CancelledError
from contextlib import suppress
from math import ceil
from queue import Empty, SimpleQueue
from typing import TYPE_CHECKING, Any, NamedTuple

from gpucad.engine.cluster import ClusterLostError
from gpucad.engine.jobs import Job, Task, take_batch
from gpucad.engine.journal import Entry
from gpucad.engine.progress import say
from gpucad.engine.worker import Reply, check, prepare, run_pickled_batch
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
WORKER_WAIT_SECONDS = 60
POLL_SECONDS = 0.2


class Parcel(NamedTuple):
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
        self._suspects: deque[Parcel] = deque()

    def __bool__(self) -> bool:
        return bool(self._fresh or self._lost_once or self._suspects)

    def take(self, in_flight: Sequence[Parcel], threads: int) -> Parcel | None:
        """Return the next batch, if one may join those in flight on ``threads`` threads."""
        # With the last few cases, one queued behind a busy worker would leave another idle.
        waiting = len(self._fresh) + len(self._lost_once)
        room = threads * (BATCHES_PER_THREAD if waiting > threads else 1)
        if len(in_flight) >= room or (in_flight and in_flight[0].is_alone):
            return None
        if self._lost_once:
            return Parcel([self._lost_once.popleft()], losses=1)
        if self._fresh:
            # Batches shrink towards the end, so that workers finish together.
            most = min(ceil(len(self._fresh) / (BATCHES_PER_THREAD * threads)), MOST_CASES)
            work = self._work * ceil(threads / THREADS_AT_FULL_RATE)
            return Parcel(take_batch(self._fresh, self._job, work, most), allowance=2 * work)
        if self._suspects and not in_flight:
            return self._suspects.popleft()
        return None

    def put_back(self, tasks: Sequence[Task]) -> None:
        """Take back tasks that a worker had no allowance for."""
        self._fresh.extendleft(reversed(tasks))

    def lose(self, batch: Parcel) -> None:
        """Take back a batch whose worker died, to try it again."""
        if batch.losses:
            self._suspects.append(batch._replace(losses=batch.losses + 1))
        else:
            self._lost_once.extend(batch.tasks)


def dispatch(
    client: Client, job: Job, tasks: Iterable[Task], used: set[str]
) -> Generator[list[Entry], None, None]:
    """Run tasks on a cluster, and yield entries as they come: one for each case.

    The name of each backend that does a batch is added to ``used``.
    """
    flying: dict[Future[Reply], tuple[Parcel, float]] = {}
    landed: SimpleQueue[Future[Reply]] = SimpleQueue()
    try:
        backlog = Backlog(job, tasks, enrol(client, job))
        threads, next_roll_call = 0, 0.0
        while backlog or flying:
            if time.monotonic() >= next_roll_call:
                threads = sum(worker_threads(client).values())
                next_roll_call = time.monotonic() + ROLL_CALL_SECONDS
            while batch := backlog.take([batch for batch, _ in flying.values()], threads):
                payload = pickle.dumps((job, batch.tasks, batch.allowance))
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
            if reply := _collect(future):
                entries, unstarted, backend = reply
                used.add(backend)
                backlog.put_back(pickle.loads(unstarted))
                yield entries
            elif fault := _blame(job, batch, time.monotonic() - sent):
                yield [Entry.suspect(key, fault, job.plan) for key in batch.tasks[0].cases]
            else:
                backlog.lose(batch)
    except GpucadError:
        raise
    except Exception as error:
        if client.status != "running" or isinstance(error, CancelledError | OSError):
            raise ClusterLostError("lost the scheduler: run the same command to resume") from error
        raise GpucadError(f"the cluster could not run a batch: {error!r}") from error
    finally:
        for future in flying:
            future.release()


def _collect(future: Future[Reply]) -> Reply | None:
    """A batch's reply, or None if its worker died."""
    from distributed import KilledWorker

    try:
        with suppress(KilledWorker, TimeoutError):
            return future.result(timeout=WORKER_WAIT_SECONDS)
        return None
    finally:
        future.release()


def _blame(job: Job, batch: Parcel, seconds: float) -> CaseError | None:
    """The error of a lost batch's one scan, if that scan is now known to be at fault."""
    if batch.is_alone and seconds >= job.timeout:
        detail = f"its worker hung, or crashed after more than {job.timeout:g} s; see --timeout"
        return CaseError("timed out", detail)
    return CaseError("worker crashed", "twice, on this case alone") if batch.is_last_try else None


def worker_threads(client: Client) -> dict[str, int]:
    """Return each worker's number of threads by address, waiting a while if there is no worker."""
    for poll in range(round(WORKER_WAIT_SECONDS / POLL_SECONDS)):
        if client.status != "running":
            raise ClusterLostError("lost the scheduler: run the same command to resume")
        if threads := client.nthreads():
            return threads
        if poll == round(5 / POLL_SECONDS):
            say(f"the scheduler has no workers: waiting up to {WORKER_WAIT_SECONDS} s for one")
        time.sleep(POLL_SECONDS)
    raise ClusterLostError("the scheduler has no workers: start some, and run the command again")


def enrol(client: Client, job: Job) -> set[str]:
    """Check every worker, have one of each machine compile, and return the backends' names.

    Workers that join later check themselves on their first batch.
    """
    worker_threads(client)
    # This needs nothing of gpucad's to run, so it works whichever release is there, or none.
    for address, version in _ask(client, pkgutil.resolve_name, "gpucad:__version__").items():
        if version != job.version[0]:
            found = f"gpucad version {version}" if isinstance(version, str) else "no gpucad"
            raise GpucadError(
                f"worker {address} has {found}, but this machine has version {job.version[0]}"
            )
    backends = _raising(_ask(client, check, job))
    firsts = {(address.rpartition(":")[0], name): address for address, name in backends.items()}
    _raising(_ask(client, prepare, job, workers=list(firsts.values())))
    return set(backends.values())


def _ask(client: Client, *call: Any, workers: list[str] | None = None) -> dict[str, Any]:
    """Each worker's answer or exception. One that has just died is left to its nanny."""
    answers = client.run(*call, workers=workers, on_error="return")
    return {address: a for address, a in answers.items() if not isinstance(a, OSError)}


def _raising(answers: dict[str, Any]) -> dict[str, Any]:
    for address, answer in answers.items():
        if isinstance(answer, Exception):
            kind = type(answer) if isinstance(answer, GpucadError) else GpucadError
            raise kind(f"{answer} (on {address})") from answer
    return answers
