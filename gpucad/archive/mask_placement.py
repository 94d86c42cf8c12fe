"""Putting a mask on its scan's grid."""

from itertools import product

import numpy as np

from gpucad.archive.scan_file import ScanFile
from gpucad.arrays import Array, Floats
from gpucad.errors import CaseError

# How far a mask's corners may lie from the scan's voxel centres, in voxels. Rounding in a header
# stays below it; a grid that was resampled or shifted by half a voxel does not.
_TOLERANCE = 0.3

_MISMATCH = "mask does not match its image"
_DRAWN_ON_COPY = (
    "it was drawn on a NIfTI copy of the DICOM file, which may be upside down; name that copy as "
    "the image"
)


def place(labels: Array, mask: ScanFile, scan: ScanFile) -> Array:
    """Return ``labels``, which lie on the grid of ``mask``, on the grid of ``scan``.

    With geometry in both headers the mask may be cropped, padded, flipped or transposed.
    Without, the shapes must be equal. Nothing is ever resampled.
    """
    frame = scan.affine
    if mask.affine is None and labels.shape[1:] == scan.shape[1:]:
        if mask.probe == "bottom" and scan.modality is not None:
            # It was drawn on dcm2niix's copy of this DICOM file, whose rows run the other way.
            labels = labels[:, ::-1].copy()
        if mask.modality == "SEG" and len(labels) < scan.shape[0]:
            # A Segmentation ends at the last frame that it marks.
            labels = np.pad(labels, ((0, scan.shape[0] - len(labels)), (0, 0), (0, 0)))
    if labels.shape == scan.shape and (frame is None or mask.affine is None):
        if scan.modality is not None and mask.affine is not None and _is_centred(mask):
            raise CaseError(_MISMATCH, _DRAWN_ON_COPY)
        return labels
    if frame is None and mask.affine is not None and mask.affine[:3, 3].any():
        frame = _viewers_frame(scan, mask.affine)
    placed = None
    if frame is not None and mask.affine is not None:
        placed = _by_geometry(labels, np.linalg.solve(frame, mask.affine).astype(float), scan.shape)
    if placed is None:
        detail = f"the mask is {_describe(mask)}; the image is {_describe(scan)}"
        if labels.shape == scan.shape and _is_default(mask.affine):
            detail = f"the mask has an identity affine, so save it with the image's; {detail}"
        raise CaseError(_MISMATCH, detail)
    return placed


def default_affine(spacing: tuple[float, ...]) -> Floats:
    """Return where viewers put a scan that has no position: at the origin, 1 mm where unknown."""
    return np.diag([*np.nan_to_num(spacing[::-1], nan=1.0), 1.0])


def _is_default(affine: Floats | None) -> bool:
    """Whether it is what nibabel (RAS) or ITK (LPS) writes for a bare array."""
    return affine is not None and np.array_equal(np.abs(affine), np.eye(4))


def _is_centred(mask: ScanFile) -> bool:
    """Whether its affine is the one that nibabel makes up for a file with no position."""
    centre = (np.array([*mask.shape[::-1], 3]) - 1) / 2
    return mask.affine is not None and np.allclose((mask.affine @ centre)[:3], 0)


def _viewers_frame(scan: ScanFile, mask_affine: Floats) -> Floats:
    """Viewers differ on whether they read ultrasound calibration, and the mask shows which."""
    is_uncalibrated = np.allclose(mask_affine[:2, :2], np.eye(2))
    return np.eye(4) if is_uncalibrated else default_affine(scan.spacing)


def _by_geometry(labels: Array, to_scan: Floats, shape: tuple[int, ...]) -> Array | None:
    """``to_scan`` takes the mask's (col, row, slice, 1) to the scan's."""
    linear, origin = to_scan[2::-1, 2::-1], to_scan[2::-1, 3]
    # An axis of one voxel has no direction that matters, so the longer axes choose first.
    sources, steps = [-1] * 3, np.zeros((3, 3), int)
    for source in np.argsort(labels.shape)[::-1]:
        target = max((t for t in range(3) if sources[t] < 0), key=lambda t: abs(linear[t, source]))
        sources[target] = source
        steps[target, source] = -1 if linear[target, source] < 0 else 1
    corners = np.array(list(product(*((0, size - 1) for size in labels.shape)))).T
    on_grid = steps @ corners + np.rint(origin)[:, None]
    if np.abs(linear @ corners + origin[:, None] - on_grid).max() > _TOLERANCE:
        return None

    labels = labels.transpose(sources)[tuple(slice(None, None, s) for s in steps.sum(axis=1))]
    start = on_grid.min(axis=1).astype(int)
    if labels.shape == shape and not start.any():
        return np.ascontiguousarray(labels)
    low, high = np.clip(start, 0, shape), np.clip(start + labels.shape, 0, shape)
    if (low >= high).any():
        return None
    inside = labels[tuple(map(slice, low - start, high - start))]
    if inside.size < labels.size and np.count_nonzero(inside) < np.count_nonzero(labels):
        return None
    placed = np.zeros(shape, labels.dtype)
    placed[tuple(map(slice, low, high))] = inside
    return placed


def _describe(grid: ScanFile) -> str:
    def numbers(values: Array, between: str = ", ") -> str:
        return between.join(f"{value + 0.0:.6g}" for value in values)

    size = numbers(grid.shape, " × ") + " (slices × rows × cols)"
    if grid.affine is None:
        return f"{size} with no position"
    steps = grid.affine[:3, 2::-1].T
    lengths = np.linalg.norm(steps, axis=1)
    directions = " ".join(f"({numbers(step.round(4))})" for step in steps / lengths[:, None])
    return (
        f"{size}, spacing {numbers(lengths, ' × ')} mm, origin ({numbers(grid.affine[:3, 3])}), "
        f"directions {directions}"
    )
