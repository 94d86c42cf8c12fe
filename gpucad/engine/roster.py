"""Checking a cluster's workers before any case is sent to them."""

from __future__ import annotations

import pkgutil
import time
from typing import TYPE_CHECKING, Any

from gpucad.engine.cluster import ClusterLostError
from gpucad.engine.jobs import Job
from gpucad.engine.progress import say
from gpucad.engine.worker import check, prepare
from gpucad.errors import GpucadError

if TYPE_CHECKING:
    from distributed import Client

WORKER_WAIT_SECONDS = 60
POLL_SECONDS = 0.2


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
