"""What every annotation format is read into, and how that becomes boxes and outlines."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from gpucad.archive.cases import Box
from gpucad.archive.mask_placement import default_affine
from gpucad.archive.outlines import MISMATCH, Outline, Polygon, check_same_shape
from gpucad.archive.scan_file import ScanFile
from gpucad.arrays import Array, Floats
from gpucad.errors import CaseError


class Annotation(NamedTuple):
    """One thing that a person drew. With neither a box nor an outline, it is a point or a line.

    Attributes
    ----------
    name
        Its class, such as ``lesion`` or ``benign``.
    box
        Points, a row each, that the box just holds.
    polygons
        The corners of each closed line, a row each.
    runs
        Lengths of background and lesion in turn, down each column.
    """

    name: str
    box: Floats | None = None
    polygons: Sequence[Floats] = ()
    runs: Array | None = None

    @property
    def is_outline(self) -> bool:
        """Whether it gives the lesion's shape."""
        return bool(self.polygons) or self.runs is not None


class AnnotatedImage(NamedTuple):
    """One image's marks in a file.

    Attributes
    ----------
    image
        The image's path, if the file gives it.
    size
        The (rows, cols) that were drawn on, if the file gives them.
    units
        Points are (x, y) in pixels or in fractions of the image, from its top left corner; or
        (x, y, z) in LPS millimetres.
    """

    marks: list[Annotation]
    image: str = ""
    size: tuple[int, int] | None = None
    units: Literal["pixels", "fractions", "mm"] = "pixels"


def points(numbers: object, axes: int = 2) -> Floats:
    """Return a flat or nested list of coordinates as a row a point."""
    found = np.array(numbers, float).reshape(-1, axes)
    if not (found.size and np.abs(found).max() < 1e7):
        raise ValueError("a mark's coordinates are missing or out of range")
    return found


def stated_size(rows: str | float | None, cols: str | float | None) -> tuple[int, int] | None:
    """Return an image's size. Tools leave it out, or write 0, where they did not look."""
    size = int(float(rows or 0)), int(float(cols or 0))
    return size if min(size) > 0 else None


def outline_of(
    mark: Annotation, part: int, marked: AnnotatedImage, scan: ScanFile | None
) -> Outline:
    """Return a mark's outline. Only where `needs_header` says so is the scan looked at."""
    shape = scan.shape if scan else (1, *(marked.size or ()))
    polygons = []
    for corners in mark.polygons:
        voxels = _to_voxels(corners, marked, scan)
        axis = 0 if marked.units != "mm" else int(np.ptp(voxels, axis=0).argmin())
        index = int(np.floor(np.median(voxels[:, axis])))
        if np.ptp(voxels[:, axis]) > 1 or not 0 <= index < shape[axis]:
            raise CaseError(MISMATCH, "a curve does not lie in one plane of the scan")
        flat = np.delete(voxels, axis, axis=1).astype(np.float32)
        polygons.append(Polygon(flat.tobytes(), axis, index))
    runs = np.array(() if mark.runs is None else mark.runs, np.int64)
    if runs.size and (runs.min() < 0 or runs.sum() != shape[1] * shape[2]):
        raise CaseError(MISMATCH, "its run lengths do not add up to the image's size")
    return Outline(part, shape, tuple(polygons), runs.tobytes())


def box_of(corners: Floats, marked: AnnotatedImage, scan: ScanFile) -> Box:
    """Return the pixels of the scan whose centres lie in a marked box."""
    voxels = _to_voxels(corners, marked, scan)
    low = np.rint(voxels.min(axis=0))
    high = np.maximum(np.rint(voxels.max(axis=0)), low + 1)
    (z0, y0, x0), (z1, y1, x1) = np.clip([low, high], 0, scan.shape).astype(int).tolist()
    has_depth = marked.units == "mm"
    if x0 == x1 or y0 == y1 or (has_depth and z0 == z1):
        raise CaseError(MISMATCH, "a box lies outside the scan")
    return Box(x0, y0, x1, y1, *((z0, z1) if has_depth and scan.shape[0] > 1 else ()))


def needs_header(marked: AnnotatedImage) -> bool:
    """Whether marks depend on the scan's size. An outline that states it is checked when drawn."""
    return marked.size is None or not all(mark.is_outline for mark in marked.marks)


def check_fit(marked: AnnotatedImage, scan: ScanFile) -> None:
    """Refuse marks that were made on a picture of another size."""
    if marked.size:
        check_same_shape((scan.shape[0], *marked.size), scan.shape)
    if marked.units != "mm" and any(mark.is_outline for mark in marked.marks):
        check_same_shape((1, *scan.shape[1:]), scan.shape)


def _to_voxels(corners: Floats, marked: AnnotatedImage, scan: ScanFile | None) -> Floats:
    """Return (slice, row, col), where voxel 0 spans 0 to 1."""
    if marked.units == "mm":
        assert scan
        return _from_millimetres(corners, scan)
    scale = scan.shape[1:] if scan and marked.units == "fractions" else 1
    return np.column_stack([np.zeros(len(corners)), corners[:, ::-1] * scale])


def _from_millimetres(corners: Floats, scan: ScanFile) -> Floats:
    """A viewer shows a scan with no position at its calibration, or else at 1 mm a pixel."""
    frames = [default_affine(scan.spacing), np.eye(4)] if scan.affine is None else [scan.affine]
    for frame in frames:
        voxels = np.linalg.solve(frame[:3, :3], (corners - frame[:3, 3]).T).T[:, ::-1] + 0.5
        if (voxels.mean(axis=0) < scan.shape)[1:].all():
            break
    return voxels
