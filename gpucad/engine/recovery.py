"""Running a step on many cases so that one case's fault costs that case alone."""

import threading
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from typing import TypeVar

from gpucad.archive.cases import LoadedCase
from gpucad.backend import Backend
from gpucad.engine.outcomes import as_case_error
from gpucad.errors import BackendError, CaseError

Result = TypeVar("Result")

# A GPU worker runs two tasks, so that one decodes while the other has the device.
_device = threading.RLock()


class BrokenBackendError(BackendError):
    """The CUDA context is lost, and every later call in this process would fail."""


def apply_halving(
    step: Callable[..., Sequence[Result | CaseError]],
    cases: Sequence[LoadedCase],
    backend: Backend,
) -> list[Result | CaseError]:
    """Return ``step(cases, backend=backend)``, halving the batch for as long as it raises.

    That fits a batch into memory, and narrows any other fault down to its case.
    """
    with _device if backend.NAME == "cuda" else nullcontext():
        try:
            return list(step(cases, backend=backend))
        except Exception as error:
            if not backend.healthy():
                raise BrokenBackendError(f"the GPU stopped working: {error}") from error
            if isinstance(error, BackendError):
                raise
            fault = as_case_error(error)
        # The exception is gone by now, and with it the frames that held the batch's buffers.
        backend.free_memory()
        if len(cases) == 1:
            return [fault]
        halves = cases[: len(cases) // 2], cases[len(cases) // 2 :]
        return [result for half in halves for result in apply_halving(step, half, backend)]
