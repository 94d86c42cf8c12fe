"""Predicting an archive's run time from a sample of its own files."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from time import perf_counter

import numpy as np
from dask.system import CPU_COUNT

from gpucad.archive.cases import Case
from gpucad.backend import Backend, gpu_count
from gpucad.engine.jobs import Execution, Job, tasks_of
from gpucad.engine.worker import load_batch, process, ready_backend
from gpucad.errors import CaseError, InputError
from gpucad.lesions import Plan

DRAWS = 32
MOST_SECONDS = 40


@dataclass(frozen=True)
class Forecast:
    """What a run would take. The times are predictions, without start-up and writing.

    Attributes
    ----------
    read_seconds, measure_seconds
        Of the whole archive: on one core, and on one worker.
    seconds
        With every worker busy, and on a GPU every core decoding.
    """

    cases: int
    sampled: int
    unreadable: int
    recipe: str
    region: str
    backend: str
    workers: int
    read_seconds: float
    measure_seconds: float
    seconds: float
    bottleneck: str

    def __str__(self) -> str:
        return (
            f"Timed {self.sampled:,} of {self.cases:,} cases ({self.unreadable} unreadable): "
            f"recipe {self.recipe}, region {self.region}, backend {self.backend}.\n"
            f"Reading would take one core {_clock(self.read_seconds)}, "
            f"and measuring one worker {_clock(self.measure_seconds)}.\n"
            f"Predicted with --workers {self.workers}: {_clock(self.seconds)}, "
            f"plus a few seconds to start. Bottleneck: {self.bottleneck}."
        )


def forecast(
    cases: Sequence[Case], recipe: str, plan: Plan, backend: Backend, workers: int | None
) -> Forecast:
    """Time cases drawn in proportion to their size, so that a few large files are not missed."""
    job = Job(plan, backend.NAME, Execution.timeout)
    tasks = list(tasks_of({at.to_bytes(8): case for at, case in enumerate(cases)}))
    work = np.array([job.work([task]) for task in tasks], float)
    by_size = np.argsort(work, kind="stable")
    marks = (np.random.default_rng(0).permutation(DRAWS) + 0.5) / DRAWS * work.sum()
    drawn = by_size[np.searchsorted(work[by_size].cumsum(), marks)].tolist()

    ready_backend(job)
    next(load_batch(job, [tasks[drawn[0]]], "cpu"))  # so that importing its reader is not timed
    seconds: dict[int, tuple[float, float]] = {}
    unreadable = 0
    for index in dict.fromkeys(drawn):
        start = perf_counter()
        (loads,) = load_batch(job, [tasks[index]], "cpu")
        middle = perf_counter()
        process(job, loads)
        seconds[index] = middle - start, perf_counter() - middle
        unreadable += isinstance(loads[0].case, CaseError)
        if np.sum(list(seconds.values())) > MOST_SECONDS:
            break
    if unreadable == len(seconds):
        raise InputError(f"none of the sampled cases can be read: {loads[0].case}")

    per_work = [np.divide(seconds[index], work[index]) for index in drawn if index in seconds]
    reading, measure = (np.mean(per_work, axis=0) * work.sum()).tolist()
    cores = CPU_COUNT
    if backend.NAME == "cuda":
        workers = min(workers or gpu_count(), len(cases))
        costs = {"reading": reading / cores, "measuring": measure / workers}
        total = max(costs.values())
    else:
        workers = min(workers or cores, len(cases))
        costs = {"reading": reading / workers, "measuring": measure / workers}
        total = sum(costs.values())
    described = recipe, plan.region, backend.NAME, workers
    slowest = max(costs, key=costs.__getitem__)
    return Forecast(
        len(cases), len(seconds), unreadable, *described, reading, measure, total, slowest
    )


def _clock(seconds: float) -> str:
    return f"{seconds:.1f} s" if seconds < 90 else str(timedelta(seconds=round(seconds)))
