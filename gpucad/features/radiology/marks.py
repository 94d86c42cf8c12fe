"""Erasing calipers, dotted lines and digits that were burned into an image."""

import numpy as np

from cpu_fallback.compiler import kernel
from gpucad.arrays import Pixels

# A stroke is bright, thin and flat, and rises and falls within one pixel. The beam blurs echoes.
BRIGHT = 128
STEP = 56
FLAT = 16
WIDEST = 4


def erase_marks(pixels: Pixels) -> None:
    """Replace thin bright strokes by the grey on either side of them, in place."""
    _bridge(pixels, 0, 1)
    _bridge(pixels, 1, 0)


@kernel
def _bridge(pixels: Pixels, dy: int, dx: int) -> None:
    """Erase the strokes that a walk in steps of (dy, dx) crosses."""
    rows, cols = pixels.shape
    for y in range(dy, rows - dy):
        line, previous = pixels[y, dx:], pixels[y - dy]
        for i in range(cols - 2 * dx):
            if (line[i] < BRIGHT) | (line[i] < previous[i] + STEP):
                continue
            x = i + dx
            for width in range(1, min(WIDEST, rows - 1 - y if dy else cols - 1 - x) + 1):
                after = pixels[y + width * dy, x + width * dx]
                fall = np.int64(line[i]) - after
                if fall >= STEP:
                    for k in range(width):
                        pixels[y + k * dy, x + k * dx] = (previous[i] + after) // 2
                if abs(fall) > FLAT:
                    break
