"""From a listed case to its pixels and prompts."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from math import prod
from pathlib import Path

import numpy as np

from gpucad.archive.cases import Case, LoadedCase
from gpucad.archive.formats import recognise
from gpucad.archive.mask_or_scan import looks_like_mask
from gpucad.archive.mask_placement import place
from gpucad.archive.masks import MAX_LABELS, NOT_A_MASK, drawing_of, mask_values
from gpucad.archive.reader import decode, open_scan
from gpucad.archive.scan_file import MAX_VOXELS, ScanFile, reading
from gpucad.archive.scans import Scan
from gpucad.archive.series import only_series
from gpucad.archive.unfilled_masks import cut_out, enclosed_by_lines, has_many_levels
from gpucad.arrays import Array
from gpucad.errors import CaseError, NoLesionError
from gpucad.lesions import Box, Lesion


def load_scan(case: Case) -> tuple[ScanFile, Scan]:
    """Read a case's headers and decode its pixels."""
    with reading(case.image):
        stored = open_scan(case.image, case.series)
        return stored, decode(stored)


def load_case(case: Case, decoded: tuple[ScanFile, Scan] | None = None) -> LoadedCase:
    """Read a case's scan, unless it is given as ``decoded``, and its mask.

    A blank mask file gives one lesion with an empty mask, unless `segment` wrote it: then a person
    has erased its lesions.

    Raises
    ------
    CaseError
        If a file cannot be read, or the mask does not fit the scan.
    """
    if case.fault:
        raise CaseError(*case.fault)
    stored, scan = decoded or load_scan(case)
    masks: tuple[Lesion, ...] = ()
    if case.mask is not None:
        with reading(case.mask):
            if case.outline:
                masks = (Lesion.around(case.outline.mask(stored.shape)),)
            else:
                masks = _lesions(open_scan(case.mask), stored, scan.pixels)
        if case.region and masks[0].is_empty:
            raise NoLesionError("outline erased", f"{case.mask.name} is blank")
    elif looks_like_mask(scan.pixels):
        raise CaseError("not a scan", f"{case.image.name} holds a few flat patches, like a mask")
    return LoadedCase(scan, masks, case.box, case.spacing, case.probe)


def case_files(case: Case) -> list[Path]:
    """List every file whose bytes decide what `load_case` returns. Never raises."""
    files = list(case.series) or _files_of(case.image)
    return files + _files_of(case.mask) if case.mask else files


def estimate_voxels(case: Case) -> int:
    """Count a case's voxels from one header. A case that cannot be read counts as 1."""
    with suppress(CaseError), reading(case.image):
        return prod(open_scan(case.image).shape) * max(len(case.series), 1)
    return 1


def _files_of(path: Path) -> list[Path]:
    with suppress(CaseError), reading(path):
        known = recognise(path)
        if known is None and path.is_dir():
            return [*only_series(path)]
        if known and known.may_have_data_file:
            return [path, *open_scan(path).data_files]
    return [path]


def _lesions(mask: ScanFile, scan: ScanFile, pixels: Array) -> tuple[Lesion, ...]:
    """Each lesion, named by its label. A lone lesion needs no name."""
    values = mask_values(mask)
    if mask.volumes == scan.volumes and has_many_levels(values):
        grey = values if values.ndim == 3 else values.max(axis=-1)
        if cut := cut_out(place(grey, mask, scan), pixels, mask.is_lossy):
            return (cut,)
    drawing = drawing_of(values, mask.is_lossy)
    # A 4D mask of a 3D scan holds layers, which is how overlapping segments are stored.
    is_layered = not scan.is_cine or mask.shape[0] != scan.shape[0]
    layers = np.split(drawing.labels, mask.volumes if is_layered else 1)
    lesions: list[Lesion] = []
    for number, layer in enumerate(layers, start=1):
        labelled = dict(_labelled(place(layer, mask, scan), list(drawing.names)))
        for value, lesion in enclosed_by_lines(labelled).items():
            name = drawing.names[value]
            if len(layers) > 1:
                name = f"{number}.{name}" if len(drawing.names) > 1 else str(number)
            lesions.append(replace(lesion, name=name))
            if len(lesions) > MAX_LABELS:
                raise CaseError(NOT_A_MASK, f"it holds over {MAX_LABELS} labels")
    if len(lesions) > 1:
        return tuple(lesions)
    return (replace(lesions[0], name="") if lesions else Lesion.around(np.zeros((1, 1, 1), bool)),)


def _labelled(labels: Array, values: list[int]) -> Iterator[tuple[int, Lesion]]:
    """Yield each of the values that occurs, with its lesion. Many take one pass over the labels."""
    if len(values) < 3:
        lesions = ((value, Lesion.around(labels == value)) for value in values)
        yield from ((value, lesion) for value, lesion in lesions if not lesion.is_empty)
        return
    from scipy.ndimage import find_objects

    # A label may be a colour or any large number, and find_objects wants them from 1.
    ranks = labels
    if values[-1] > MAX_LABELS:
        ranks = np.stack(
            [np.searchsorted([0, *values], plane).astype(np.uint8) for plane in labels]
        )
    windows = find_objects(ranks)
    # Labels that are each strewn over the whole scan would take its size many times over.
    if sum(ranks[window].size for window in windows if window) > MAX_VOXELS:
        raise CaseError(NOT_A_MASK, f"its {len(values)} labels each spread over much of the scan")
    for rank, window in enumerate(windows, start=1):
        if window:
            value = rank if ranks is labels else values[rank - 1]
            yield value, Lesion(Box.of(window), labels[window] == value)
