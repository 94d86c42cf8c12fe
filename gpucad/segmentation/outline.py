"""From scans, with or without a box, to their lesions."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from math import nan, prod
from typing import TYPE_CHECKING, NamedTuple

from gpucad.archive.scans import Scan
from gpucad.arrays import Array
from gpucad.errors import CaseError, NoLesionError
from gpucad.lesions import Box, Lesion
from gpucad.segmentation.contour import trace
from gpucad.segmentation.presence import showing_lesion
from gpucad.segmentation.prompts import loose_box, windows_of
from gpucad.segmentation.search import search
from gpucad.segmentation.searchable import check_clear, check_searchable
from gpucad.segmentation.steps import IMAGE, VOLUME, Parameters
from gpucad.segmentation.windows import Window

if TYPE_CHECKING:
    from gpucad.backend import Backend

# A batch fits a core's cache, or fills a GPU.
BATCH_CELLS = {"cpu": 2**16, "cuda": 2**22}
BATCH_PIXELS = 2**26
# Below this confidence, a finding is too often normal tissue to get a call.
FAINT = 0.7


class Prompt(NamedTuple):
    """A view with its probe at row 0, and a box around a lesion. Without one it is searched."""

    scan: Scan
    box: Box | None = None


class _Target(NamedTuple):
    """What to outline for one lesion: one window, or one for each frame of a cine."""

    windows: list[Window]
    confidence: float = nan


def outline_lesions(
    prompts: Sequence[Prompt],
    backend: Backend,
    image: Parameters = IMAGE,
    volume: Parameters = VOLUME,
) -> list[list[Lesion] | CaseError]:
    """Outline the lesion in each box, or the lesions that a search finds, most confident first.

    A prompt's result does not depend on the others. Masks lie on the backend. ``image`` and
    ``volume`` are the parameters for boxes of one slice and of several.
    """
    wanted = [_targets(prompt, backend) for prompt in prompts]
    results = _outlined(wanted, backend, image, volume)
    # The search's cells are coarse, and it may mark only part of a lesion. An image's first
    # contour gives a better box, and a second pass costs little.
    again = {
        at: [_reboxed(lesion, scan) for lesion in lesions]
        for at, ((scan, box), lesions) in enumerate(zip(prompts, results, strict=True))
        if box is None and len(scan.pixels) == 1 and isinstance(lesions, list)
    }
    for at, lesions in zip(
        again, _outlined([*again.values()], backend, image, volume), strict=True
    ):
        results[at] = lesions if isinstance(lesions, list) else results[at]
    return [_apart(lesions) if isinstance(lesions, list) else lesions for lesions in results]


def _outlined(
    wanted: Sequence[list[_Target] | CaseError],
    backend: Backend,
    image: Parameters,
    volume: Parameters,
) -> list[list[Lesion] | CaseError]:
    windows = [w for each in wanted if isinstance(each, list) for one in each for w in one.windows]
    traced: dict[Window, Array | CaseError] = {}
    for is_volume, parameters in ((False, image), (True, volume)):
        alike = [window for window in windows if window.is_volume == is_volume]
        most = max(BATCH_CELLS[backend.NAME] // prod(parameters.grid.shape), 1)
        work = partial(trace, parameters=parameters, backend=backend)
        masks = backend.map_batches(work, list(_batches(alike, most)))
        traced.update(zip(alike, chain.from_iterable(masks), strict=True))
    return [
        targets
        if isinstance(targets, CaseError)
        else [lesion for target in targets if (lesion := _assemble(target, traced, backend))]
        or traced[targets[0].windows[0]]
        for targets in wanted
    ]


def _apart(lesions: list[Lesion]) -> list[Lesion]:
    """Give each pixel to the surest lesion that holds it. One that loses a third was a piece."""
    kept: list[Lesion] = []
    for lesion in lesions:
        window, whole = lesion.box.window, lesion.mask
        assert whole is not None
        mask = whole
        for surer in kept:
            sides = zip(window, surer.box.window, strict=True)
            if all(a.start < b.stop and b.start < a.stop for a, b in sides):
                mask = mask & ~surer.within(window)
        if mask is whole or 3 * int(mask.sum()) > 2 * int(whole.sum()):
            kept.append(replace(lesion, mask=mask))
    return kept


def _reboxed(lesion: Lesion, scan: Scan) -> _Target:
    box = loose_box(lesion, scan.pixels.shape, is_cine=False, looseness=0.25)
    return _Target([Window(scan.pixels, box.window, scan.proportions)], lesion.confidence)


def _targets(prompt: Prompt, backend: Backend) -> list[_Target] | CaseError:
    scan, box = prompt
    try:
        if box is None:
            check_searchable(scan)
            if found := search(scan, backend):
                return [_Target(one.windows(scan), one.confidence) for one in found]
            check_clear(scan)
            return NoLesionError("no lesion found")
        windows = windows_of(scan, box)
    except CaseError as error:
        return error.with_traceback(None)
    if len(windows) > 1 and box.z0 is None and box.z1 is None:
        # Any box gets a contour, so frames that the user did not choose must show the lesion.
        windows = showing_lesion(windows, backend)
    return [_Target(windows)]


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
    target: _Target, traced: dict[Window, Array | CaseError], backend: Backend
) -> Lesion | None:
    """Join the masks of a cine's frames, whose boxes may move. None if no frame has a contour."""
    outlined = [window for window in target.windows if not isinstance(traced[window], CaseError)]
    if not outlined:
        return None
    sides = zip(*(window.box for window in outlined), strict=True)
    hull = tuple(slice(min(s.start for s in side), max(s.stop for s in side)) for side in sides)
    mask: Array = traced[outlined[0]]
    if len(outlined) > 1:
        mask = backend.xp.zeros([side.stop - side.start for side in hull], bool)
        for window in outlined:
            pairs = zip(window.box, hull, strict=True)
            mask[tuple(slice(a.start - b.start, a.stop - b.start) for a, b in pairs)] = traced[
                window
            ]
    review = "a faint finding, which may be normal tissue" if target.confidence < FAINT else ""
    return Lesion(Box.of(hull), mask, confidence=target.confidence, review=review)
