"""Running an archive: deciding what is left to do, and whether it needs workers."""

import os
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, closing, suppress
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, TypeAlias

import xxhash

from gpucad.archive.cases import Case
from gpucad.archive.patients import may_name_patient, secret
from gpucad.backend import resolve_backend
from gpucad.choices import COMPUTED
from gpucad.engine.jobs import CASE_WORK, Execution, Job, Task, resized, tasks_of
from gpucad.engine.journal import Entry, Journal, case_keys, open_journal
from gpucad.engine.progress import progress, say
from gpucad.engine.worker import BrokenBackendError, load_batch, ready_backend, run_batch
from gpucad.errors import CaseError
from gpucad.forking import ChildLostError, in_child
from gpucad.lesions import Plan, Result

# About what one core, or one GPU, does in the time that its cluster takes to start.
SMALL_JOB_WORK = {"cpu": 1 << 27, "cuda": 1 << 31}
# The work of outlining is set for the slowest scans, and most take this many times less.
OUTLINING_MARGIN = 6
# Workers cannot share one scan. They take it only if it might exhaust this process's memory.
LONE_SCAN_VOXELS = 1 << 29
LOCAL_RESTARTS = 2
PROBES = 16

Record: TypeAlias = Callable[[Sequence[Entry]], None]


def analyse_archive(
    cases: Sequence[Case],
    plan: Plan,
    execution: Execution,
    journal: Path | None,
    drafts: Path | None = None,
) -> Iterator[tuple[Case, list[Result]]]:
    """Analyse every case that the journal lacks, then yield each case with its results, in order.

    Workers have stopped before the first is yielded.

    Parameters
    ----------
    journal
        Where finished cases are kept between runs. None keeps nothing.
    drafts
        The folder that workers write the masks into, if they are to.
    """
    keys = case_keys(cases, plan)
    if drafts:  # Two rows that name the same lesion still get a file each.
        ids = (ascii(case.id).encode() for case in cases)
        keys = [xxhash.xxh3_128_digest(key + name) for key, name in zip(keys, ids, strict=True)]
    names_patients = any(may_name_patient(case.image) for case in cases)
    key = secret() if names_patients else b""
    job = Job(plan, execution.backend, execution.timeout, drafts, secret=key)
    with open_journal(journal) as opened:
        _fill_journal(opened, dict(zip(keys, cases, strict=True)), job, execution)
        yield from zip(cases, opened.results(keys), strict=True)


def _fill_journal(
    journal: Journal, cases: Mapping[bytes, Case], job: Job, execution: Execution
) -> None:
    """Record an entry for each case, by key, that is new, changed or failed last time."""
    if execution.scheduler is None:
        job = replace(job, backend=resolve_backend(job.backend))
    states = journal.states(list(cases), job.plan)
    left = {key: case for key, case in cases.items() if states.get(key) != "done"}
    if execution.progress and len(left) < len(cases):
        say(f"{len(cases) - len(left):,} of {len(cases):,} cases are already in the journal")
    if not left:
        return

    with progress(len(left), "cases", execution.progress) as advance:

        def record(entries: Sequence[Entry]) -> None:
            journal.record(entries)
            for entry in entries:
                del left[entry.key]
            advance(len(entries))

        untried = len(left.keys() - states.keys())
        asked = execution.scheduler is not None or min(execution.workers or 1, untried) > 1
        if not asked and all(states.get(key) != "suspect" for key in left):
            _run_if_small(journal, left, job, record)
        if left:
            _run_on_workers(left, job, execution, record)


def _run_if_small(journal: Journal, left: Mapping[bytes, Case], job: Job, record: Record) -> None:
    """Do the cases in this process, if both their files' lengths and their headers are small.

    Only a child opens the files. It sends the tasks' true sizes, and then each case's pixels.
    """
    small = SMALL_JOB_WORK[job.backend] * (OUTLINING_MARGIN if job.plan.region in COMPUTED else 1)
    if len(left) * CASE_WORK > small:
        return

    def is_small(tasks: Sequence[Task]) -> bool:
        return job.work(tasks) <= small or (len(tasks) == 1 and tasks[0].voxels <= LONE_SCAN_VOXELS)

    tasks = deque(tasks_of(left))
    if not is_small(tasks):
        return
    # Should a kernel take this process down, the next run will hand these cases to workers.
    journal.record(Entry.suspect(key, CaseError("not finished"), job.plan) for key in left)
    import gpucad.archive.load
    import gpucad.pipeline  # noqa: F401  (or the child would import them too)

    def read() -> Iterator[Any]:
        sized = resized(tasks)
        yield sized
        if is_small(sized):
            yield from load_batch(job, sized, job.backend)

    # After either fault, workers take the cases that are left and find the one to blame.
    with (
        suppress(ChildLostError, BrokenBackendError),
        closing(in_child(read(), job.timeout)) as pipe,
    ):
        sized = next(pipe)
        if is_small(sized):
            if job.work(sized) > small:
                ready_backend(job)  # while the child decodes
            for entries in run_batch(job, sized, pipe):
                record(entries)


def _run_on_workers(
    left: Mapping[bytes, Case], job: Job, execution: Execution, record: Record
) -> None:
    from gpucad.engine.cluster import ClusterLostError, existing_cluster, local_cluster
    from gpucad.engine.dispatch import dispatch

    def run_on(cluster: AbstractContextManager[Any], job: Job) -> None:
        tasks = tasks_of(left)
        with (
            cluster as client,
            closing(dispatch(client, job, tasks, execution.backends)) as batches,
        ):
            for entries in batches:
                record(entries)

    if execution.scheduler is not None:
        probes = _probes(list(left.values()), job)
        run_on(existing_cluster(execution.scheduler), replace(job, probes=probes))
        return
    for restarts in range(LOCAL_RESTARTS + 1):
        try:
            run_on(local_cluster(job, execution.workers, most=len(left)), job)
            return
        except ClusterLostError:
            if restarts == LOCAL_RESTARTS:
                raise


def _probes(cases: Sequence[Case], job: Job) -> tuple[Path, ...]:
    """Files from all through the archive that this machine can read, and the folder for masks."""
    spread = cases[:: len(cases) // PROBES + 1]
    paths = chain([job.drafts], (c.image for c in spread), (c.mask for c in spread))
    return tuple(filter(partial(os.access, mode=os.R_OK), filter(None, paths)))
