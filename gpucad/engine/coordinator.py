"""Deciding what is left to do, and whether it needs workers."""

import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path

from gpucad.archive.cases import Case
from gpucad.backend import resolve_backend
from gpucad.engine.jobs import Job, Task, sized_tasks, take_batch
from gpucad.engine.journal import Journal
from gpucad.engine.outcomes import Outcome, suspect
from gpucad.engine.progress import progress, say
from gpucad.engine.recovery import BrokenBackendError
from gpucad.engine.settings import Execution
from gpucad.engine.worker import run_batch
from gpucad.errors import CaseError

# About what one core does in the time that a cluster takes to start.
SMALL_JOB_WORK = 1 << 27
LOCAL_CLUSTER_STARTS = 3
PROBES = 16


def fill_journal(
    journal: Journal, cases: Mapping[bytes, Case], job: Job, execution: Execution
) -> None:
    """Record an outcome for each case, by key, that is new, changed or failed last time."""
    if execution.scheduler is None:
        job = replace(job, backend=resolve_backend(job.backend))
    states = journal.states()
    left = {key: case for key, case in cases.items() if states.get(key) != "done"}
    if execution.progress and len(left) < len(cases):
        say(f"{len(cases) - len(left):,} of {len(cases):,} cases are already in the journal")
    if not left:
        return

    with progress(len(left), "cases", execution.progress) as advance:

        def record(outcomes: Sequence[Outcome]) -> None:
            journal.record(outcomes)
            for outcome in outcomes:
                del left[outcome.key]
            advance(len(outcomes))

        trusted = all(states.get(key) != "suspect" for key in left)
        if trusted and (tasks := _small_job(left, job, execution)):
            # Should one of them take this process down, the next run will hand them to workers.
            journal.record(suspect(task.key, CaseError("not finished")) for task in tasks)
            with suppress(BrokenBackendError):
                for outcomes in run_batch(job, tasks):
                    record(outcomes)
        if left:
            _run_on_workers(left, job, execution, record)


def _small_job(left: Mapping[bytes, Case], job: Job, execution: Execution) -> list[Task]:
    """Every task, if they are too few to be worth workers and none were asked for. Else none."""
    if execution.scheduler is not None or min(execution.workers or 1, len(left)) > 1:
        return []
    tasks = take_batch(sized_tasks(left.items()), job, SMALL_JOB_WORK)
    return tasks if sum(map(job.work, tasks)) < SMALL_JOB_WORK else []


def _run_on_workers(
    left: Mapping[bytes, Case],
    job: Job,
    execution: Execution,
    record: Callable[[Sequence[Outcome]], None],
) -> None:
    from gpucad.engine.cluster import ClusterLostError, existing_cluster, local_cluster
    from gpucad.engine.dispatch import dispatch

    if execution.scheduler is not None:
        job = replace(job, probes=_probes(list(left.values()), job))
        with existing_cluster(execution.scheduler) as client:
            dispatch(client, job, list(left.items()), record)
        return
    for starts_left in reversed(range(LOCAL_CLUSTER_STARTS)):
        with (
            suppress(*[ClusterLostError] if starts_left else []),
            local_cluster(job, execution.workers, most=len(left)) as client,
        ):
            dispatch(client, job, list(left.items()), record)
            return


def _probes(cases: Sequence[Case], job: Job) -> tuple[Path, ...]:
    """Files from all through the archive that this machine can read, and the folder for masks."""
    spread = cases[:: len(cases) // PROBES + 1]
    paths = chain([job.drafts], (c.image for c in spread), (c.mask for c in spread))
    return tuple(filter(partial(os.access, mode=os.R_OK), filter(None, paths)))
