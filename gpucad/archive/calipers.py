"""Finding white calipers, dotted lines and text that were burnt into a still."""

import numpy as np

from cpu_fallback.compiler import inlined, kernel, row_loop
from cpu_fallback.memory import upload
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
    marks = _marks(upload(image))
    return marks if marks.any() else None


@kernel
def _marks(image: Pixels) -> Mask:
    """Widen both ways' strokes, and keep the connected parts that hold enough of the upright."""
    upright = _strokes(image)
    rows, cols = upright.shape
    marks = np.zeros((rows, cols), np.bool_)
    if _count(upright.ravel()) < _FEWEST:
        return marks
    # One pixel more joins a mark's strokes, and covers their smoothed edges.
    unvisited = np.zeros((rows, cols), np.bool_)
    _widen(upright, unvisited)
    _widen(_strokes(image.T.copy()), unvisited.T)
    part = np.empty((_count(unvisited.ravel()), 2), np.int64)
    for row in range(rows):
        for col in range(cols if _count(upright[row]) else 0):
            if not unvisited[row, col]:
                continue
            unvisited[row, col], part[0, 0], part[0, 1] = False, row, col
            done, size, sharp = 0, 1, 0
            while done < size:
                top, left = part[done, 0], part[done, 1]
                done, sharp = done + 1, sharp + upright[top, left]
                for y, x in (top - 1, left), (top + 1, left), (top, left - 1), (top, left + 1):
                    if 0 <= y < rows and 0 <= x < cols and unvisited[y, x]:
                        unvisited[y, x], part[size, 0], part[size, 1] = False, y, x
                        size += 1
            for at in range(size if sharp >= _FEWEST else 0):
                marks[part[at, 0], part[at, 1]] = True
    return marks


@row_loop
def _widen(strokes: Mask, out: Mask) -> None:
    for row in range(len(strokes)):
        for col in range(strokes.shape[1] if _count(strokes[row]) else 0):
            if strokes[row, col]:
                out[max(row - 1, 0) : row + 2, max(col - 1, 0) : col + 2] = True


@row_loop
def _count(line: Mask) -> int:
    count = np.int32(0)
    for col in range(len(line)):
        count = np.int32(count + line[col])
    return int(count)


@kernel
def _strokes(image: Pixels) -> Mask:
    """Mark the short white runs along each row that begin and end with a step."""
    strokes, cols = np.zeros(image.shape, np.bool_), image.shape[1]
    for row in range(len(image)):
        line = image[row]
        # Most rows have no start, which this loop, being vectorised, finds at little cost.
        has_start: np.bool_ = np.bool_(False)
        for col in range(cols - 1):
            has_start |= _is_start(line[col], line[col + 1])
        for start in range(1, cols if has_start else 0):
            if _is_start(line[start - 1], line[start]):
                for stop in range(start + 1, min(start + _WIDEST + 1, cols)):
                    is_end = np.int16(line[stop - 1]) - np.int16(line[stop]) >= _STEP
                    if is_end:
                        strokes[row, start:stop] = True
                    if is_end or line[stop] < _WHITE:
                        break
    return strokes


@inlined
def _is_start(before: np.uint8, here: np.uint8) -> np.bool_:
    # A dark pixel's difference wraps round, and it is not white anyway.
    return (here >= _WHITE) & (np.uint8(here - _STEP) >= before)
