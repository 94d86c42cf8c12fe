"""A fingerprint of a scan's picture, which survives resizing, compression and a change of format.

It is the signs of 16 × 16 cosine frequencies of a thumbnail's fine detail. Copies of an
image differ in few of those bits, and other images in about half.
"""

from functools import cache

import numpy as np

from gpucad.arrays import Floats, Pixels

FREQUENCIES = 16

_SIDE = 48
_LOWEST = 4  # lower frequencies show the screen's layout; even, so mirroring negates the odd ones
# In ninths of a grey level. Detail is clipped to this, so that tissue counts for as much as the
# bright text and borders that all of one scanner's images share.
_STRONGEST_DETAIL = 24
_LEAST_DETAILED_SHARE = 0.1


def fingerprint(pixels: Pixels) -> str:
    """Return 64 hex digits for the middle of (slices, rows, cols); "" if it is nearly blank."""
    from PIL import Image

    picture = Image.fromarray(np.ascontiguousarray(pixels[len(pixels) // 2]))
    small = picture.resize((_SIDE + 2, _SIDE + 2), Image.Resampling.BILINEAR, reducing_gap=3)
    grey = np.asarray(small, np.int32)
    rows = grey[:-2] + grey[1:-1] + grey[2:]
    detail = 9 * grey[1:-1, 1:-1] - (rows[:, :-2] + rows[:, 1:-1] + rows[:, 2:])
    if np.count_nonzero(detail) < _LEAST_DETAILED_SHARE * detail.size:
        return ""
    waves = _cosines()
    spectrum = waves @ detail.clip(-_STRONGEST_DETAIL, _STRONGEST_DETAIL) @ waves.T
    return np.packbits(spectrum > 0).tobytes().hex()


@cache
def _cosines() -> Floats:
    """Whole numbers, so that every sum is exact and no bit depends on the machine."""
    phases = np.outer(np.arange(FREQUENCIES) + _LOWEST, np.arange(_SIDE) + 0.5) * np.pi / _SIDE
    return np.round(1024 * np.cos(phases))
