"""A lesion and its surroundings, cleared of calipers and resampled to square cells.

Three planes are resampled, in 15-bit fixed point: the echo, the share of it that was seen, and the
lesion's region.
"""

from math import ceil, floor

import numpy as np
from numpy.typing import NDArray

from cpu_fallback.compiler import Buffer, inlined, kernel, row_loop

# A stroke is bright, thin and flat, and rises and falls within one pixel. The beam blurs echoes.
BRIGHT, STEP, FLAT, WIDEST = 128, 56, 16, 4

ONE = 1 << 15  # a plane's value where all its pixels are set
GREY = 128  # and for each grey level
CLEARANCE = 44  # cells at each side of a patch that are never inside

# The coarse view's tent, of half-width 6 cells.
BLUR_REACH = 5
BLUR = np.diff(np.rint(np.cumsum(6 - abs(np.arange(-6, 6))) / 36 * ONE)).astype(np.uint32)

_u32, _u64 = np.uint32, np.uint64


def lesion_patches(
    pixels: NDArray[np.uint8], masks: NDArray[np.bool_], tissue: NDArray[np.bool_], windows: Buffer
) -> tuple[Buffer, Buffer, Buffer, Buffer]:
    """Return the patches, packed: fine and coarse grey levels, the lesion, and what was seen."""
    sizes = windows["down"]["cells"] * windows["across"]["cells"]
    fine, coarse = np.empty((2, sizes.sum()))
    inside, seen = np.zeros((2, sizes.sum()), np.bool_)
    masks, tissue = masks.view(np.uint8), tissue.view(np.uint8)
    for window in windows:
        rows, cols, start = window["rows"], window["cols"], window["start"]
        down, across = window["down"].item(), window["across"].item()
        shape = down[0], across[0]
        cut = np.zeros((3, rows, cols), np.uint8)
        _cut_out(pixels, masks, tissue, window, cut)

        planes = np.zeros((3, shape[0] + 2 * BLUR_REACH, shape[1] + 2 * BLUR_REACH), np.uint16)
        _resample(cut, *_tents(rows, *down), *_tents(cols, *across), planes)
        half_blurred, blurred = np.zeros((2, 2, *planes.shape[1:]), np.uint16)
        _blur(planes[:2].ravel(), planes.shape[2], half_blurred.ravel())
        _blur(half_blurred.ravel(), 1, blurred.ravel())

        own = slice(start, start + shape[0] * shape[1])
        _grey_levels(planes, fine[own].reshape(shape))
        _grey_levels(blurred, coarse[own].reshape(shape))
        _threshold(planes, inside[own].reshape(shape), seen[own].reshape(shape))
    return fine, coarse, inside, seen


@kernel
def _cut_out(pixels: Buffer, masks: Buffer, tissue: Buffer, window: Buffer, cut: Buffer) -> None:
    """Fill a window's grey levels, where they were seen, and its region."""
    rows, cols = cut.shape[1:]
    pitch, left = window["pitch"], window["left"]
    for y in range(rows):
        line, grey = pixels[window["pixels"] + y * pitch + left :], cut[0, y]
        for x in range(cols):
            grey[x] = line[x]
    for dy in range(2):
        _erase_marks(cut[0], dy, 1 - dy)

    mask_left, mask_cols = window["mask_left"], window["mask_cols"]
    for y in range(rows):
        grey, seen, region = cut[0, y], cut[1, y], cut[2, y]
        row = y - window["mask_top"]
        if 0 <= row < window["mask_rows"]:
            drawn = masks[window["mask"] + row * mask_cols :][max(-mask_left, 0) : mask_cols]
            placed = region[max(mask_left, 0) :]
            for x in range(min(len(drawn), len(placed))):
                placed[x] = drawn[x] != 0

        # Columns are not trimmed likewise, because a shadow can be black to the foot of the frame.
        line = pixels[window["pixels"] + y * pitch :]
        first, stop = 0, pitch
        while first < stop and not line[_u64(first)]:
            first += 1
        while first < stop and not line[_u64(stop - 1)]:
            stop -= 1
        scanned = seen[max(first - left, 0) : max(stop - left, 0)]
        for x in range(len(scanned)):
            scanned[x] = 1
        for x in range(cols):
            seen[x] |= region[x]
        if window["tissue"] >= 0:
            allowed = tissue[window["tissue"] + y * pitch + left :]
            for x in range(cols):
                seen[x] &= allowed[x] != 0
        for x in range(cols):
            grey[x] *= seen[x]


@row_loop
def _erase_marks(grey: Buffer, dy: int, dx: int) -> None:
    """Replace the strokes that a walk in steps of (dy, dx) crosses by the grey on either side."""
    rows, cols = grey.shape
    for y in range(dy, rows - dy):
        line, previous = grey[y, dx:], grey[y - dy]
        # Most rows have no rise, and this loop vectorises.
        rises = False
        for i in range(cols - 2 * dx):
            rises |= (line[i] >= BRIGHT) & (line[i] >= previous[i] + STEP)
        for i in range(cols - 2 * dx if rises else 0):
            if (line[i] < BRIGHT) | (line[i] < previous[i] + STEP):
                continue
            x = i + dx
            for width in range(1, min(WIDEST, rows - 1 - y if dy else cols - 1 - x) + 1):
                after = grey[y + width * dy, x + width * dx]
                fall = np.int64(line[i]) - after
                if fall >= STEP:
                    for k in range(width):
                        grey[y + k * dy, x + k * dx] = (previous[i] + after) // 2
                if abs(fall) > FLAT:
                    break


def _tents(size: int, cells: int, first: float, step: float, reach: float) -> tuple[Buffer, Buffer]:
    """Return the first pixel that each cell reads, and its weights. Outside 0 to size, none."""
    starts, weights = np.empty(cells, np.uint64), np.zeros((cells, int(2 * reach) + 1), np.uint16)
    _fill_tents(first, step, reach, size, starts, weights)
    return starts, weights


@kernel
def _fill_tents(
    first: float, step: float, reach: float, size: int, starts: Buffer, weights: Buffer
) -> None:
    for cell in range(len(starts)):
        centre = first + cell * step
        low, high = ceil(centre - reach), floor(centre + reach) + 1
        starts[cell] = start = min(max(low, 0), size)
        total = 0.0
        for pixel in range(low, high):
            total += reach - abs(pixel - centre)
        # Rounding the running total makes the weights add up to exactly ONE; sums stay under 2³¹.
        running, spent = 0.0, 0.0
        for pixel in range(low, min(high, size)):
            running += reach - abs(pixel - centre)
            due = np.rint(running / total * ONE)
            if pixel >= 0:
                weights[cell, pixel - start] = due - spent
            spent = due


@kernel
def _resample(
    cut: Buffer, tops: Buffer, down: Buffer, lefts: Buffer, across: Buffer, planes: Buffer
) -> None:
    """Filter down the columns and then along the rows, into the middle of padded planes."""
    cols, taps = cut.shape[2], across.shape[1]
    sums, line = np.empty((3, cols), np.uint32), np.zeros(cols + taps, np.uint64)
    for y in range(len(tops)):
        may_be_inside = CLEARANCE <= y < len(tops) - CLEARANCE
        for plane in range(3 if may_be_inside else 2):
            total = sums[plane]
            for x in range(cols):
                total[x] = 0
            for tap in range(down.shape[1]):
                weight = down[y, tap]
                if weight:
                    pixels = cut[plane, tops[y] + _u64(tap)]
                    for x in range(cols):
                        total[x] += _u32(weight * pixels[x])

        # The echo and its cover share a word, so that one multiplication serves both.
        for x in range(cols):
            echo = (sums[0, x] * _u64(GREY) + _u64(ONE // 2)) >> _u64(15)
            line[x] = echo | _u64(sums[1, x]) << _u64(32)
        out = planes[:, y + BLUR_REACH, BLUR_REACH:]
        for x in range(len(lefts)):
            pair = _under_tent(line, lefts, across, x)
            out[0, x], out[1, x] = pair >> _u64(15), pair >> _u64(47)
        if may_be_inside:
            for x in range(cols):
                line[x] = sums[2, x]
            for x in range(CLEARANCE, len(lefts) - CLEARANCE):
                out[2, x] = _under_tent(line, lefts, across, x) >> _u64(15)


@inlined
def _under_tent(line: Buffer, starts: Buffer, weights: Buffer, cell: int) -> np.uint64:
    """Weigh both halves of the words under a cell's tent, ready to be rounded."""
    total = _u64(ONE // 2 << 32 | ONE // 2)
    for tap in range(weights.shape[1]):
        total += weights[cell, tap] * line[starts[cell] + _u64(tap)]
    return total


@kernel
def _blur(planes: Buffer, stride: int, out: Buffer) -> None:
    """Filter flattened planes along one axis. Their padding keeps rows and planes apart."""
    middle = out[BLUR_REACH * stride : len(out) - BLUR_REACH * stride]
    for i in range(len(middle)):
        total = _u32(ONE // 2)
        for tap in range(2 * BLUR_REACH + 1):
            total = _u32(total + BLUR[tap] * planes[_u64(i + tap * stride)])
        middle[i] = total >> 15


@kernel
def _grey_levels(planes: Buffer, grey: Buffer) -> None:
    """Dividing by the share that was seen keeps the frame's edge from looking like a margin."""
    for y in range(len(grey)):
        echo, cover = planes[0, y + BLUR_REACH, BLUR_REACH:], planes[1, y + BLUR_REACH, BLUR_REACH:]
        for x in range(grey.shape[1]):
            grey[y, x] = np.float64(echo[x]) / max(np.float64(cover[x]), 1.0) * (ONE / GREY)


@kernel
def _threshold(planes: Buffer, inside: Buffer, seen: Buffer) -> None:
    """A cell is seen if its eight neighbours are too, so that a gradient can be taken."""
    rows, cols = inside.shape
    for y in range(1, rows - 1):
        around, line = planes[1, y + BLUR_REACH - 1 :], seen[y, 1:]
        for x in range(cols - 2):
            least = np.uint16(ONE)
            for dy in range(3):
                for dx in range(3):
                    least = min(least, around[dy, _u64(x + BLUR_REACH + dx)])
            line[x] = least >= ONE // 2

    region, peak = planes[2].reshape(-1), np.uint16(0)
    for i in range(len(region)):
        peak = max(peak, region[i])
    half = np.uint16(peak - peak // 2)
    for y in range(CLEARANCE, rows - CLEARANCE):
        shares, line = planes[2, y + BLUR_REACH, BLUR_REACH + CLEARANCE :], inside[y, CLEARANCE:]
        for x in range(cols - 2 * CLEARANCE):
            line[x] = shares[x] >= half
