"""Predicting an archive's run time from a sample of its own files."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from time import perf_counter

import numpy as np
from dask.system import CPU_COUNT

from gpucad.archive.cases import Case
from gpucad.backend import Backend, gpu_count
from gpucad.engine import measuring
from gpucad.engine.jobs import Job, task_of
from gpucad.engine.settings import Execution, Settings
from gpucad.errors import CaseError, InputError
from gpucad.features.warm_up import warm_up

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
    cases: Sequence[Case], settings: Settings, backend: Backend, workers: int | None
) -> Forecast:
    """Time cases drawn in proportion to their size, so that a few large files are not missed."""
    job = Job(settings, backend.NAME, Execution.timeout)
    tasks = [task_of(b"", case) for case in cases]
    work = np.array([job.work([task]) for task in tasks], float)
    by_size = np.argsort(work, kind="stable")
    marks = (np.random.default_rng(0).permutation(DRAWS) + 0.5) / DRAWS * work.sum()
    drawn = by_size[np.searchsorted(work[by_size].cumsum(), marks)].tolist()

    warm_up(settings.recipe, settings.region, backend)
    measuring.load(tasks[drawn[0]], settings)  # so that importing its reader is not timed
    seconds: dict[int, tuple[float, float]] = {}
    unreadable = 0
    for index in dict.fromkeys(drawn):
        start = perf_counter()
        loaded = measuring.load(tasks[index], settings)
        middle = perf_counter()
        measuring.process(job, [tasks[index]], [loaded], lambda: backend)
        seconds[index] = middle - start, perf_counter() - middle
        unreadable += isinstance(loaded, CaseError)
        if np.sum(list(seconds.values())) > MOST_SECONDS:
            break
    if unreadable == len(seconds):
        raise InputError(f"none of the sampled cases can be read: {loaded}")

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
    described = settings.recipe, settings.region, backend.NAME, workers
    slowest = max(costs, key=costs.__getitem__)
    return Forecast(
        len(cases), len(seconds), unreadable, *described, reading, measure, total, slowest
    )


def _clock(seconds: float) -> str:
    return f"{seconds:.1f} s" if seconds < 90 else str(timedelta(seconds=round(seconds)))
