"""Refusing the views in which it would mean nothing that a search finds no lesion."""

from math import prod, sqrt

import numpy as np

from gpucad.archive.scans import Scan
from gpucad.errors import CaseError

SMALLEST_FRAME = 16
# Of a square with the frame's area. Beyond these, the search's cells are twice too fine or coarse.
SMALLEST_MM, LARGEST_MM = 10, 460
COARSEST_PIXEL_MM = 2


def check_searchable(scan: Scan) -> None:
    """Refuse a view that has too few pixels, or a spacing too coarse for any ultrasound."""
    _, rows, cols = scan.pixels.shape
    if min(rows, cols) < SMALLEST_FRAME:
        needed = f"a search needs {SMALLEST_FRAME} pixels a side"
        raise CaseError("image too small", f"it is {cols}×{rows}, and {needed}")
    is_coarse = any(step > COARSEST_PIXEL_MM for step in scan.spacing[1:])
    if is_coarse or sqrt(prod(_sides(scan))) > LARGEST_MM:
        raise _implausible_spacing(scan)


def check_clear(scan: Scan) -> None:
    """Refuse to call a tiny view clear: unlike a crop of a lesion, it may have the wrong unit."""
    if sqrt(prod(_sides(scan))) < SMALLEST_MM:
        raise _implausible_spacing(scan)


def _sides(scan: Scan) -> list[float]:
    """A frame's height and width in mm. Unknown ones are NaN, which breaks no limit."""
    return np.multiply(scan.pixels.shape, scan.spacing)[1:].tolist()


def _implausible_spacing(scan: Scan) -> CaseError:
    height, width = _sides(scan)
    size = f"it makes the picture {width:.4g} × {height:.4g} mm; give the true one with --spacing"
    return CaseError("implausible spacing", size, review=True)
