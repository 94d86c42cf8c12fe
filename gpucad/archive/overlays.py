"""Finding colour that was drawn over the echoes, such as Doppler.

A tint gives each grey level one colour, so an overlay is colour that the grey level does not
explain.
"""

import numpy as np

from gpucad.arrays import Array, Mask, Pixels

# Cb or Cr this far from neutral is colour. JPEG's noise on grey speckle stays below it.
COLOURED = 24

_BAND = 8  # grey levels that share one estimate of the tint
_DARK = 16  # below this a pixel is background, and says nothing about the tint
_SAMPLES = 4096


def overlay_of_rgb(rgb: Pixels, grey: Pixels) -> Mask | None:
    """Return the overlay of one RGB frame with luma ``grey``, or None if it has none."""
    # Cb is 0.564 (B − Y) and Cr is 0.713 (R − Y), here in 128ths.
    blue = np.subtract(rgb[..., 2], grey, dtype=np.int16) * 72 >> 7
    red = np.subtract(rgb[..., 0], grey, dtype=np.int16) * 91 >> 7
    return _overlay(grey, blue, red)


def overlay_of_ycbcr(ycbcr: Pixels, grey: Pixels) -> Mask | None:
    """Return the overlay of one YCbCr frame with luma ``grey``, or None if it has none."""
    blue, red = (np.subtract(ycbcr[..., channel], 128, dtype=np.int16) for channel in (1, 2))
    return _overlay(grey, blue, red)


def _overlay(grey: Pixels, blue: Array, red: Array) -> Mask | None:
    overlay = np.maximum(np.abs(blue), np.abs(red)) >= COLOURED
    return overlay if overlay.any() else None
