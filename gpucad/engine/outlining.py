"""A worker's part in `segment_cases`: from a case's files to draft masks."""

from collections.abc import Callable, Sequence
from functools import partial
from math import nan
from typing import TypeAlias

import numpy as np
import xxhash

from gpucad.archive.cases import LoadedCase
from gpucad.archive.load import load_case
from gpucad.archive.write import write_mask
from gpucad.arrays import Mask
from gpucad.backend import Backend
from gpucad.engine.jobs import Job, Task
from gpucad.engine.outcomes import Lesion, Outcome, as_case_error, outcome_of
from gpucad.engine.recovery import apply_halving
from gpucad.engine.settings import Settings
from gpucad.errors import CaseError, GpucadError, NoLesionError
from gpucad.features.regions import volume_mm3
from gpucad.segmentation.outline import Outline, outline_cases
from gpucad.segmentation.overlap import dice

# Each lesion's prompts with its reference mask, or why the case did not load.
Loaded: TypeAlias = list[tuple[LoadedCase, Mask | None]] | CaseError


def load(task: Task, settings: Settings) -> Loaded:
    """Load a case. Its mask is the reference, and for region ``box`` may give the box."""
    try:
        lesions = load_case(task.case, settings.axis)
        if settings.region == "box" and task.case.box is None:
            return [(lesion, lesion.mask) for lesion in lesions]
        masks = [lesion.mask for lesion in lesions if lesion.mask is not None]
        box = lesions[0].box if settings.region == "box" else None
        return [
            (
                LoadedCase(task.case.id, lesions[0].scan, box=box),
                np.any(masks, axis=0) if masks else None,
            )
        ]
    except Exception as error:
        return as_case_error(error)


def process(
    job: Job, tasks: Sequence[Task], loads: Sequence[Loaded], backend: Callable[[], Backend]
) -> list[Outcome]:
    """Outline loaded cases together, write their masks, and return an outcome for each task."""
    cases = [case for loaded in loads if not isinstance(loaded, CaseError) for case, _ in loaded]
    outline = partial(outline_cases, region="box" if job.settings.region == "box" else "auto")
    outlines = iter(apply_halving(outline, cases, backend()) if cases else ())
    return [
        outcome_of(
            task.key,
            [Lesion().failing(loaded)]
            if isinstance(loaded, CaseError)
            else [_save(job, task, case, reference, next(outlines)) for case, reference in loaded],
        )
        for task, loaded in zip(tasks, loads, strict=True)
    ]


def _save(
    job: Job, task: Task, case: LoadedCase, reference: Mask | None, outline: Outline | CaseError
) -> Lesion:
    assert job.drafts
    lesion = Lesion(part=case.id.removeprefix(task.case.id), patient=case.scan.patient or "")
    if isinstance(outline, CaseError):
        missed = isinstance(outline, NoLesionError) and reference is not None and reference.any()
        return lesion.failing(outline)._replace(dice=0.0 if missed else nan)
    stem = job.drafts / xxhash.xxh3_128_hexdigest(task.key + ascii(lesion.part).encode())
    try:
        written = write_mask(outline.mask, case.scan, stem, job.settings.axis)
    except OSError as error:
        raise GpucadError(
            f"cannot write masks in {job.drafts.parent}: {error.strerror or error}. "
            "The same command will resume"
        ) from error
    except Exception as error:
        return lesion.failing(as_case_error(error))
    return lesion._replace(
        draft=written.name,
        confidence=float(outline.confidence),
        volume_mm3=volume_mm3(outline.mask, case.scan),
        dice=nan if reference is None else dice(outline.mask, reference),
    )
