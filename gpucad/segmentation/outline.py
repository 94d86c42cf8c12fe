"""Outlining cases: finding each one's box, and batching the boxes through the pipeline."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import nan, prod
from typing import TYPE_CHECKING, Literal

import numpy as np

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
    plans = [
        _plan(case, found)
        for case, found in zip(cases, _search(cases, region, backend), strict=True)
    ]
    windows = [window for plan in plans if isinstance(plan, _Plan) for window in plan.windows]
    traced: dict[Window, Array | CaseError] = {}
    for is_volume, parameters in ((False, image), (True, volume)):
        alike = [window for window in windows if window.is_volume == is_volume]
        most = max(BATCH_CELLS[backend.NAME] // prod(Grid.of(parameters, is_volume).shape), 1)
        for batch in _batches(alike, most):
            traced.update(zip(batch, trace(batch, parameters, backend), strict=True))
    return [_assemble(plan, traced) if isinstance(plan, _Plan) else plan for plan in plans]


@dataclass(frozen=True)
class _Plan:
    windows: list[Window]
    confidence: float


def _search(
    cases: Sequence[LoadedCase], region: str, backend: Backend
) -> list[tuple[Box | None, float] | CaseError]:
    """Each case's box, given or found, and the confidence in it."""
    if region == "box":
        return [(case.box, nan) for case in cases]
    from gpucad.segmentation.detection.detect import detect_lesions

    found = iter(detect_lesions([case.scan for case in cases if case.mask is None], backend))
    results = (next(found) if case.mask is None else None for case in cases)
    return [
        (None, nan) if r is None else r if isinstance(r, CaseError) else (r.box, r.confidence)
        for r in results
    ]


def _plan(case: LoadedCase, found: tuple[Box | None, float] | CaseError) -> _Plan | CaseError:
    if isinstance(found, CaseError):
        return found
    box, confidence = found
    if box is None and case.mask is None:
        return CaseError("no box", "region box needs x0, y0, x1 and y1, or a mask")
    try:
        box = box or box_around(case.mask, case.scan.is_cine)
        return _Plan(windows_of(case.scan, box), confidence)
    except CaseError as error:
        return error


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


def _assemble(plan: _Plan, traced: dict[Window, Array | CaseError]) -> Outline | CaseError:
    """Place a case's masks in its frame. A cine loop fails only if every frame does."""
    outlined = [window for window in plan.windows if not isinstance(traced[window], CaseError)]
    if not outlined:
        return traced[plan.windows[0]]
    pixels = outlined[0].pixels
    mask = np.zeros(pixels.shape, np.bool_, like=pixels)
    for window in outlined:
        mask[window.box] = traced[window]
    return Outline(mask, plan.confidence)
