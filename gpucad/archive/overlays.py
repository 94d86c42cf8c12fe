"""Finding colour that was drawn over the echoes, such as Doppler.

A tint gives each grey level one colour, so an overlay is colour that the grey level does not
explain. Colour is measured as BT.601's Cb and Cr, about zero.
"""

from math import isqrt
from typing import NamedTuple

import numpy as np

from gpucad.arrays import Array, Mask, Pixels, span

# Cb or Cr this far from zero, and from the tint, is an overlay. JPEG's noise stays below it.
_COLOURED = 20

_NEUTRAL = 3  # Cb and Cr within this are grey
_DARK = 16  # a darker pixel is background, and says nothing about the tint
_BAND = 8  # grey levels that share one estimate of the tint
_SAMPLES = 4096


class Overlay(NamedTuple):
    """The rows and columns that hold a frame's overlay, and its pixels within them."""

    window: tuple[slice, slice]
    covered: Mask


def overlay_of_rgb(red: Pixels, blue: Pixels, grey: Pixels) -> Overlay | None:
    """Find the overlay of a frame from two of its planes and its luma."""
    chroma = np.empty((2, *grey.shape), np.int16)
    # Cb is 0.564 (B − Y) and Cr is 0.713 (R − Y). In 128ths they fit int16: 255 × 91 + 64.
    for difference, plane, weight in zip(chroma, (blue, red), (72, 91), strict=True):
        np.subtract(plane, grey, out=difference, dtype=np.int16)
        difference *= weight
    chroma += 64
    chroma >>= 7
    covered = _is_coloured(chroma)
    if not covered.any():
        return None
    window = span(covered.any(axis=1)), span(covered.any(axis=0))
    grid = _grid(grey)
    return _untinted(window, chroma[:, *window], grey, _tint(grey[grid], chroma[:, *grid]))


def overlay_of_ycbcr(frame: Pixels, grey: Pixels) -> Overlay | None:
    """Find the overlay of a (rows, cols, channels) YCbCr frame.

    Each column's extremes take two contiguous passes. Only columns that hold colour are looked at
    again.
    """
    extremes = np.stack([frame.min(axis=0), frame.max(axis=0)])
    has_colour = _is_coloured(_chroma(extremes)).any(axis=0)
    if not has_colour.any():
        return None
    window, grid = (slice(None), span(has_colour)), _grid(grey)
    return _untinted(window, _chroma(frame[window]), grey, _tint(grey[grid], _chroma(frame[grid])))


def _untinted(
    window: tuple[slice, slice], chroma: Array, grey: Pixels, tint: Array | None
) -> Overlay:
    covered = _is_coloured(chroma)
    if tint is not None:
        # JPEG blurs colour more than luma, so speckle strays further from a stronger tint.
        limit = _COLOURED + np.abs(tint).max() // 3
        covered &= _is_coloured(chroma - tint.take(grey[window], axis=1), limit)
    return Overlay(window, covered)


def _tint(grey: Pixels, chroma: Array) -> Array | None:
    """Estimate Cb and Cr at each grey level from a sample of pixels. None if there is no tint.

    Every band of grey levels has one vote, so a large patch of one colour is not taken for a tint.
    """
    is_lit = grey >= _DARK
    is_neutral = np.abs(chroma).max(axis=0) <= _NEUTRAL
    if 2 * np.count_nonzero(is_lit & is_neutral) >= np.count_nonzero(is_lit):
        return None
    grey, chroma, is_neutral = grey[is_lit], chroma[:, is_lit], is_neutral[is_lit]
    bands = grey // _BAND
    used = np.flatnonzero(np.bincount(bands) >= min(3, int(np.bincount(bands).max())))
    medians = np.array([np.median(chroma[:, bands == band], axis=1) for band in used])
    hue = np.median(medians, axis=0)
    if np.abs(hue).max() <= _NEUTRAL:
        return None
    # Under a tint no echo is grey. Beside a translucent map, such as elastography's, many are.
    grey_share = np.bincount(bands, is_neutral)[used] / np.bincount(bands)[used]
    is_strong = _is_coloured(medians.T)
    if 2 * np.count_nonzero(grey_share[is_strong] >= 0.05) > np.count_nonzero(is_strong):
        return None
    # A band that an overlay fills stands out from its neighbours.
    padded = np.pad(medians, ((3, 3), (0, 0)), mode="edge")
    smooth = np.median(np.lib.stride_tricks.sliding_window_view(padded, 7, axis=0), axis=-1)
    levels = [0, *((used + 0.5) * _BAND)]
    curves = [np.interp(np.arange(256), levels, [0, *curve]) for curve in smooth.T]
    return np.rint(curves).astype(np.int16)


def _chroma(ycbcr: Pixels) -> Array:
    chroma = np.empty((2, *ycbcr.shape[:2]), np.int16)
    chroma[0], chroma[1] = ycbcr[..., 1], ycbcr[..., 2]
    chroma -= 128
    return chroma


def _is_coloured(chroma: Array, limit: int = _COLOURED) -> Mask:
    return np.maximum(*np.abs(chroma)) >= limit


def _grid(grey: Pixels) -> tuple[slice, slice]:
    every = slice(None, None, max(isqrt(grey.size // _SAMPLES), 1))
    return every, every
