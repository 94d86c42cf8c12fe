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
    """

    status = "error"

    def __init__(self, cause: str, detail: str = "") -> None:
        super().__init__(cause, detail)
        self.cause = cause
        self.detail = detail

    def __str__(self) -> str:
        return f"{self.cause}: {self.detail}" if self.detail else self.cause


class NoLesionError(CaseError):
    """The search without a prompt found nothing like a lesion."""

    status = "no-lesion"
