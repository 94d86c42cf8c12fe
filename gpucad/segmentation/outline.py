"""From scans, with or without a box, to their lesions."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain
from math import nan, prod
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from gpucad.archive.scans import Scan
from gpucad.arrays import Array
from gpucad.errors import CaseError
from gpucad.lesions import Box, Lesion
from gpucad.segmentation.parameters import IMAGE, VOLUME, Parameters
from gpucad.segmentation.pipeline import trace
from gpucad.segmentation.prompts import windows_of
from gpucad.segmentation.windows import Grid, Window

if TYPE_CHECKING:
    from gpucad.backend import Backend

# A batch fits a core's cache, or fills a GPU.
BATCH_CELLS = {"cpu": 2**17, "cuda": 2**22}
BATCH_PIXELS = 2**26


class Prompt(NamedTuple):
    """A scan with its probe at row 0, and a box around a lesion. Without one it is searched."""

    scan: Scan
    box: Box | None = None


def outline_lesions(
    prompts: Sequence[Prompt],
    backend: Backend,
    image: Parameters = IMAGE,
    volume: Parameters = VOLUME,
) -> list[list[Lesion] | CaseError]:
    """Outline the lesion in each box, or the lesions that a search finds, most confident first.

    A prompt's result does not depend on the others. Masks are on the host unless the pixels are on
    a GPU. ``image`` and ``volume`` are the parameters for boxes of one slice and of several.
    """
    targets = [_target(prompt, backend) for prompt in prompts]
    windows = [w for target in targets if isinstance(target, _Target) for w in target.windows]
    traced: dict[Window, Array | CaseError] = {}
    for is_volume, parameters in ((False, image), (True, volume)):
        alike = [window for window in windows if window.is_volume == is_volume]
        most = max(BATCH_CELLS[backend.NAME] // prod(Grid.of(parameters, is_volume).shape), 1)
        work = partial(trace, parameters=parameters, backend=backend)
        masks = backend.map_batches(work, list(_batches(alike, most)))
        traced.update(zip(alike, chain.from_iterable(masks), strict=True))
    return [_assemble(one, traced) if isinstance(one, _Target) else one for one in targets]


class _Target(NamedTuple):
    windows: list[Window]
    confidence: float


def _target(prompt: Prompt, backend: Backend) -> _Target | CaseError:
    """Find a prompt's box, and cut it into windows."""
    box, confidence = prompt.box, nan
    if box is None:
        from gpucad.segmentation.detection.detect import detect_lesions

        (found,) = detect_lesions([prompt.scan], backend)
        if isinstance(found, CaseError):
            return found
        box, confidence = found.box, found.confidence
    try:
        return _Target(windows_of(prompt.scan, box), confidence)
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


def _assemble(target: _Target, traced: dict[Window, Array | CaseError]) -> list[Lesion] | CaseError:
    """Join the masks of a cine loop's frames. It fails only if every frame does."""
    outlined = [window for window in target.windows if not isinstance(traced[window], CaseError)]
    if not outlined:
        return traced[target.windows[0]]
    first, last = outlined[0], outlined[-1]
    start, stop = first.box[0].start, last.box[0].stop
    masks: list[Array] = [traced[window] for window in outlined]
    mask = masks[0]
    if first is not last:
        mask = np.zeros_like(mask, shape=(stop - start, *mask.shape[1:]))
        for window, frame in zip(outlined, masks, strict=True):
            mask[window.box[0].start - start] = frame[0]
    return [Lesion(Box.of(first.box)._replace(z1=stop), mask, confidence=target.confidence)]
