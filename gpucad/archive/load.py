"""From a listed case to its pixels and prompts."""

from contextlib import suppress
from math import prod
from pathlib import Path

import numpy as np

from gpucad.archive.axes import axis_order, turn, turn_box, turn_scan
from gpucad.archive.cases import Case, LoadedCase
from gpucad.archive.decoding import decode
from gpucad.archive.formats import recognise
from gpucad.archive.masks import MAX_LABELS, NOT_A_MASK, drawing_of
from gpucad.archive.placement import place
from gpucad.archive.read import open_scan
from gpucad.archive.series import only_series
from gpucad.archive.stored import MAX_VOXELS, Stored, reading
from gpucad.arrays import Mask
from gpucad.errors import CaseError


def load_case(case: Case, axis: int = 0, with_mask: bool = True) -> list[LoadedCase]:
    """Read a case's scan and mask, sliced along ``axis``.

    Returns
    -------
    list of LoadedCase
        One for each label of a label map, with the id ``{id}#{label}``; they share one scan.
        Any other case gives one, with its own id. A blank mask file gives an empty mask.

    Raises
    ------
    CaseError
        If a file cannot be read, or the mask does not fit the scan.
    """
    with reading(case.image):
        stored = open_scan(case.image, case.series)
        scan = decode(stored)
        order = axis_order(scan, axis)
        scan = turn_scan(scan, axis)
    box = None if case.box is None else turn_box(case.box, stored.shape[0], order)
    if case.mask is None or not with_mask:
        return [LoadedCase(case.id, scan, box=box)]
    with reading(case.mask):
        lesions = _lesions(open_scan(case.mask), stored)
        return [
            LoadedCase(f"{case.id}#{name}" if name else case.id, scan, turn(mask, order), box)
            for name, mask in lesions.items()
        ]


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


def _lesions(mask: Stored, scan: Stored) -> dict[str, Mask]:
    """Each lesion by its label's name. A lone lesion needs none."""
    drawing = drawing_of(mask)
    # A 4D mask of a 3D scan holds layers, which is how overlapping segments are stored.
    is_layered = not scan.is_cine or mask.shape[0] != scan.shape[0]
    layers = np.split(drawing.labels, mask.volumes if is_layered else 1)
    found = [
        (number, value)
        for number, layer in enumerate(layers)
        for value in drawing.names
        if len(layers) == 1 or value in layer
    ]
    if len(found) > max(min(MAX_LABELS, MAX_VOXELS // prod(scan.shape)), 1):
        raise CaseError(NOT_A_MASK, f"it holds {len(found)} labels, too many for this scan's size")
    placed = [place(layer, mask, scan) for layer in layers]
    if len(found) < 2:
        return {"": placed[found[0][0] if found else 0] != 0}
    lesions = {}
    for number, value in found:
        name = drawing.names[value]
        if len(layers) > 1:
            name = f"{number + 1}.{name}" if len(drawing.names) > 1 else str(number + 1)
        lesions[name] = placed[number] == value
    return lesions
