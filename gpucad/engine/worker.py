"""What a worker does with a batch. A small job calls the same code in its own process.

Schedulers import this module too, so readers and kernels are imported only where they are used.
"""

import asyncio
import os
import pickle
import threading
from collections import deque
from collections.abc import Generator, Iterator, Sequence
from contextlib import AbstractContextManager, closing, nullcontext
from functools import lru_cache, partial
from importlib import import_module
from itertools import islice
from types import ModuleType
from typing import Any, TypeAlias

from gpucad.backend import Backend, resolve_backend, select_backend
from gpucad.engine.decoding import read_ahead
from gpucad.engine.jobs import Job, Task, resized, take_batch
from gpucad.engine.keys import stamp_companions
from gpucad.engine.outcomes import Outcome
from gpucad.engine.recovery import BrokenBackendError
from gpucad.engine.watchdog import exit_after
from gpucad.errors import GpucadError
from gpucad.words import BackendName, Recipe, Region

# The work measured in one call: enough to hide the call on a core, or to fill a GPU.
GROUP_WORK = {"cpu": 1 << 21, "cuda": 1 << 27}

# The stamps of a case's companion files, and what its stage loaded.
Load: TypeAlias = tuple[str, Any]
Reply: TypeAlias = tuple[list[Outcome], bytes, str]

_starting = threading.Lock()


def stage_of(job: Job) -> ModuleType:
    """Import the module with the job's ``load`` and ``process``."""
    return import_module("gpucad.engine.outlining" if job.drafts else "gpucad.engine.measuring")


def load_batch(job: Job, tasks: Sequence[Task], name: str) -> Generator[Load, None, None]:
    """Read each task's files, in order. For the backend ``cuda``, decoder threads run ahead."""
    stage = stage_of(job)

    def load(task: Task) -> Load:
        return stamp_companions(task.case), stage.load(task, job.settings)

    return read_ahead(load, tasks) if name == "cuda" else (load(task) for task in tasks)


def run_batch(
    job: Job, tasks: Sequence[Task], loads: Generator[Load, None, None], watched: bool = False
) -> Iterator[list[Outcome]]:
    """Process tasks a group at a time, and yield each group's outcomes.

    If ``watched``, a group that outlasts its time limit ends the process.
    """
    group_work = GROUP_WORK[resolve_backend(job.backend)]
    # A rerun that only retries unreadable files need not load any kernel.
    backend = partial(ready_backend, job)
    waiting = deque(tasks)
    with closing(loads):
        while group := take_batch(waiting, job, group_work):
            with _time_limit(job, group, watched):
                stamps, loaded = zip(*islice(loads, len(group)), strict=True)
                outcomes = stage_of(job).process(job, group, loaded, backend)
            del loaded  # or two groups' pixels would be held while the next one loads
            yield [o._replace(companions=s) for o, s in zip(outcomes, stamps, strict=True)]


def run_pickled_batch(payload: bytes) -> Reply:
    """Run a batch as a Dask task. It travels as bytes, which Dask need not search for futures.

    Files' lengths only hint at their voxels. So once the headers are read, the tasks beyond the
    batch's allowance of work go back, pickled, between the outcomes of the rest and the name of
    the backend.
    """
    from distributed import get_worker

    job, offered, allowance = pickle.loads(payload)
    name = check(job)
    ready_backend(job)
    # A worker that is a thread of the user's own process must never be ended.
    expendable = not get_worker().address.startswith("inproc")
    with _time_limit(job, offered, expendable):
        waiting = resized(offered)
    tasks = take_batch(waiting, job, allowance)
    groups = run_batch(job, tasks, load_batch(job, tasks, name), expendable)
    try:
        return [outcome for group in groups for outcome in group], pickle.dumps(waiting), name
    except BrokenBackendError:
        if expendable:
            os._exit(1)  # only a new process gets a new CUDA context, and the nanny starts one
        raise


def check(job: Job) -> str:
    """Make sure that this worker can do a job, and return the name of the backend it will use."""
    if job.version != Job.version:
        ours, theirs = ("{} (definitions {})".format(*v) for v in (Job.version, job.version))
        raise GpucadError(f"a worker has gpucad version {ours}, but this machine has {theirs}")
    for path in job.probes:
        if not os.access(path, os.R_OK):
            raise GpucadError(
                f"a worker cannot see {path}: mount the archive at the same path on every machine"
            )
    return resolve_backend(job.backend)


async def prepare(job: Job) -> None:
    """Compile a job's kernels, off the event loop so that the worker's heartbeat goes on."""
    await asyncio.to_thread(ready_backend, job)


def ready_backend(job: Job) -> Backend:
    """Return the job's backend, checked, with its kernels compiled or loaded from their cache."""
    with _starting:
        return _ready_backend(job.backend, job.settings.recipe, job.settings.region)


def _time_limit(job: Job, tasks: Sequence[Task], watched: bool) -> AbstractContextManager[None]:
    return exit_after(job.time_limit(tasks)) if watched else nullcontext()


@lru_cache
def _ready_backend(name: BackendName, recipe: Recipe, region: Region) -> Backend:
    from gpucad.features.warm_up import warm_up

    backend = select_backend(name)
    warm_up(recipe, region, backend)
    return backend
