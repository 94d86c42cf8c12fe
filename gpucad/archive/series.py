"""DICOM files that together are one volume.

The DICOM reader is imported inside the functions, since most archives never need it.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gpucad.archive.formats import open_file, sniff
from gpucad.archive.scan_file import ScanFile, affine_of, reading, spacing_of
from gpucad.archive.stacks import stack_order
from gpucad.arrays import Array, Floats
from gpucad.errors import CaseError

_NO_SERIES = "not one DICOM series"
_PIXEL_DATA = b"\xe0\x7f\x10\x00"
_POSITIONS = (b"\x20\x00\x32\x00", b"\x20\x00\x01\x93")
_SAME_IN_A_SERIES = (
    "SeriesInstanceUID",
    "Rows",
    "Columns",
    "PhotometricInterpretation",
    "BitsStored",
    "PixelRepresentation",
)


class _Slice(NamedTuple):
    path: Path
    position: Floats
    axes: Floats


def group_dicom(paths: Iterable[Path]) -> list[tuple[Path, ...]]:
    """Group DICOM files into scans, from their headers alone.

    Returns
    -------
    list of tuple
        One for each scan: the slices of a volume in order, or a single file. Slices belong together
        if they share a series, a size and an orientation, and lie at several depths. With a slice
        missing or repeated they are still one scan, which `open_series` refuses.
    """
    scans: list[tuple[Path, ...]] = []
    series: dict[Hashable, list[_Slice]] = defaultdict(list)
    for path in paths:
        if found := _as_slice(path):
            series[found[0]].append(found[1])
        else:
            scans.append((path,))
    for members in series.values():
        for slices in _parallel(members):
            positions = np.array([s.position for s in slices])
            if stack := stack_order(positions, slices[0].axes):
                scans.append(tuple(slices[index].path for index in stack.order))
                continue
            depths = positions @ np.cross(*slices[0].axes)
            if len(np.unique(depths.round(3))) < 3:
                scans.extend((s.path,) for s in slices)
                continue
            scans.append(tuple(slices[index].path for index in np.argsort(depths, kind="stable")))
    return sorted(scans, key=min)


def header_patient(path: Path) -> str | None:
    """Return the pseudonym of a DICOM file's patient; None if it is unknown or unreadable."""
    from gpucad.archive.formats.dicom.header import patient_of, quietly, read_header

    with suppress(CaseError), reading(path), quietly():
        return patient_of(read_header(path).dataset)
    return None


def only_series(folder: Path) -> tuple[Path, ...]:
    """Return the files of the one DICOM scan in a folder."""
    scans = group_dicom(path for path in sorted(folder.iterdir()) if sniff(path) == "dicom")
    if len(scans) != 1:
        raise CaseError(
            _NO_SERIES,
            f"the folder holds {len(scans)} DICOM scans; slices make one only if they share a "
            "series, a size and an orientation, and lie at different depths",
        )
    return scans[0]


def open_series(paths: Sequence[Path]) -> ScanFile:
    """Read the headers of a series' slices, given in any order, as one volume."""
    parts = [_open_slice(path) for path in paths]
    first = parts[0]
    if len(parts) == 1:
        return first
    affines = [part.affine for part in parts if part.affine is not None]
    stack = None
    if len(affines) == len(parts) and all(part.shape == (1, *first.shape[1:]) for part in parts):
        stack = stack_order(np.array(affines)[:, :3, 3], affines[0][:3, :2].T)
    if stack is None:
        detail = f"its {len(parts):,} slices are not evenly spaced, as when one is lost or doubled"
        raise CaseError("broken DICOM series", detail)

    def blocks() -> Iterator[Array]:
        for index in stack.order:
            part = parts[index]
            with reading(paths[index]):
                values = part.values()
            yield values if part.palette is None else part.palette.take(values, 0, mode="clip")

    corner = affines[stack.order[0]]
    return replace(
        parts[stack.order[0]],
        shape=(len(parts), *first.shape[1:]),
        blocks=blocks,
        spacing=spacing_of(stack.gap, *first.spacing[1:]),
        affine=affine_of([*corner[:3, :2].T, stack.step], corner[:3, 3]),
        palette=None,
    )


def _open_slice(path: Path) -> ScanFile:
    with reading(path):
        return open_file(path)


def _as_slice(path: Path) -> tuple[Hashable, _Slice] | None:
    """What a single frame must share with its neighbours, and its place. None if it has none."""
    from gpucad.archive.formats.dicom.geometry import calibration, orientation, position
    from gpucad.archive.formats.dicom.header import patient_of, quietly, read_header

    with suppress(CaseError), reading(path), quietly():
        if _is_unplaced(path):
            return None
        dataset = read_header(path).dataset
        place = position(dataset, 0)
        if place is not None and int(dataset.get("NumberOfFrames") or 1) == 1:
            shared = [str(dataset.get(keyword)) for keyword in _SAME_IN_A_SERIES]
            scale = [f"{step:.4g}" for step in calibration(dataset)[0]]
            key = (patient_of(dataset), *shared, *scale)
            return key, _Slice(path, place, orientation(dataset, 0))
    return None


def _is_unplaced(path: Path) -> bool:
    """Whether the pixels come with no position before them, as in most ultrasound stills.

    Looking for the tags' little-endian bytes is far cheaper than parsing the header.
    """
    with path.open("rb", buffering=0) as file:
        head = file.read(1 << 15)
    return _PIXEL_DATA in head and not any(tag in head for tag in _POSITIONS)


def _parallel(slices: list[_Slice]) -> Iterator[list[_Slice]]:
    """Split slices by orientation, so that a stray view does not keep the rest from stacking."""
    axes, left = np.array([s.axes.ravel() for s in slices]), np.arange(len(slices))
    while left.size:
        is_same = np.abs(axes[left] - axes[left[0]]).max(axis=1) < 1e-3
        yield [slices[index] for index in left[is_same]]
        left = left[~is_same]
