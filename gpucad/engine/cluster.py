"""Getting a Dask client: to a cluster started on this machine, or to one that exists."""

from __future__ import annotations

import logging
import os
import pickle
import signal
import subprocess
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

from gpucad.engine.jobs import Job
from gpucad.engine.launcher import ORDER_VARIABLE
from gpucad.errors import GpucadError

if TYPE_CHECKING:
    from distributed import Client, Security

CONNECT_SECONDS = 10
STOP_SECONDS = 2

_ONE_CORE = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS")


class ClusterLostError(GpucadError):
    """The scheduler, or every worker, has gone."""


@contextmanager
def local_cluster(job: Job, workers: int | None, most: int) -> Iterator[Client]:
    """Run a cluster on loopback for the block, with ``workers`` workers but at most ``most``.

    It lives in a process group of its own, led by `gpucad.engine.launcher`, and ends when that
    process's stdin closes. So it cannot outlive this process, Ctrl-C reaches only this process,
    and no worker imports the user's script. It speaks TLS, and only to the holder of a credential
    that is made for it and comes through the launcher's stdout.
    """
    environment = {
        **os.environ,
        **dict.fromkeys(_ONE_CORE, "1"),
        "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path)),
        "PYTHONSAFEPATH": "1",
        "PYTHONWARNINGS": "ignore",
        ORDER_VARIABLE: pickle.dumps((job, workers, most)).hex(),
    }
    with subprocess.Popen(
        [sys.executable, "-m", "gpucad.engine.launcher", job.backend],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        env=environment,
        start_new_session=True,
    ) as launcher:
        assert launcher.stdin
        assert launcher.stdout
        try:
            import distributed  # noqa: F401  (slow, so it is done while the launcher starts)

            answer = launcher.stdout.readline().strip()
            if not answer.startswith("tls://"):
                raise ClusterLostError(f"could not start workers: {answer or 'they were killed'}")
            address, credential = answer.split()
            with existing_cluster(address, pickle.loads(bytes.fromhex(credential))) as client:
                yield client
        finally:
            launcher.stdin.close()
            with suppress(subprocess.TimeoutExpired):
                launcher.wait(STOP_SECONDS)
            if launcher.returncode != 0:
                is_stuck = launcher.returncode is None
                with suppress(ProcessLookupError, PermissionError):
                    os.killpg(launcher.pid, signal.SIGKILL if is_stuck else signal.SIGTERM)


@contextmanager
def existing_cluster(scheduler: str | Client, security: Security | None = None) -> Iterator[Client]:
    """Connect to a scheduler for the block. A client that is passed in stays open.

    Without ``security``, the credentials are those of Dask's configuration.
    """
    from distributed import Client
    from distributed.versions import VersionMismatchWarning

    if not isinstance(scheduler, str):
        yield scheduler
        return

    class Connection(Client):
        def __del__(self) -> None:
            """Dask's would hold up the exit for long after a failed or interrupted connect."""

    with _quiet_dask():
        try:
            with warnings.catch_warnings(action="ignore", category=VersionMismatchWarning):
                client = Connection(
                    scheduler, security=security, timeout=CONNECT_SECONDS, set_as_default=False
                )
        except (OSError, ValueError, TypeError, RuntimeError) as error:
            cause: BaseException = error
            while cause.__cause__:
                cause = cause.__cause__
            raise ClusterLostError(f"cannot reach a scheduler at {scheduler}: {cause}") from error
        try:
            yield client
        finally:
            with suppress(OSError):
                client.close(timeout=STOP_SECONDS)


@contextmanager
def _quiet_dask() -> Iterator[None]:
    """Dask logs a traceback for each fault that the engine goes on to handle or report."""
    logger = logging.getLogger("distributed")
    handlers, logger.handlers = logger.handlers, [logging.NullHandler()]
    try:
        yield
    finally:
        logger.handlers = handlers
