"""A lesion's outline from an annotation file, and drawing it as a mask."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gpucad.arrays import Array, Mask
from gpucad.errors import CaseError

MISMATCH = "annotation does not match its image"


class Polygon(NamedTuple):
    """A closed line in one plane of a scan.

    Attributes
    ----------
    corners
        float32 pairs along the plane's two axes, the slower first. Pixel 0 spans 0 to 1.
    axis, place
        The axis of (slices, rows, cols) that the plane cuts, and where.
    """

    corners: bytes
    axis: int = 0
    place: int = 0


@dataclass(frozen=True, slots=True)
class Outline:
    """The union of some polygons and runs.

    Attributes
    ----------
    part
        Its number, from 1, among the marks that its file has for the scan.
    shape
        The (slices, rows, cols) that it was drawn on.
    runs
        int64 lengths of background and lesion in turn, down each column of an image.
    """

    part: int
    shape: tuple[int, ...]
    polygons: tuple[Polygon, ...] = ()
    runs: bytes = b""

    def mask(self, shape: tuple[int, ...]) -> Mask:
        """Mark the pixels whose centres lie inside, on a scan of this shape."""
        check_same_shape(self.shape, shape)
        mask = np.zeros(shape, bool)
        for corners, axis, place in self.polygons:
            _fill(np.moveaxis(mask, axis, 0)[place], np.frombuffer(corners, np.float32))
        if self.runs:
            lengths = np.frombuffer(self.runs, np.int64)
            mask[0] |= np.repeat(np.arange(len(lengths)) % 2 == 1, lengths).reshape(shape[:0:-1]).T
        return mask


def check_same_shape(drawn_on: tuple[int, ...], shape: tuple[int, ...]) -> None:
    """Refuse marks that were made on a resized or cropped copy of the scan."""
    if drawn_on != shape:
        first, second = (" × ".join(map(str, sides)) for sides in (drawn_on, shape))
        raise CaseError(
            MISMATCH, f"it was drawn on {first} (slices × rows × cols); the image is {second}"
        )


def _fill(plane: Mask, corners: Array) -> None:
    """Mark, along each row, from one crossing of the polygon's edge to the next.

    scikit-image tests every pixel against every edge, which is slow for a traced contour.
    """
    y, x = corners.reshape(-1, 2).T.astype(float) - 0.5
    next_y, next_x = np.roll(y, -1), np.roll(x, -1)
    first, stop = np.ceil(np.sort([y, next_y], axis=0)).clip(0, len(plane)).astype(int)
    counts = stop - first
    edge = np.repeat(np.arange(len(y)), counts)
    rows = np.arange(len(edge)) + (first + counts - counts.cumsum())[edge]
    crossings = x[edge] + (rows - y[edge]) * (next_x - x)[edge] / (next_y - y)[edge]
    turns = np.zeros((len(plane), plane.shape[1] + 1), bool)
    np.logical_xor.at(turns, (rows, np.ceil(crossings).clip(0, plane.shape[1]).astype(int)), True)
    plane |= np.logical_xor.accumulate(turns, axis=1)[:, :-1]
