"""What the coordinator sends to workers: a job, and batches of its tasks."""

from collections import deque
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from gpucad.archive.cases import Case
from gpucad.engine.settings import Settings
from gpucad.features.recipes import DEFINITIONS_VERSION
from gpucad.version import __version__
from gpucad.words import BackendName, Recipe, Region

# Work is counted in voxels of texture, which cost a core some 10 ns each. The weights are rough:
# they size batches and time limits, and never change a result.
CASE_WORK = 1 << 16
REGION_WEIGHT: dict[Region, int] = {"mask": 1, "field": 1, "box": 8, "auto": 16}
RECIPE_WEIGHT: dict[Recipe, int] = {"ovarian": 0, "breast": 0, "full": 4}
WORK_PER_TIMEOUT = 1 << 26
VOXELS_PER_BYTE = 2


class Task(NamedTuple):
    """A case to be done, its key in the journal and its estimated size."""

    key: bytes
    case: Case
    voxels: int


@dataclass(frozen=True)
class Job:
    """What is to be done to every case of a run.

    Attributes
    ----------
    drafts
        The folder to write masks into. None means that the job measures features instead.
    probes
        Paths that a worker must be able to see.
    version
        The coordinator's release and version of the definitions.
    """

    settings: Settings
    backend: BackendName
    timeout: float
    drafts: Path | None = None
    probes: tuple[Path, ...] = ()
    version: tuple[str, int] = (__version__, DEFINITIONS_VERSION)

    def work(self, tasks: Iterable[Task]) -> int:
        """Estimate the cost of some tasks."""
        weight = REGION_WEIGHT[self.settings.region] + RECIPE_WEIGHT[self.settings.recipe]
        return weight * sum(CASE_WORK + task.voxels for task in tasks)

    def time_limit(self, tasks: Iterable[Task]) -> float:
        """Return the seconds after which a worker gives up on these tasks."""
        return self.timeout * (1 + self.work(tasks) / WORK_PER_TIMEOUT)


def task_of(key: bytes, case: Case) -> Task:
    """Size a case by its files' length, without opening one: that could hang or crash."""
    length = 0
    with suppress(OSError, ValueError):
        length = case.image.stat().st_size * max(len(case.series), 1)
    return Task(key, replace(case, extra={}) if case.extra else case, VOXELS_PER_BYTE * length)


def resized(tasks: Iterable[Task]) -> deque[Task]:
    """Size cases by their headers."""
    from gpucad.archive.load import estimate_voxels

    return deque(task._replace(voxels=estimate_voxels(task.case)) for task in tasks)


def take_batch(tasks: deque[Task], job: Job, work: int, most: int | None = None) -> list[Task]:
    """Take tasks until they add up to ``work``, there are ``most`` of them, or none is left."""
    batch: list[Task] = []
    while tasks and work > 0 and len(batch) != most:
        batch.append(tasks.popleft())
        work -= job.work(batch[-1:])
    return batch
