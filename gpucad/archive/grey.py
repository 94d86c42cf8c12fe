"""Stored values of any depth as 8-bit grey levels."""

from dataclasses import dataclass

import numpy as np

from gpucad.arrays import Array, Pixels

# Values converted at a time: the temporaries stay in the processor's cache.
_RUN = 1 << 16
_OVERSHOOT = 0.25


@dataclass(frozen=True)
class GreyMapping:
    """A linear map that takes ``black`` to 0 and ``white`` to 255, and its name in outputs."""

    name: str
    black: float = 0.0
    white: float = 255.0


EIGHT_BIT = GreyMapping("8-bit")


def choose_mapping(values: Array, bits: int | None = None) -> GreyMapping:
    """Pick the mapping for the values' type and range. ``bits`` is the depth a header declares."""
    if values.dtype in (np.uint8, np.bool_):
        return EIGHT_BIT
    low, high = _finite_range(values)
    if values.dtype.kind == "f":
        for mapping in (GreyMapping("0..1", white=1.0), EIGHT_BIT):
            if low >= -_OVERSHOOT * mapping.white and high <= (1 + _OVERSHOOT) * mapping.white:
                return mapping
    if low >= 0:
        for depth in (8, bits or 8, 10, 12, 16):
            if high <= 2**depth - 1:
                return GreyMapping(f"{depth}-bit", white=2.0**depth - 1)
    return GreyMapping("min..max", low, high if high > low else low + max(abs(low), 1))


def apply_mapping(values: Array, mapping: GreyMapping) -> Pixels:
    """Scale, round and clip. NaN and zero become 0."""
    if values.dtype == np.uint8:
        return values
    flat = values.reshape(-1)
    grey = np.empty(flat.size, np.uint8)
    is_float = values.dtype.kind == "f"
    if mapping == EIGHT_BIT and not is_float:
        return values.astype(np.uint8)
    may_overshoot = is_float or mapping.black != 0
    # Rounding alone is exact in the values' own type. Scaling is in float64 for every type, so
    # that equal values give equal grey levels.
    work = np.empty(min(_RUN, flat.size), flat.dtype.type if mapping == EIGHT_BIT else np.float64)
    with np.errstate(all="ignore"):
        for start in range(0, flat.size, _RUN):
            run = flat[start : start + _RUN]
            level = work[: run.size]
            if mapping == EIGHT_BIT:
                np.rint(run, out=level)
            else:
                level[:] = run
                if mapping.black:
                    level -= mapping.black
                level *= 255 / (mapping.white - mapping.black)
                np.rint(level, out=level)
            if mapping.black < 0:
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
