"""Slicing a volume along another axis.

The chosen axis moves to the front and the other two keep their order. An image or a cine has
only one slicing direction, so it is never turned.
"""

from dataclasses import replace

import numpy as np

from gpucad.archive.cases import Box
from gpucad.archive.scans import Scan
from gpucad.archive.stored import check_shape
from gpucad.arrays import Array
from gpucad.errors import InputError

_ORDERS = {0: (0, 1, 2), 1: (1, 0, 2), 2: (2, 0, 1)}


def check_axis(axis: int) -> None:
    """Refuse anything but 0, 1 or 2."""
    if axis not in _ORDERS:
        raise InputError(f"the slicing axis must be 0, 1 or 2, not {axis!r}")


def axis_order(scan: Scan, axis: int, back: bool = False) -> tuple[int, ...]:
    """Return the transposition that slices ``scan`` along ``axis``, or that undoes this."""
    order = _ORDERS[0 if scan.is_cine or 1 in scan.pixels.shape else axis]
    return tuple(order.index(place) for place in range(3)) if back else order


def turn(array: Array, order: tuple[int, ...]) -> Array:
    """Transpose into contiguous memory."""
    return np.ascontiguousarray(array.transpose(order))


def turn_scan(scan: Scan, axis: int) -> Scan:
    """Turn a scan's pixels, tissue and geometry."""
    order = axis_order(scan, axis)
    if order == _ORDERS[0]:
        return scan
    shape = scan.pixels.shape
    check_shape([shape[place] for place in order])
    z, y, x = (scan.spacing[place] for place in order)
    return replace(
        scan,
        pixels=turn(scan.pixels, order),
        spacing=(z, y, x),
        tissue=None if scan.tissue is None else turn(np.broadcast_to(scan.tissue, shape), order),
        affine=turn_affine(scan.affine, order),
    )


def turn_affine(affine: Array, order: tuple[int, ...]) -> Array:
    """Reorder an affine's columns, which run from columns to slices. None stays None."""
    return None if affine is None else affine[:, [*(2 - place for place in order[::-1]), 3]]


def turn_box(box: Box, slices: int, order: tuple[int, ...]) -> Box:
    """Turn a box given on the stored volume, which has ``slices`` slices."""
    if order == _ORDERS[0]:
        return box
    depth = (box.z0 or 0, slices if box.z1 is None else box.z1)
    ranges = (depth, (box.y0, box.y1), (box.x0, box.x1))
    (z0, z1), (y0, y1), (x0, x1) = (ranges[place] for place in order)
    return Box(x0, y0, x1, y1, z0, z1)
