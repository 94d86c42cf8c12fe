"""A worker's part in `measure_archive`: from a case's files to its samples."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeAlias

import numpy as np
import xxhash

from gpucad.archive.cases import LoadedCase
from gpucad.archive.scans import Scan
from gpucad.backend import Backend
from gpucad.engine.jobs import Job, Task
from gpucad.engine.outcomes import Lesion, Outcome, as_case_error, outcome_of
from gpucad.engine.prompts import load_prompted, region_of
from gpucad.engine.recovery import apply_halving
from gpucad.engine.settings import Settings
from gpucad.errors import CaseError
from gpucad.features.samples import Samples
from gpucad.words import Region

# Each lesion of a case with what its scan says, or why the case did not load.
Loaded: TypeAlias = list[tuple[LoadedCase, Lesion]] | CaseError


def load(task: Task, settings: Settings) -> Loaded:
    """Load a case's lesions and note what their scan says."""
    case = task.case
    try:
        lesions = load_prompted(case, settings)
        facts = _facts(lesions[0].scan)
        return [(one, facts._replace(part=one.id.removeprefix(case.id))) for one in lesions]
    except Exception as error:
        return as_case_error(error)


def process(
    job: Job, tasks: Sequence[Task], loads: Sequence[Loaded], backend: Callable[[], Backend]
) -> list[Outcome]:
    """Measure loaded cases together, and return an outcome for each task."""
    by_region: dict[Region, list[LoadedCase]] = {}
    for task, loaded in zip(tasks, loads, strict=True):
        if not isinstance(loaded, CaseError):
            region = region_of(task.case, job.settings)
            by_region.setdefault(region, []).extend(case for case, _ in loaded)

    results: dict[LoadedCase, Samples | CaseError] = {}
    for region, cases in by_region.items():
        from gpucad.features.measure import measure_cases

        measure = partial(measure_cases, recipe=job.settings.recipe, region=region)
        results.update(zip(cases, apply_halving(measure, cases, backend()), strict=True))
    return [_outcome(task, loaded, results) for task, loaded in zip(tasks, loads, strict=True)]


def _facts(scan: Scan) -> Lesion:
    digest = xxhash.xxh3_64(repr(scan.pixels.shape).encode())
    digest.update(np.ascontiguousarray(scan.pixels).data)
    z, y, x = map(float, scan.spacing)
    return Lesion(
        patient=scan.patient or "",
        spacing_z=z,
        spacing_y=y,
        spacing_x=x,
        digest=digest.hexdigest(),
        grey_mapping=scan.grey_mapping,
        overlay_share=float(scan.overlay_share),
    )


def _outcome(task: Task, loaded: Loaded, results: dict[LoadedCase, Samples | CaseError]) -> Outcome:
    if isinstance(loaded, CaseError):
        return outcome_of(task.key, [Lesion().failing(loaded)])
    lesions, blocks = [], []
    for case, lesion in loaded:
        result = results[case]
        if isinstance(result, CaseError):
            lesions.append(lesion.failing(result))
            continue
        rows = np.column_stack([result.slices, result.pixels, result.values])
        blocks.append(rows.astype("<f8", copy=False).tobytes())
        lesions.append(
            lesion._replace(
                samples=len(rows),
                volume_mm3=float(result.volume_mm3),
                confidence=float(result.confidence),
            )
        )
    return outcome_of(task.key, lesions, b"".join(blocks))
