"""Telling a probe in air, which shows only its own ringing and noise, from one on tissue."""

import numpy as np
from PIL import Image

from gpucad.arrays import Array, Pixels

_CELLS = 32  # along each side; a cell is wider than speckle
_PATCH = 8  # cells along each side of the smallest patch of tissue
_DARK = 20
_FULL = 0.53  # of a patch's cells vary in tissue, and fewer in air


def is_in_air(image: Pixels) -> bool:
    """Whether a view is largely black, and has no patch whose brightness varies both ways.

    Ringing makes lines along the probe's face, noise rises smoothly with depth, and text is thin.
    """
    cells = _cell_means(image)
    if min(image.shape) < _CELLS or np.mean(cells < _DARK) < 0.3:
        return False
    level = cells[1:-1, 1:-1]
    down = np.abs(2 * level - cells[:-2, 1:-1] - cells[2:, 1:-1])
    across = np.abs(2 * level - cells[1:-1, :-2] - cells[1:-1, 2:])
    bend = np.minimum(down, across)
    # Averaging leaves a little of the noise, which shows in the steps between pixels.
    steps = (_cell_means(np.abs(np.diff(image.astype(np.int16), axis=axis))) for axis in (0, 1))
    noise = np.minimum(*steps)[1:-1, 1:-1] * _CELLS / image.size**0.5
    bend *= (level > _DARK) & (bend > 3 * noise)
    # Tissue varies by a few grey levels if it is bright, and by a share of its level if dim.
    patches = np.lib.stride_tricks.sliding_window_view(
        np.stack([bend > 4, bend > np.maximum(level / 16, 1.5)]), (_PATCH, _PATCH), axis=(1, 2)
    )
    return bool(patches.mean(axis=(3, 4)).max() < _FULL)


def _cell_means(values: Array) -> Array:
    image = Image.fromarray(values.astype(np.float32))
    return np.asarray(image.resize((_CELLS, _CELLS), Image.Resampling.BOX))
