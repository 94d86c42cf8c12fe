"""What a worker does with a batch. A small job calls the same code in its own process.

Schedulers import this module too, so readers and kernels are imported only where they are used.
"""

import asyncio
import faulthandler
import os
import pickle
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from functools import cache, lru_cache
from itertools import chain, islice
from typing import NamedTuple, TypeAlias, TypeVar

from gpucad.archive.cases import LoadedCase
from gpucad.archive.patients import adopt_secret
from gpucad.backend import Backend, resolve_backend, select_backend
from gpucad.choices import BackendName
from gpucad.engine.jobs import Job, Task, installed_version, resized, take_batch
from gpucad.engine.journal import Entry, stamp_companions
from gpucad.errors import BackendError, CaseError, GpucadError, as_case_error
from gpucad.lesions import Plan, Result

# The work measured in one call: enough to hide the call on a core, or to fill a GPU.
GROUP_WORK = {"cpu": 1 << 21, "cuda": 1 << 27}
MOST_DECODER_THREADS = 16
READ_AHEAD_VOXELS = 1 << 30

Reply: TypeAlias = tuple[list[Entry], bytes, str]
Loaded = TypeVar("Loaded")

_starting = threading.Lock()
# A GPU worker runs two tasks, so that one decodes while the other has the device.
_device = threading.RLock()
# A process has one timer, and a worker may run several tasks at once.
_deadlines: list[float] = []
_changing = threading.Lock()


class BrokenBackendError(BackendError):
    """The CUDA context is lost, and every later call in this process would fail."""


class Load(NamedTuple):
    """A case's key, the stamps of its companion files, and its pixels or why there are none."""

    key: bytes
    companions: str
    case: LoadedCase | CaseError


def run_pickled_batch(payload: bytes) -> Reply:
    """Run a batch as a Dask task. It travels as bytes, which Dask need not search for futures.

    Files' lengths only hint at their voxels. So once the headers are read, the tasks beyond the
    batch's allowance of work go back, pickled, between the entries of the rest and the name of
    the backend.
    """
    from distributed import get_worker

    job, offered, allowance = pickle.loads(payload)
    name = check(job)
    ready_backend(job)
    # A worker that is a thread of the user's own process must never be ended.
    expendable = not get_worker().address.startswith("inproc")
    if expendable:
        adopt_secret(job.secret)
    with _time_limit(job, offered, expendable):
        waiting = resized(offered)
    tasks = take_batch(waiting, job, allowance)
    groups = run_batch(job, tasks, load_batch(job, tasks, name), expendable)
    try:
        return [entry for group in groups for entry in group], pickle.dumps(waiting), name
    except BrokenBackendError:
        if expendable:
            os._exit(1)  # only a new process gets a new CUDA context, and the nanny starts one
        raise


def load_batch(job: Job, tasks: Sequence[Task], name: str) -> Generator[list[Load], None, None]:
    """Read each task's files, in order. For the backend ``cuda``, decoder threads run ahead."""
    from gpucad.pipeline import read_cases

    def load(task: Task) -> list[Load]:
        cases = list(task.cases.values())
        stamps = [stamp_companions(case) for case in cases]
        # Written masks are compared with the given ones, whatever the region.
        loaded = read_cases(cases, job.plan, every_mask=job.drafts is not None)
        return list(map(Load, task.cases, stamps, loaded))

    return read_ahead(load, tasks) if name == "cuda" else (load(task) for task in tasks)


def run_batch(
    job: Job, tasks: Sequence[Task], loads: Generator[list[Load], None, None], watched: bool = False
) -> Iterator[list[Entry]]:
    """Process tasks a group at a time, and yield each group's entries.

    If ``watched``, a group that outlasts its time limit ends the process.
    """
    group_work = GROUP_WORK[resolve_backend(job.backend)]
    waiting = deque(tasks)
    with closing(loads):
        while group := take_batch(waiting, job, group_work):
            with _time_limit(job, group, watched):
                entries = process(job, list(chain.from_iterable(islice(loads, len(group)))))
            yield entries


def process(job: Job, loads: Sequence[Load]) -> list[Entry]:
    """Analyse loaded cases together, and return an entry for each."""
    cases = [load.case for load in loads if isinstance(load.case, LoadedCase)]
    # A rerun that only retries unreadable files need not load any kernel.
    analysed = iter(_analyse(cases, job) if cases else ())
    entries = []
    for key, companions, case in loads:
        results = [Result().fail(case)] if isinstance(case, CaseError) else next(analysed)
        if job.drafts and isinstance(case, LoadedCase):
            from gpucad.outputs.masks import write_drafts

            write_drafts(job.drafts, key, case, results)
        entries.append(Entry.of(key, results, job.plan, companions))
    return entries


def check(job: Job) -> str:
    """Make sure that this worker can do a job, and return the name of the backend it will use."""
    if job.version != (installed := installed_version(job.plan)):
        ours, theirs = ("{} ({})".format(*v) for v in (installed, job.version))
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
        return _ready_backend(job.backend, job.plan)


def read_ahead(
    load: Callable[[Task], Loaded], tasks: Iterable[Task], voxels: int = READ_AHEAD_VOXELS
) -> Generator[Loaded, None, None]:
    """Yield ``load(task)`` for each task in order, with at most ``voxels`` loaded ahead.

    A task larger than that is loaded alone.
    """
    waiting: deque[tuple[int, Future[Loaded]]] = deque()
    held = 0
    pool = ThreadPoolExecutor(min(os.cpu_count() or 1, MOST_DECODER_THREADS), "gpucad-decoder")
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


@lru_cache
def _ready_backend(name: BackendName, plan: Plan) -> Backend:
    from gpucad.engine.warm_up import warm_up

    backend = select_backend(name)
    warm_up(plan, backend)
    return backend


def _analyse(cases: Sequence[LoadedCase], job: Job) -> list[list[Result]]:
    """Workers have warmed up. A small job loads only the kernels that it turns out to need."""
    from gpucad.engine.warm_up import announced_compiling

    with announced_compiling():
        return _analyse_halving(cases, job.plan, select_backend(job.backend))


def _analyse_halving(
    cases: Sequence[LoadedCase], plan: Plan, backend: Backend
) -> list[list[Result]]:
    """Analyse a batch, halving it for as long as that raises.

    That fits a batch into memory, and narrows any other fault down to its case.
    """
    from gpucad import pipeline

    device = _device if backend.NAME == "cuda" else nullcontext()
    try:
        return pipeline.analyse(cases, plan, backend, device)
    except Exception as error:
        if not backend.healthy():
            raise BrokenBackendError(f"the GPU stopped working: {error}") from error
        if isinstance(error, BackendError):
            raise
        fault = as_case_error(error)
    with device:
        # The exception is gone by now, and with it the frames that held the batch's buffers.
        backend.free_memory()
        if len(cases) == 1:
            return [[Result(facts=dict(cases[0].facts)).fail(fault)]]
        halves = cases[: len(cases) // 2], cases[len(cases) // 2 :]
        return [results for half in halves for results in _analyse_halving(half, plan, backend)]


def _time_limit(job: Job, tasks: Sequence[Task], watched: bool) -> AbstractContextManager[None]:
    return _exit_after(job.time_limit(tasks)) if watched else nullcontext()


@contextmanager
def _exit_after(seconds: float) -> Iterator[None]:
    """End this process if the block lasts longer than ``seconds``: Dask recovers from a crash.

    The timer is faulthandler's C thread, so it also fires while a decoder spins holding the GIL.
    """
    deadline = time.monotonic() + seconds
    with _changing:
        _deadlines.append(deadline)
        _set_timer()
    try:
        yield
    finally:
        with _changing:
            _deadlines.remove(deadline)
            _set_timer()


def _set_timer() -> None:
    if _deadlines:
        left = max(min(_deadlines) - time.monotonic(), 1e-3)
        faulthandler.dump_traceback_later(left, file=_nowhere(), exit=True)
    else:
        faulthandler.cancel_dump_traceback_later()


@cache
def _nowhere() -> int:
    return os.open(os.devnull, os.O_WRONLY)
