"""Keeping a cluster's workers busy, with a bounded number of batches in flight."""

from __future__ import annotations

import pickle
import secrets
import time
from collections.abc import Generator, Iterable
from concurrent.futures import CancelledError
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import TYPE_CHECKING

from gpucad.engine.backlog import Backlog, Batch
from gpucad.engine.cluster import ClusterLostError
from gpucad.engine.jobs import Job, Task
from gpucad.engine.outcomes import Outcome, suspect
from gpucad.engine.roster import WORKER_WAIT_SECONDS, enrol, worker_threads
from gpucad.engine.worker import Reply, run_pickled_batch
from gpucad.errors import CaseError, GpucadError

if TYPE_CHECKING:
    from distributed import Client, Future

ROLL_CALL_SECONDS = 1.0


def dispatch(
    client: Client, job: Job, tasks: Iterable[Task], used: set[str]
) -> Generator[list[Outcome], None, None]:
    """Run tasks on a cluster, and yield outcomes as they come: one for each task.

    The name of each backend that does a batch is added to ``used``.
    """
    flying: dict[Future[Reply], tuple[Batch, float]] = {}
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
                outcomes, unstarted, backend = reply
                used.add(backend)
                backlog.put_back(pickle.loads(unstarted))
                yield outcomes
            elif fault := _blame(job, batch, time.monotonic() - sent):
                yield [suspect(batch.tasks[0].key, fault)]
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


def _blame(job: Job, batch: Batch, seconds: float) -> CaseError | None:
    """The error of a lost batch's one case, if that case is now known to be at fault."""
    if batch.is_alone and seconds >= job.timeout:
        detail = f"its worker hung, or crashed after more than {job.timeout:g} s; see --timeout"
        return CaseError("timed out", detail)
    return CaseError("worker crashed", "twice, on this case alone") if batch.is_last_try else None
