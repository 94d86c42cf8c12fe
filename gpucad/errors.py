"""What can go wrong, split by what it costs: the whole run, or one case."""


class GpucadError(Exception):
    """A fault that stops the run. Its text is one line, written for the user."""


class InputError(GpucadError, ValueError):
    """An argument, table or model that cannot be used."""


class BackendError(GpucadError, RuntimeError):
    """The backend that was asked for is missing, unusable or gives wrong results."""


class CaseError(InputError):
    """A fault of one case: it becomes a row, and the run goes on.

    Parameters
    ----------
    cause
        A few fixed words, such as ``"truncated file"``. Summaries group errors by them.
    detail
        What is particular to this case.
    review
        Whether the case's call is ``review``, where it would otherwise have none.
    """

    status = "error"

    def __init__(self, cause: str, detail: str = "", review: bool = False) -> None:
        super().__init__(cause, detail, review)
        self.cause = cause
        self.detail = detail
        self.review = review

    def __str__(self) -> str:
        return f"{self.cause}: {self.detail}" if self.detail else self.cause


class NoLesionError(CaseError):
    """The search without a prompt found nothing like a lesion."""

    status = "no-lesion"


class NoContourError(CaseError):
    """A box that is valid, but holds nothing to outline."""


def as_case_error(error: Exception) -> CaseError:
    """Turn whatever one case raised into the error of its row."""
    if isinstance(error, CaseError):
        # Its traceback would keep the case's pixels alive.
        return error.with_traceback(None)
    if isinstance(error, MemoryError):
        return CaseError("out of memory", str(error))
    return CaseError("unexpected error", f"{type(error).__name__}: {error}")
