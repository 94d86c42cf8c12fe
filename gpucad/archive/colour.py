"""Telling from the pixels how a frame's colour is stored, since converters leave wrong headers."""

from collections.abc import Callable

import numpy as np

from gpucad.arrays import Array

_ROWS, _COLS = 24, 64  # pairs of rows and columns that are looked at


def is_better_layout(other: Array, stated: Array) -> bool:
    """Whether the same bytes make a picture as ``other`` and not as ``stated``.

    Both are (rows, cols, 3). The wrong one of planar and interleaved puts distant rows together,
    and makes colour out of grey.
    """
    if min(stated.shape[:2]) < 16:
        return False
    # A sample is enough to trust the header, and only the whole frame to overrule it.
    return _is_better(other, stated, _row_pairs, 1.0) and _is_better(other, stated, _all_rows, 0.85)


def _is_better(
    other: Array, stated: Array, pairs: Callable[[Array], tuple[Array, Array]], ratio: float
) -> bool:
    upper, lower = pairs(stated)
    if (upper == upper[..., :1]).all():
        return False
    other_upper, other_lower = pairs(other)
    is_grey = (other_upper == other_upper[..., :1]).all()
    is_smoother = np.abs(other_upper - other_lower).sum() < ratio * np.abs(upper - lower).sum()
    return bool(is_grey or is_smoother)


def holds_ycbcr(frame: Array, is_stated: bool) -> bool | None:
    """Whether 8-bit channels are YCbCr and not RGB. None if the frame is too plain to tell.

    Speckle is in all of R, G and B, and in Y alone. The header stands unless it is clearly wrong.
    """
    upper, lower = _row_pairs(frame[..., :3])
    detail = upper - lower
    first, second, third = np.abs(detail).sum(axis=(0, 1))
    if 10 * np.count_nonzero(detail[..., 0]) < detail[..., 0].size:
        return None
    if is_stated:
        unshared = np.abs(detail[..., 1:] - detail[..., :1]).sum()
        return bool(3 * unshared >= 2 * (second + third))
    is_centred = np.median(np.abs(upper[..., 1:] - 128)) <= 32
    return bool(is_centred and 2 * (second + third) < first)


def _all_rows(frame: Array) -> tuple[Array, Array]:
    values = frame.astype(np.float32)
    return values[:-1], values[1:]


def _row_pairs(frame: Array) -> tuple[Array, Array]:
    down, across = max(len(frame) // _ROWS, 1), max(frame.shape[1] // _COLS, 1)
    upper, lower = frame[:-1:down, ::across], frame[1::down, ::across]
    return upper.astype(np.float32), lower.astype(np.float32)
