"""What the coordinator sends to workers: a job, and its tasks, a scan each."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from gpucad.archive.cases import Case
from gpucad.choices import BackendName, Region
from gpucad.errors import InputError
from gpucad.features.recipes import RECIPES, versions_of
from gpucad.lesions import Plan
from gpucad.version import __version__

if TYPE_CHECKING:
    from distributed import Client

# Work is counted in voxels of texture, which cost a core some 10 ns each. The weights are rough:
# they size batches and time limits, and never change a result.
CASE_WORK = 1 << 16
REGION_WEIGHT: dict[Region, int] = {"mask": 1, "field": 1, "box": 8, "auto": 16}
SLOW_GROUPS_WEIGHT = 4  # of any features beyond the papers'
WORK_PER_TIMEOUT = 1 << 26
VOXELS_PER_BYTE = 2

_PAPERS_GROUPS = {*RECIPES["ovarian"], *RECIPES["breast"]}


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


class Task(NamedTuple):
    """The cases of one scan by their keys in the journal, and the scan's estimated size."""

    cases: Mapping[bytes, Case]
    voxels: int


@dataclass(frozen=True)
class Job:
    """What is to be done to every case of a run.

    Attributes
    ----------
    drafts
        The folder to write masks into, if the job writes them.
    probes
        Paths that a worker must be able to see.
    version
        The coordinator's `installed_version`.
    secret
        The key of the run's pseudonyms, if any of its files may name a patient.
    """

    plan: Plan
    backend: BackendName
    timeout: float
    drafts: Path | None = None
    probes: tuple[Path, ...] = ()
    version: tuple[str, str] = ("", "")
    secret: bytes = field(default=b"", repr=False)

    def __post_init__(self) -> None:
        if not self.version[0]:
            object.__setattr__(self, "version", installed_version(self.plan))

    def work(self, tasks: Iterable[Task]) -> int:
        """Estimate the cost of some tasks."""
        weight = REGION_WEIGHT[self.plan.region]
        weight += 0 if _PAPERS_GROUPS.issuperset(self.plan.groups) else SLOW_GROUPS_WEIGHT
        return weight * sum((CASE_WORK + task.voxels) * len(task.cases) for task in tasks)

    def time_limit(self, tasks: Iterable[Task]) -> float:
        """Return the seconds after which a worker gives up on these tasks."""
        return self.timeout * (1 + self.work(tasks) / WORK_PER_TIMEOUT)


def installed_version(plan: Plan) -> tuple[str, str]:
    """Return this installation's release, and its versions of what a plan measures."""
    return __version__, versions_of(plan.groups, plan.region)


def tasks_of(cases: Mapping[bytes, Case]) -> Iterator[Task]:
    """Gather cases by scan, and size each by its files' length: opening one could hang or crash."""
    scans: dict[object, dict[bytes, Case]] = {}
    for key, case in cases.items():
        sent = replace(case, extra={}) if case.extra else case
        scans.setdefault((case.image, case.series), {})[key] = sent
    for together in scans.values():
        case, length = next(iter(together.values())), 0
        with suppress(OSError, ValueError):
            length = case.image.stat().st_size * max(len(case.series), 1)
        yield Task(together, VOXELS_PER_BYTE * length)


def resized(tasks: Iterable[Task]) -> deque[Task]:
    """Size scans by their headers."""
    from gpucad.archive.load import estimate_voxels

    return deque(Task(cases, estimate_voxels(next(iter(cases.values())))) for cases, _ in tasks)


def take_batch(tasks: deque[Task], job: Job, work: int, most: int | None = None) -> list[Task]:
    """Take tasks until they add up to ``work``, there are ``most`` of them, or none is left."""
    batch: list[Task] = []
    while tasks and work > 0 and len(batch) != most:
        batch.append(tasks.popleft())
        work -= job.work(batch[-1:])
    return batch
