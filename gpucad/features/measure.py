"""Measuring lesions: choosing each one's slices, and running the feature groups on all at once."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from gpucad.archive.scans import Scan
from gpucad.arrays import Floats, Integers, is_on_device
from gpucad.backend import Backend
from gpucad.errors import CaseError
from gpucad.features import slabs
from gpucad.features.groups import FeatureGroup, texture
from gpucad.features.sections import Section
from gpucad.features.slabs import FEWEST_PIXELS, REACH
from gpucad.features.slices import substantial
from gpucad.lesions import Box, Lesion, whole_window


class SampledLesion(NamedTuple):
    """A lesion in its scan, whose probe is at row 0, with the slices to measure and their areas."""

    scan: Scan
    lesion: Lesion
    slices: Integers
    pixels: Integers


@dataclass(frozen=True, eq=False)
class LesionBatch:
    """What a feature group measures.

    Attributes
    ----------
    slabs, sampled
        The lesions as the texture kernels take them, and which of those slices are the samples.
    texture_totals
        Each sample's, if a group of the run takes them.
    """

    lesions: list[SampledLesion]
    slabs: slabs.Batches
    sampled: Integers
    texture_totals: Floats | None

    @cached_property
    def sections(self) -> list[Section]:
        """The lesions as the shape's and the radiologists' features take them."""
        return [
            Section(scan.pixels, one.mask, one.corner, slices, _sides(scan), scan.tissue)
            for scan, one, slices, _ in self.lesions
        ]


class Samples(NamedTuple):
    """One lesion's rows: their slices, their counted pixels and their features, never NaN."""

    slices: Integers
    pixels: Integers
    values: Floats


def measure_lesions(
    lesions: Sequence[tuple[Scan, Lesion]],
    groups: Sequence[FeatureGroup],
    backend: Backend,
    substantial_only: bool = False,
) -> list[Samples | CaseError]:
    """Measure the groups in each lesion. A lesion's result does not depend on the others.

    There is a row for each sampled slice, in which a lesion's own features repeat. If no group is
    of slices, a lesion has one row, numbered as its largest slice.
    """
    results = [_refusal(scan, lesion, groups) for scan, lesion in lesions]
    accepted = [at for at, refusal in enumerate(results) if refusal is None]
    chosen = [lesions[at] for at in accepted]
    measured = _measure(chosen, groups, backend, substantial_only) if chosen else []
    following = iter(measured)
    return [refusal or next(following) for refusal in results]


def sampled_slices(counted: Integers, substantial_only: bool) -> Integers:
    """Choose the slices of a lesion's box to measure, given each one's counted pixels."""
    usable = np.flatnonzero(counted >= FEWEST_PIXELS)
    return usable[substantial(counted[usable])] if substantial_only else usable


def _sides(scan: Scan) -> tuple[float, float]:
    """A pixel's height and width, or their ratio where that alone is known."""
    _, height, width = scan.spacing
    return (height, width) if height > 0 and width > 0 else (scan.aspect, 1.0)


def _refusal(scan: Scan, lesion: Lesion, groups: Sequence[FeatureGroup]) -> CaseError | None:
    if lesion.mask is not None and not lesion.mask.size:
        return _why_unmeasured(scan, lesion)
    try:
        for group in groups:
            if group.check:
                group.check(scan, lesion)
    except CaseError as error:
        return error.with_traceback(None)
    return None


def _measure(
    lesions: Sequence[tuple[Scan, Lesion]],
    groups: Sequence[FeatureGroup],
    backend: Backend,
    substantial_only: bool,
) -> list[Samples | CaseError]:
    batch, every = _sample(lesions, groups, backend, substantial_only)
    values = _values(batch, groups, backend) if batch.lesions else np.empty(0)
    is_sliced = any(group.level == "slice" for group in groups)
    least = next((group.least for group in groups if group.least), "")
    results: list[Samples | CaseError] = []
    row = 0
    for (scan, lesion), (_, _, slices, pixels) in zip(lesions, every, strict=True):
        if not len(slices):
            results.append(_why_unmeasured(scan, lesion))
            continue
        if not is_sliced:
            slices, pixels = slices[[pixels.argmax()]], pixels.sum(keepdims=True)
        own = values[row : row + len(slices)]
        is_too_small = least and np.isnan(own).any()
        results.append(
            CaseError("region too small", least) if is_too_small else Samples(slices, pixels, own)
        )
        row += len(slices)
    return results


def _field(scan: Scan, is_texture_only: bool, backend: Backend) -> tuple[Scan, Lesion]:
    """Return the scanned field within a scan's views."""
    from gpucad.archive.views import without_surroundings

    scan = without_surroundings(scan)
    whole = whole_window(scan.pixels.shape)
    # The texture kernel finds a plain field itself, which spares the host a mask.
    is_plain = is_texture_only and scan.tissue is None
    if is_plain and slabs.white_marks(scan, whole[1:], backend) is None:
        return scan, Lesion(Box.of(whole), None)
    return scan, Lesion.around(slabs.scanned_field(scan, backend))


def _sample(
    lesions: Sequence[tuple[Scan, Lesion]],
    groups: Sequence[FeatureGroup],
    backend: Backend,
    substantial_only: bool,
) -> tuple[LesionBatch, list[SampledLesion]]:
    """Return the batch of the lesions that have a slice to measure, and every lesion's slices."""
    takes_texture = [group.measure is texture for group in groups]
    lesions = [
        _field(scan, all(takes_texture), backend) if lesion.mask is None else (scan, lesion)
        for scan, lesion in lesions
    ]
    # Pixels that are on the device already have no copy to hide, only launches to save.
    is_resident = all(is_on_device(scan.pixels) for scan, _ in lesions)
    most_voxels = backend.BATCH_VOXELS * (8 if is_resident else 1)
    cuts = (slab for pair in lesions for slab in slabs.cut(*pair, most_voxels, backend))
    batches = list(slabs.gather(cuts, most_voxels))

    totals = None
    if batches and any(takes_texture):
        from gpucad.features.texture import counted_pixels

        totals = slabs.texture_sums(batches, backend)
        counted = counted_pixels(totals)
    else:
        counted = slabs.count_pixels(batches, backend)

    every, rows, start = [], [], 0
    for scan, lesion in lesions:
        depth = lesion.box.window[0]
        own = counted[start : start + depth.stop - depth.start]
        kept = sampled_slices(own, substantial_only)
        every.append(SampledLesion(scan, lesion, kept + depth.start, own[kept]))
        rows.append(kept + start)
        start += len(own)
    sampled = np.concatenate(rows)
    measurable = [one for one in every if len(one.slices)]
    totals = None if totals is None else totals[sampled]
    return LesionBatch(measurable, batches, sampled, totals), every


def _values(batch: LesionBatch, groups: Sequence[FeatureGroup], backend: Backend) -> Floats:
    measured = {run: run(batch, backend) for run in dict.fromkeys(g.measure for g in groups)}
    is_mixed = len({group.level for group in groups}) > 1
    counts = [len(one.slices) for one in batch.lesions]
    columns = [
        np.repeat(column, counts) if is_mixed and group.level == "lesion" else column
        for group in groups
        for column in (measured[group.measure][name] for name in group.columns)
    ]
    return np.array(columns, np.float64).T


def _why_unmeasured(scan: Scan, lesion: Lesion) -> CaseError:
    rows, cols = scan.pixels.shape[1:]
    needed = f"a slice needs {FEWEST_PIXELS} pixels that lie {REACH} or more from its edge"
    if max(rows - 2 * REACH, 0) * max(cols - 2 * REACH, 0) < FEWEST_PIXELS:
        return CaseError("image too small", f"it is {cols}×{rows}, and {needed}")
    if lesion.mask is None:
        if not scan.pixels.any():
            return CaseError("blank image", "every pixel is zero")
        return CaseError("scanned field too small", needed)
    if lesion.is_empty:
        return CaseError("empty mask")
    hidden = "" if scan.tissue is None else " and from any overlay or non-tissue area"
    return CaseError("region too small", needed + hidden)
