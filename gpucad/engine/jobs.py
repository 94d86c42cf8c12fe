"""What the coordinator sends to workers: a job, and batches of its tasks."""

from collections.abc import Iterable, Iterator, Sequence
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

    def work(self, task: Task) -> int:
        """Estimate a task's cost."""
        weight = REGION_WEIGHT[self.settings.region] + RECIPE_WEIGHT[self.settings.recipe]
        return (CASE_WORK + task.voxels) * weight

    def time_limit(self, tasks: Sequence[Task]) -> float:
        """Return the seconds after which a worker gives up on these tasks."""
        return self.timeout * (1 + sum(map(self.work, tasks)) / WORK_PER_TIMEOUT)


def sized_tasks(cases: Iterable[tuple[bytes, Case]]) -> Iterator[Task]:
    """Read each case's size only as it is wanted, so that workers start on the first at once."""
    from gpucad.archive.load import estimate_voxels

    for key, case in cases:
        yield Task(key, replace(case, extra={}), estimate_voxels(case))


def take_batch(tasks: Iterator[Task], job: Job, work: int, most: int | None = None) -> list[Task]:
    """Take tasks until they add up to ``work``, there are ``most`` of them, or none is left."""
    batch = []
    for task in tasks:
        batch.append(task)
        work -= job.work(task)
        if work <= 0 or len(batch) == most:
            break
    return batch


def split(tasks: Iterable[Task], job: Job, work: int) -> Iterator[list[Task]]:
    """Cut tasks into batches of about ``work`` each."""
    remaining = iter(tasks)
    while batch := take_batch(remaining, job, work):
        yield batch
