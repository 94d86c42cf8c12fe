"""Telling a mask from a scan by its pixels: a mask is flat patches on black, and tissue is not."""

import numpy as np

from gpucad.arrays import Array

_SAMPLES = 2048
# Evenly spread, as shares of an array's length, and in step with no row or slice.
_PLACES = np.arange(_SAMPLES) * 0.6180339887498949 % 1
_MOST_LEVELS = 32


def looks_like_mask(values: Array) -> bool:
    """Whether (slices, rows, cols) values, perhaps with a last axis of colours, are a mask's.

    A picture of one value is none, since it could as well be a failed scan.
    """
    if values.ndim == 4:
        values = _brightness(values)
    if _is_mostly_varied(values):
        return False
    drawn = (plane for plane in values if plane.any())
    first = next(drawn, None)
    if first is None or first.min() == first.max():
        return False
    return _is_flat(first) and all(map(_is_flat, drawn))


def _brightness(colours: Array) -> Array:
    """The brightest channel. Under a colour map the background is not black, but is darkest."""
    channels = np.moveaxis(colours, -1, 0)[: 3 if colours.shape[-1] > 2 else 1]
    brightness = np.maximum.reduce(channels)
    if colours.shape[-1] in (2, 4) and not brightness.any():
        return colours[..., -1] - colours[..., -1].min()
    is_tinted = np.ptp(colours[0, 0, 0, : len(channels)]) > 32
    return brightness - brightness.min() if is_tinted else brightness


def _is_mostly_varied(values: Array) -> bool:
    """A sample of the pixels settles nearly every scan, whatever its size."""
    flat = values.ravel() if values.flags.c_contiguous else values.flat
    sample = flat[(_PLACES * values.size).astype(np.int64)]
    is_bytes = sample.dtype == np.uint8
    counts = np.bincount(sample) if is_bytes else np.unique(sample, return_counts=True)[1]
    return bool(np.sort(counts)[:-8].sum() > _SAMPLES // 4)


def _is_flat(plane: Array) -> bool:
    if plane.min() != 0:
        return False
    steps = plane[:, 1:] != plane[:, :-1]
    if 0 < 10 * (count := np.count_nonzero(steps)) < plane.size:
        # Values change at successive pixels in speckle, and also across a thin drawn line.
        # The line has only a few values.
        is_busy = 4 * np.count_nonzero(steps[:, 1:] & steps[:, :-1]) > count
        if len(np.unique(plane[plane != 0])) <= (3 if is_busy else _MOST_LEVELS):
            return True
    return plane.dtype == np.uint8 and _is_blurred_patches(plane)


def _is_blurred_patches(plane: Array) -> bool:
    """JPEG and resizing leave values between black and the top, but only along the edges."""
    top = int(plane.max())
    bright = plane >= top * 7 / 8
    between = (plane > top / 16) & ~bright
    if np.count_nonzero(between) > np.count_nonzero(bright):
        return False
    # Ringing reaches no further from an edge than one of JPEG's blocks, which is at most 16 wide.
    edge = sum(np.count_nonzero(np.diff(bright, axis=axis)) for axis in (0, 1))
    is_black = np.count_nonzero(plane) - np.count_nonzero(bright) <= 16 * edge
    return bool(is_black) and _holds_square(bright, 5) and not _holds_square(between, 7)


def _holds_square(where: Array, side: int) -> bool:
    for _ in range(side - 1):
        where = where[1:] & where[:-1]
        where = where[:, 1:] & where[:, :-1]
    return bool(where.any())
