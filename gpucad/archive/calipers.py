"""Finding white calipers, dotted lines and text that were burnt into a still."""

import numpy as np

from gpucad.arrays import Mask, Pixels

_WHITE = 176
_STEP = 80  # up and down again, each within one pixel
_WIDEST = 6
_FEWEST = 6  # pixels of a mark that stand out from their left and right


def find_marks(image: Pixels) -> Mask | None:
    """Return the marks of an image whose rows run down from the probe, or None if it has none.

    A mark is made of thin white strokes. An echo may be as thin in depth, but the beam blurs it
    sideways, so only a stroke with sharp left and right edges starts a mark.
    """
    upright = _strokes(image)
    if np.count_nonzero(upright) < _FEWEST:
        return None
    from scipy import ndimage

    strokes = upright | _strokes(image.T).T
    # One pixel more joins a mark's strokes, and covers their smoothed edges.
    parts, count = ndimage.label(ndimage.maximum_filter(strokes, 3))
    is_mark = np.bincount(parts[upright], minlength=count + 1) >= _FEWEST
    return is_mark[parts] if is_mark.any() else None


def _strokes(image: Pixels) -> Mask:
    """Mark the short white runs along each row that begin and end with a step."""
    strokes, cols = np.zeros(image.shape, bool), image.shape[1]
    before, here = image[:, :-1], image[:, 1:]
    # A dark pixel's difference wraps round, and it is not white anyway.
    starts = np.flatnonzero((here >= _WHITE) & (here - np.uint8(_STEP) >= before))
    y, x = np.divmod(starts, max(cols - 1, 1))
    x += 1
    for width in range(1, _WIDEST + 1 if starts.size else 0):
        y, x = y[x + width < cols], x[x + width < cols]
        last, after = image[y, x + width - 1].astype(int), image[y, x + width]
        is_end = last - after >= _STEP
        for offset in range(width):
            strokes[y[is_end], x[is_end] + offset] = True
        goes_on = ~is_end & (after >= _WHITE)
        y, x = y[goes_on], x[goes_on]
    return strokes
