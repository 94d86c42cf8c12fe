"""Outlining a lesion in an array in memory."""

from collections.abc import Sequence
from dataclasses import replace
from math import inf, isnan, nan

import numpy as np

from gpucad.archive.arrays import array_shape, as_case, is_on_device
from gpucad.archive.scans import Scan, Spacing
from gpucad.arrays import Array
from gpucad.backend import select_backend
from gpucad.errors import CaseError, InputError, NoLesionError
from gpucad.segmentation.outline import outline_cases
from gpucad.segmentation.pipeline import NoContourError
from gpucad.words import BackendName


def segment(
    pixels: Scan | Array,
    box: Sequence[int] | None = None,
    spacing: Sequence[float] | None = None,
    backend: BackendName = "auto",
) -> Array:
    """Outline one lesion.

    Parameters
    ----------
    pixels
        A scan, one image or a volume shaped (slices, rows, cols); NumPy or CuPy. The frames of a
        cine scan are outlined one by one.
    box
        ``(x0, y0, x1, y1)`` around the lesion, half-open, and for a volume perhaps ``z0, z1``.
        Without a box, the most lesion-like region is outlined.
    spacing
        ``(z, y, x)`` in mm, in place of the scan's. Only a volume's outline depends on it.

    Returns
    -------
    mask
        Boolean, shaped like ``pixels``, and a CuPy array if they are one. It is empty where no
        lesion is found.

    Raises
    ------
    CaseError
        If the box is empty, too small or outside the image. It is a ``ValueError``.

    Examples
    --------
    >>> rows, cols = np.indices((128, 128))
    >>> image = np.where(np.hypot(rows - 64, cols - 64) < 30, 40, 140).astype(np.uint8)
    >>> mask = segment(image, box=(24, 24, 104, 104))
    >>> bool(mask[64, 64]), bool(mask[30, 30])
    (True, False)
    """
    chosen = select_backend(backend)
    case = as_case(pixels, None, box, on_host=chosen.NAME == "cpu")
    if spacing is not None:
        spaced = replace(case.scan, spacing=_as_spacing(spacing, len(case.scan.pixels)))
        case = replace(case, scan=spaced)
    (outline,) = outline_cases([case], "auto" if box is None else "box", chosen)
    if isinstance(outline, NoLesionError | NoContourError):
        mask = np.zeros(case.scan.pixels.shape, np.bool_)
    elif isinstance(outline, CaseError):
        raise outline
    else:
        mask = outline.mask
    if is_on_device(pixels.pixels if isinstance(pixels, Scan) else pixels):
        import cupy

        mask = cupy.asarray(mask)
    return mask.reshape(array_shape(pixels))


def _as_spacing(spacing: Sequence[float], slices: int) -> Spacing:
    sizes = np.ravel(spacing).astype(float).tolist()
    if slices == 1 and len(sizes) == 2:
        sizes.insert(0, nan)
    if len(sizes) != 3 or not all(isnan(size) or 0 < size < inf for size in sizes):
        raise InputError(f"spacing must be three positive sizes, (z, y, x), not {spacing}")
    return sizes[0], sizes[1], sizes[2]
