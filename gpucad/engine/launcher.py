"""The process that hosts a local cluster. See `gpucad.engine.cluster.local_cluster`."""

from __future__ import annotations

import asyncio
import ctypes
import gc
import logging
import multiprocessing.forkserver
import multiprocessing.resource_tracker
import multiprocessing.util
import os
import pickle
import shutil
import signal
import sys
import threading
from contextlib import suppress
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any, NoReturn, TextIO

if TYPE_CHECKING:
    from distributed import LocalCluster

    from gpucad.engine.jobs import Job

ORDER_VARIABLE = "GPUCAD_CLUSTER_ORDER"
MOST_WORKERS_PER_CORE = 4
LINGER_SECONDS = 5
PR_SET_CHILD_SUBREAPER = 36

CLUSTER_OPTIONS: dict[str, Any] = {
    "host": "127.0.0.1",
    # Whoever can talk to a scheduler can run code as its owner, and loopback is open to every user
    # of the machine. This makes a certificate for the one cluster, which every connection needs.
    "security": True,
    # Left alone, the HTTP server listens on every interface, whatever the host.
    "dashboard_address": "127.0.0.1:0",
    "scheduler_kwargs": {"dashboard": False},
    # Workers hold no results to spill, and one large volume may need more than an even share.
    "memory_limit": 0,
    "silence_logs": logging.CRITICAL + 1,
    "asynchronous": True,
}
# With nothing to spill, Dask-CUDA need not ask NVML for the memory's size, which it may not learn
# for a MIG instance in a container.
CUDA_OPTIONS: dict[str, Any] = {"device_memory_limit": None, "data": dict}
DASK_SETTINGS: dict[str, Any] = {
    # The engine retries for itself, in a way that finds the case to blame.
    "distributed.scheduler.allowed-failures": 0,
    "distributed.scheduler.work-stealing-interval": "100ms",
    # The HTTP servers cannot be turned off and ask for no credential, so they serve nothing.
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
    "distributed.worker.profile.enabled": False,
    "distributed.admin.tick.interval": "1s",
}


def main() -> None:
    """Start the cluster, print how to reach it or why it failed, and serve until stdin ends."""
    scratch = multiprocessing.util.get_temp_dir()
    tracker = multiprocessing.resource_tracker.getfd()
    assert tracker
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)  # adopt orphaned workers
    signal.signal(signal.SIGTERM, lambda *_: _stop(scratch, tracker))
    threading.Thread(
        target=_wait_for_coordinator, args=[threading.get_ident()], daemon=True
    ).start()
    answer = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    try:
        asyncio.run(_serve(scratch, answer))
    except Exception as error:
        print(" ".join(str(error.__cause__ or error).split()), file=answer, flush=True)
    _stop(scratch, tracker)


def read_order() -> tuple[Job, int | None, int]:
    """Return the job, the number of workers asked for, and the most that it can use."""
    return pickle.loads(bytes.fromhex(os.environ[ORDER_VARIABLE]))


async def _serve(scratch: str, answer: TextIO) -> None:
    # The backend is also an argument, since reading the order takes a while: it imports NumPy.
    forks = sys.argv[1] == "cpu"
    if forks:
        # One process imports and compiles, while this one starts the scheduler. Workers, and their
        # replacements, are forked from it ready to run. A CUDA context would not survive that.
        multiprocessing.forkserver.set_forkserver_preload(["gpucad.engine.preload"])
        multiprocessing.forkserver.ensure_running()
    gc.disable()
    import dask
    import distributed  # noqa: F401

    job, workers, most = read_order()
    gc.freeze()
    gc.enable()
    dask.config.set(
        DASK_SETTINGS,
        temporary_directory=scratch,
        distributed__worker__multiprocessing_method="forkserver" if forks else "spawn",
        distributed__scheduler__worker_ttl=max(2 * job.timeout, 60),
    )
    cluster = await _cluster(job, workers, most)
    print(cluster.scheduler_address, pickle.dumps(cluster.security).hex(), file=answer, flush=True)
    assert cluster.scheduler
    await cluster.scheduler.finished()


def _cluster(job: Job, workers: int | None, most: int) -> LocalCluster:
    from dask.system import CPU_COUNT
    from distributed import LocalCluster

    from gpucad.backend import gpu_count
    from gpucad.engine.progress import say

    if job.backend == "cpu":
        count = min(workers or CPU_COUNT, most, MOST_WORKERS_PER_CORE * CPU_COUNT)
        return LocalCluster(n_workers=count, threads_per_worker=1, **CLUSTER_OPTIONS)
    count = min(workers or most, gpu_count(), most)
    if find_spec("dask_cuda"):
        from dask_cuda import LocalCUDACluster

        return LocalCUDACluster(
            n_workers=count, threads_per_worker=2, **CLUSTER_OPTIONS, **CUDA_OPTIONS
        )
    if count > 1:
        say("dask-cuda is not installed, so only one GPU is used")
    return LocalCluster(n_workers=1, threads_per_worker=2, **CLUSTER_OPTIONS)


def _wait_for_coordinator(main_thread: int) -> None:
    os.read(0, 1)
    signal.pthread_kill(main_thread, signal.SIGTERM)


def _stop(scratch: str, tracker: int) -> NoReturn:
    """End the process group, and wait until all of it is gone. It holds nothing worth saving.

    This runs on the event loop's thread, so no nanny gets to replace its worker.
    """
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    signal.alarm(LINGER_SECONDS)
    os.killpg(0, signal.SIGTERM)
    os.killpg(0, signal.SIGCONT)
    shutil.rmtree(scratch, ignore_errors=True)
    # The resource tracker ignores signals: it removes its semaphores and ends when its pipe closes.
    with suppress(OSError):
        os.close(tracker)
        while True:
            os.wait()
    os._exit(0)


if __name__ == "__main__":
    main()
