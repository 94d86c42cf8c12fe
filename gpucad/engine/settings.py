"""What a run measures, and where it runs. Only the first can change a result."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from gpucad.errors import InputError
from gpucad.words import BackendName, Recipe, Region

if TYPE_CHECKING:
    from distributed import Client


@dataclass(frozen=True)
class Settings:
    """Everything besides a case's files and box that its features depend on."""

    recipe: Recipe
    region: Region
    axis: int = 0


@dataclass(frozen=True)
class Execution:
    """The hardware a run uses.

    Attributes
    ----------
    workers
        Cores or GPUs of this machine; None means all.
    scheduler
        An existing cluster, as an address or a client.
    progress
        Whether to show progress on stderr.
    timeout
        Seconds after which a small case counts as hung. Larger cases get more, in proportion.
    backends
        Filled in by the run: the backends that a cluster's workers turned out to use.
    """

    backend: BackendName = "auto"
    workers: int | None = None
    scheduler: str | Client | None = None
    progress: bool = True
    timeout: float = 60.0
    backends: set[str] = field(default_factory=set, init=False, compare=False)

    def __post_init__(self) -> None:
        if self.workers is not None and self.workers < 1:
            raise InputError(f"workers must be 1 or more, not {self.workers}")
        if isinstance(self.scheduler, str) and not self.scheduler.strip():
            raise InputError("the scheduler's address is empty")
        if not 0 < self.timeout <= 1e6:
            raise InputError(f"timeout must be between 0 and 1e6 seconds, not {self.timeout}")
