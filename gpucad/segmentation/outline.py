"""Outlining cases: finding each one's box, and batching the boxes through the pipeline."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain
from math import nan, prod
from typing import TYPE_CHECKING, Literal

import numpy as np

from gpucad.archive.arrays import is_on_device
from gpucad.archive.cases import Box, LoadedCase
from gpucad.arrays import Array
from gpucad.errors import CaseError
from gpucad.segmentation.parameters import IMAGE, VOLUME, Parameters
from gpucad.segmentation.pipeline import trace
from gpucad.segmentation.prompts import box_around, windows_of
from gpucad.segmentation.windows import Grid, Window

if TYPE_CHECKING:
    from gpucad.backend import Backend

# A batch fits a core's cache, or fills a GPU.
BATCH_CELLS = {"cpu": 2**17, "cuda": 2**22}
BATCH_PIXELS = 2**26


@dataclass(frozen=True, eq=False)
class Outline:
    """A computed region.

    Attributes
    ----------
    mask
        Boolean, shaped like the scan's pixels, and on the host unless they are on a GPU.
    confidence
        How lesion-like the search without a prompt found it; NaN if there was a prompt.
    """

    mask: Array
    confidence: float = nan


def outline_cases(
    cases: Sequence[LoadedCase],
    region: Literal["box", "auto"],
    backend: Backend,
    image: Parameters = IMAGE,
    volume: Parameters = VOLUME,
) -> list[Outline | CaseError]:
    """Outline one lesion in each case. A case's result does not depend on the others.

    Region ``box`` starts from the case's box and region ``auto`` searches for one. Failing a box,
    either starts from the case's mask if it has one. ``image`` and ``volume`` are the parameters
    for boxes of one slice and of several.
    """
    plans = [_plan(case, region, backend) for case in cases]
    windows = [window for plan in plans if isinstance(plan, _Plan) for window in plan.windows]
    traced: dict[Window, Array | CaseError] = {}
    for is_volume, parameters in ((False, image), (True, volume)):
        alike = [window for window in windows if window.is_volume == is_volume]
        most = max(BATCH_CELLS[backend.NAME] // prod(Grid.of(parameters, is_volume).shape), 1)
        work = partial(trace, parameters=parameters, backend=backend)
        masks = backend.map_batches(work, list(_batches(alike, most)))
        traced.update(zip(alike, chain.from_iterable(masks), strict=True))
    return [_assemble(plan, traced, backend) if isinstance(plan, _Plan) else plan for plan in plans]


@dataclass(frozen=True)
class _Plan:
    windows: list[Window]
    confidence: float


def _plan(case: LoadedCase, region: str, backend: Backend) -> _Plan | CaseError:
    """Find a case's box, and cut it into windows."""
    try:
        box, confidence = _find_box(case, region, backend)
        return _Plan(windows_of(case.scan, box), confidence)
    except CaseError as error:
        return error


def _find_box(case: LoadedCase, region: str, backend: Backend) -> tuple[Box, float]:
    if region == "box" and case.box is not None:
        return case.box, nan
    if case.mask is not None:
        return box_around(backend.to_host(case.mask), case.scan.is_cine), nan
    if region == "box":
        raise CaseError("no box", "region box needs x0, y0, x1 and y1, or a mask")
    from gpucad.segmentation.detection.detect import detect_lesions

    (found,) = detect_lesions([case.scan], backend)
    if isinstance(found, CaseError):
        raise found
    return found.box, found.confidence


def _batches(windows: list[Window], most: int) -> Iterator[list[Window]]:
    batch: list[Window] = []
    pixels = 0
    for window in windows:
        batch.append(window)
        pixels += prod(window.shape)
        if len(batch) == most or pixels >= BATCH_PIXELS:
            yield batch
            batch, pixels = [], 0
    if batch:
        yield batch


def _assemble(
    plan: _Plan, traced: dict[Window, Array | CaseError], backend: Backend
) -> Outline | CaseError:
    """Place a case's masks in its frame. A cine loop fails only if every frame does."""
    outlined = [window for window in plan.windows if not isinstance(traced[window], CaseError)]
    if not outlined:
        return traced[plan.windows[0]]
    pixels = outlined[0].pixels
    mask = (backend.xp if is_on_device(pixels) else np).zeros(pixels.shape, np.bool_)
    for window in outlined:
        mask[window.box] = traced[window]
    return Outline(mask, plan.confidence)
