"""Stored values of any depth as 8-bit grey levels."""

from dataclasses import dataclass

import numpy as np

from gpucad.arrays import Array, Pixels

# Values converted at a time: the temporaries stay in the processor's cache.
_RUN = 1 << 16
_OVERSHOOT = 0.25
# A usual range is taken only if the values span this many grey levels in it, or lose nothing.
_FEWEST_LEVELS = 48
_FEWEST_FLOAT_LEVELS = 96  # more than a range of decibels has


@dataclass(frozen=True)
class GreyMapping:
    """A linear map that takes ``black`` to 0 and ``white`` to 255, and its name in outputs.

    Attributes
    ----------
    is_padded
        Whether zero means "not scanned", and so is black wherever it lies in the range.
    has_outliers
        Whether integers lie outside the range.
    """

    name: str
    black: float = 0.0
    white: float = 255.0
    is_padded: bool = False
    has_outliers: bool = False


EIGHT_BIT = GreyMapping("8-bit")


def choose_mapping(values: Array, bits: int | None = None) -> GreyMapping:
    """Pick the usual range that the values fill, else their own. ``bits`` is a header's depth."""
    if values.dtype in (np.uint8, np.bool_):
        return EIGHT_BIT
    extremes, sample = _finite_range(values), _sorted_sample(values)
    is_padded = extremes[0] < 0 and _is_padded(values, sample)
    sample = sample[sample != 0] if is_padded else sample
    low, high = _without_outliers(sample, *extremes)
    sample = sample[(low <= sample) & (sample <= high)]
    has_outliers = (low, high) != extremes

    def keeps_detail(white: float, fewest: int) -> bool:
        if (high - low) * 255 >= fewest * white or high == low:
            return True
        levels = sample * (255 / white)
        is_whole = np.allclose(levels, np.rint(levels), rtol=0, atol=0.01)
        return bool(is_whole and (high - low) * 255 >= white / 2)

    if values.dtype.kind == "f" and low >= -_OVERSHOOT * high:
        for name, white in (("0..1", 1.0), ("8-bit", 255.0)):
            if high <= (1 + _OVERSHOOT) * white and keeps_detail(white, _FEWEST_FLOAT_LEVELS):
                return GreyMapping(name, white=white)
    if low >= 0 and (values.dtype.kind != "f" or high > 255):
        for depth in (8, bits or 8, 10, 12, 16):
            if high < 2**depth and keeps_detail(2**depth - 1, _FEWEST_LEVELS):
                return GreyMapping(f"{depth}-bit", white=2.0**depth - 1, has_outliers=has_outliers)
    if sample.size:
        # Decibels of raw echoes trail off far below all that is worth showing.
        dimmest = float(sample[sample.size // 1000])
        low = max(low, dimmest - (high - dimmest) / 10) if sample.size >= 1000 else low
    high = high if high > low else low + max(abs(low), 1)
    return GreyMapping("min..max", low, high, is_padded, has_outliers=True)


def _sorted_sample(values: Array) -> Array:
    """Evenly spread finite values. The step is odd, so that it does not keep to a few columns."""
    sample = values.flat[:: values.size // _RUN | 1]
    with np.errstate(all="ignore"):
        return np.sort(sample[np.isfinite(sample)]).astype(float)


def _is_padded(values: Array, sample: Array) -> bool:
    corners = values[np.ix_(*[[0, -1]] * values.ndim)]
    return bool(np.mean(corners == 0) >= 0.5 and 20 * np.count_nonzero(sample == 0) >= sample.size)


def _without_outliers(sample: Array, low: float, high: float) -> tuple[float, float]:
    """Return the range without what a wide gap parts from the rest.

    That may be 1% of the values at either end, such as hot pixels, and any number of the very
    lowest or highest, such as a fill value or burnt-in text.
    """
    inner = sample[(low < sample) & (sample < high)]
    with np.errstate(all="ignore"):
        if np.count_nonzero(np.diff(inner)) < 16:
            return low, high
        tail = inner.size // 100
        widest = (inner[-1 - tail] - inner[tail]) / 2
        ends = []
        for outwards in (np.r_[inner[tail::-1], low], np.r_[inner[-1 - tail :], high]):
            gaps = np.flatnonzero(np.abs(np.diff(outwards)) > widest)
            ends.append(float(outwards[gaps[0] if gaps.size else -1]))
    return ends[0], ends[1]


def apply_mapping(values: Array, mapping: GreyMapping) -> Pixels:
    """Scale, round and clip. NaN and padding become 0."""
    if values.dtype == np.uint8:
        return values
    flat = values.reshape(-1)
    grey = np.empty(flat.size, np.uint8)
    is_float = values.dtype.kind == "f"
    is_rounding = (mapping.black, mapping.white) == (0, 255) and is_float
    if mapping == EIGHT_BIT and not is_float:
        return values.astype(np.uint8)
    may_overshoot = is_float or mapping.has_outliers
    # Rounding alone is exact in the values' own type. Scaling is in float64 for every type, so
    # that equal values give equal grey levels.
    work = np.empty(min(_RUN, flat.size), flat.dtype.type if is_rounding else np.float64)
    with np.errstate(all="ignore"):
        for start in range(0, flat.size, _RUN):
            run = flat[start : start + _RUN]
            level = work[: run.size]
            if is_rounding:
                np.rint(run, out=level)
            else:
                level[:] = run
                if mapping.black:
                    level -= mapping.black
                level *= 255 / (mapping.white - mapping.black)
                np.rint(level, out=level)
            if mapping.is_padded:
                level[run == 0] = 0
            if may_overshoot and not (level.min() >= 0 and level.max() <= 255):
                np.fmin(np.fmax(level, 0, out=level), 255, out=level)
            grey[start : start + _RUN] = level
    return grey.reshape(values.shape)


def luma(rgb: Array) -> Array:
    """Return BT.601 luma of the last axis. Integers are rounded, halves upwards."""
    red, green, blue = (rgb[..., channel] for channel in range(3))
    if rgb.dtype.kind == "f" or rgb.itemsize > 4:
        return green + 0.299 * (red - green.astype(float)) + 0.114 * (blue - green.astype(float))
    wide = np.int32 if rgb.itemsize <= 2 else np.int64
    total = np.multiply(red, 299, dtype=wide)
    total += np.multiply(green, 587, dtype=wide)
    total += np.multiply(blue, 114, dtype=wide)
    total += 500
    total //= 1000
    return total.astype(rgb.dtype)


def _finite_range(values: Array) -> tuple[float, float]:
    with np.errstate(invalid="ignore"):
        low, high = float(values.min()), float(values.max())
        if np.isfinite([low, high]).all():
            return low, high
        finite = np.isfinite(values)
        low = float(values.min(where=finite, initial=np.inf))
        high = float(values.max(where=finite, initial=-np.inf))
    return (low, high) if low <= high else (0.0, 0.0)


def eight_bit_palette(colours: Array) -> Pixels:
    """Narrow 16-bit entries. Writers put 8-bit colours in either half, whatever they declare."""
    return (colours >> 8 if colours.max() > 255 else colours).astype(np.uint8)
