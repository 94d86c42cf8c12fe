"""From the pixels around a box to its working grid, and back."""

import numpy as np
from numpy.typing import NDArray

from cpu_fallback.compiler import Buffer, inlined, kernel, row_loop

SUBPIXELS = 256


def resample(
    pixels: NDArray[np.uint8],
    layout: NDArray[np.int64],
    spans: NDArray[np.int32],
    shape: tuple[int, int, int],
) -> NDArray[np.uint8]:
    """Average crops of any size onto grids of one shape.

    Parameters
    ----------
    pixels
        The crops, flattened and joined.
    layout
        (crops, 4): where each crop starts in ``pixels``, then its slices, rows and cols.
    spans
        (crops, sum(shape), 2): the half-open range that each slice, then each row, then each
        column of the grid averages, in 1/256 pixel.
    """
    grids = np.empty((len(layout), *shape), np.uint8)
    for grid, crop, span in zip(grids, _unpack(pixels, layout), spans, strict=True):
        _resample(crop, span, grid)
    return grids


def paint(
    phi: NDArray[np.float32], margins: tuple[int, int, int], layout: NDArray[np.int64]
) -> NDArray[np.bool_]:
    """Mark the pixels of each box where its level-set function, interpolated, is negative.

    A box covers its grid but for ``margins`` cells a side. The boxes come back flattened and
    joined, as ``layout`` lists them.
    """
    masks = np.empty(layout[:, 1:].prod(axis=1).sum(), np.bool_)
    for grid, mask in zip(phi, _unpack(masks, layout), strict=True):
        _paint(grid, margins, mask)
    return masks


def _unpack(joined: Buffer, layout: NDArray[np.int64]) -> list[Buffer]:
    return [joined[at : at + d * h * w].reshape(d, h, w) for at, d, h, w in layout.tolist()]


@inlined
def _covered(span: NDArray[np.int32]) -> range:
    return range(span[0] // SUBPIXELS, (span[1] - 1) // SUBPIXELS + 1)


@inlined
def _overlap(span: NDArray[np.int32], pixel: int) -> int:
    return min(span[1], (pixel + 1) * SUBPIXELS) - max(span[0], pixel * SUBPIXELS)


@kernel
def _resample(crop: NDArray[np.uint8], spans: NDArray[np.int32], grid: NDArray[np.uint8]) -> None:
    slices, rows, cols = grid.shape
    places, weights = _taps(spans[slices + rows :])
    widths = weights.sum(axis=0)
    # float64 holds these whole numbers exactly, and unlike int64 it divides in vectors.
    line, totals = np.empty(crop.shape[2]), np.empty(cols)
    for k in range(slices):
        for j in range(rows):
            deep, tall = spans[k], spans[slices + j]
            line[:] = 0
            for z in _covered(deep):
                for y in _covered(tall):
                    _add_row(crop[z, y], _overlap(deep, z) * _overlap(tall, y), line)
            totals[:] = 0
            for tap in range(len(places)):
                _add_tap(line, places[tap], weights[tap], totals)
            _divide(totals, widths, (deep[1] - deep[0]) * (tall[1] - tall[0]), grid[k, j])


@kernel
def _taps(spans: NDArray[np.int32]) -> tuple[Buffer, Buffer]:
    """The pixels that each span covers and their weights, as (taps, spans). Spare taps weigh 0."""
    taps = max([len(_covered(span)) for span in spans])
    places, weights = np.zeros((taps, len(spans)), np.uint32), np.zeros((taps, len(spans)))
    for i in range(len(spans)):
        for tap, pixel in enumerate(_covered(spans[i])):
            places[tap, i], weights[tap, i] = pixel, _overlap(spans[i], pixel)
    return places, weights


@row_loop
def _add_row(row: Buffer, weight: int, line: Buffer) -> None:
    for x in range(len(line)):
        line[x] += np.float64(weight) * row[x]


@row_loop
def _add_tap(line: Buffer, places: Buffer, weights: Buffer, totals: Buffer) -> None:
    for i in range(len(totals)):
        totals[i] += weights[i] * line[places[i]]


@row_loop
def _divide(totals: Buffer, widths: Buffer, area: int, means: Buffer) -> None:
    for i in range(len(means)):
        volume = area * widths[i]
        means[i] = np.int32((totals[i] + np.floor(volume / 2)) / volume)


@kernel
def _locate(pixel: int, pixels: int, cells: int, margin: int) -> tuple[int, int, np.float32]:
    """The two cells on either side of a pixel's centre, and how far it lies towards the second."""
    half = SUBPIXELS // 2
    at = (2 * pixel + 1) * (cells - 2 * margin) * half // pixels + margin * SUBPIXELS - half
    before = at // SUBPIXELS
    return before, min(before + 1, cells - 1), np.float32(at % SUBPIXELS / SUBPIXELS)


@kernel
def _lerp(a: np.float32, b: np.float32, share: np.float32) -> np.float32:
    return a + (b - a) * share


@kernel
def _paint(
    phi: NDArray[np.float32], margins: tuple[int, int, int], mask: NDArray[np.bool_]
) -> None:
    slices, rows, cols = mask.shape
    left, right = np.empty(cols, np.uint32), np.empty(cols, np.uint32)
    across = np.empty(cols, np.float32)
    for x in range(cols):
        left[x], right[x], across[x] = _locate(x, cols, phi.shape[2], margins[2])
    line = np.empty(phi.shape[2], np.float32)
    for z in range(slices):
        k0, k1, deep = _locate(z, slices, phi.shape[0], margins[0])
        for y in range(rows):
            j0, j1, down = _locate(y, rows, phi.shape[1], margins[1])
            a, b, c, d = phi[k0, j0], phi[k1, j0], phi[k0, j1], phi[k1, j1]
            for i in range(len(line)):
                line[i] = _lerp(_lerp(a[i], b[i], deep), _lerp(c[i], d[i], deep), down)
            for x in range(cols):
                mask[z, y, x] = _lerp(line[left[x]], line[right[x]], across[x]) < 0
