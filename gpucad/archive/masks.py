"""Which pixels a mask file marks, and as how many lesions.

A crisp mask holds a few values, each a label. A soft one was blurred by JPEG, resizing or
anti-aliasing: its many values are no labels, and it is cut at half height.
"""

from typing import NamedTuple

import numpy as np

from gpucad.archive.scan_file import ScanFile
from gpucad.arrays import Array, Mask
from gpucad.errors import CaseError

MAX_LABELS = 255
NOT_A_MASK = "not a mask"

# Values below this are always labels, since a blurred edge has more grey levels.
_SOFT_FROM = 32
# Soft regions whose colours differ by this share of the brightest are different labels.
_DISTINCT = 0.25


class Drawing(NamedTuple):
    """Integer labels, 0 for the background, and the name of each label that occurs."""

    labels: Array
    names: dict[int, str]


def mask_values(stored: ScanFile) -> Array:
    """Decode a mask file to what it shows: a value a pixel, or RGB."""
    values = stored.values()
    if stored.palette is not None:
        values = _through_palette(values, stored.palette)
    elif stored.is_ycbcr and values.ndim == 4:
        values = values[..., 0]
    return _visible(values) if values.ndim == 4 else values


def drawing_of(values: Array, is_lossy: bool) -> Drawing:
    """Find a mask's labels. One is named by its number, or by its colour as ``rrggbb``."""
    if values.dtype.kind == "f":
        values = _from_floats(values)

    codes = values if values.ndim == 3 else _colour_codes(values)
    drawn = codes > 0
    used = codes[drawn]
    if used.size == 0:
        return Drawing(drawn, {})
    levels = used[:1] if used.min() == used.max() else np.unique(used)
    if len(levels) > 1 and (is_lossy or _is_soft(codes, levels)):
        drawing = _cut_at_half_height(values)
    elif len(levels) > MAX_LABELS:
        raise CaseError(NOT_A_MASK, f"it holds {len(levels):,} different values")
    else:
        style = "d" if values.ndim == 3 else "06x"
        labels = codes if codes.dtype.kind == "u" else codes * drawn
        drawing = Drawing(labels, {level: f"{level:{style}}" for level in levels.tolist()})
    if _lacks_background(drawing):
        raise CaseError(NOT_A_MASK, "it has no black or zero background; is it inverted?")
    return drawing


def _lacks_background(drawing: Drawing) -> bool:
    """Whether all four edges are marked, around something else. One value may fill the frame."""
    labels = drawing.labels
    is_framed = labels[:, [0, -1]].all() and labels[:, :, [0, -1]].all()
    return bool(is_framed and labels.min() < labels.max())


def _through_palette(indices: Array, palette: Array) -> Array:
    """Indices are labels, unless they only number the colours of a picture."""
    used = np.unique(indices)
    # Fiji shows its object, index 255, as black on white through a table that runs backwards.
    if np.array_equal(palette[:, 0], np.arange(255, -1, -1)) and indices[:, [0, -1]].mean() < 128:
        return indices
    brightness = _visible(palette.take(used, axis=0, mode="clip")).reshape(len(used), -1).sum(1)
    is_labelled = used[0] == 0 and brightness[0] == brightness.min()
    if is_labelled and not (len(used) > 4 and _mostly_thin(indices, used[1:])):
        return indices
    return palette.take(indices, axis=0, mode="clip")


def _visible(values: Array) -> Array:
    """Flatten the last axis onto black: RGB, or one channel if it is grey."""
    has_alpha = values.shape[-1] in (2, 4)
    colour = np.moveaxis(values[..., :-1] if has_alpha else values, -1, 0)
    if has_alpha and (alpha := values[..., -1]).min() < alpha.max():
        colour = (colour * (alpha / np.float32(alpha.max()))).astype(values.dtype)
        if not colour.any():
            return alpha
    if all(np.array_equal(colour[0], channel) for channel in colour[1:]):
        return np.ascontiguousarray(colour[0])
    if colour.itemsize > 1:
        colour = np.nan_to_num(colour * (255 / np.nanmax(colour))).clip(0).astype(np.uint8)
    return np.moveaxis(colour, 0, -1)


def _from_floats(values: Array) -> Array:
    """Labels saved as floats become integers again; probabilities are cut at one half."""
    values = np.where(np.isfinite(values), values, 0).clip(0, 2**31 - 128)
    top = values.max()
    # Small labels that went through a loader for pictures come back divided by 255.
    scaled = values * 255 if top < _SOFT_FROM / 255 else values
    whole = np.rint(scaled)
    if np.abs(scaled - whole).max() < 0.01 and (whole.any() or not top):
        return whole.astype(np.min_scalar_type(int(whole.max())))
    is_two_valued = not ((values > 0) & (values < top)).any()
    return (values >= (top / 2 if top > 1.25 or is_two_valued else 0.5)).view(np.uint8)


def _colour_codes(rgb: Array) -> Array:
    red, green, blue = (rgb[..., channel].astype(np.uint32) for channel in range(3))
    return red << 16 | green << 8 | blue


def _is_soft(codes: Array, levels: Array) -> bool:
    if levels[-1] < _SOFT_FROM:
        return False
    # A thin brightest level among few is an outline that was drawn, not the top of a blur.
    return _mostly_thin(codes, levels) and (len(levels) > 4 or not _mostly_thin(codes, levels[-1:]))


def _mostly_thin(codes: Array, levels: Array) -> bool:
    """Whether at least half the levels form rims or specks, and not regions with an inside."""
    core = codes[:, 1:-1, 1:-1]
    inner = core == levels[0] if len(levels) == 1 else core > 0
    for rows, cols in ((0, 1), (2, 1), (1, 0), (1, 2)):
        inner &= core == codes[:, rows : rows + core.shape[1], cols : cols + core.shape[2]]
    marked = codes[codes == levels[0] if len(levels) == 1 else codes > 0]
    inside, area = (
        np.bincount(np.searchsorted(levels, found), minlength=len(levels))
        for found in (core[inner], marked)
    )
    return 2 * int(np.count_nonzero(4 * inside < area)) >= len(levels)


def _cut_at_half_height(values: Array) -> Drawing:
    """Cut each blurred region at half its own plateau, and join regions of one colour."""
    from scipy import ndimage

    colours = values[..., None] if values.ndim == 3 else values
    height = colours[..., 0] if values.ndim == 3 else np.maximum.reduce(np.moveaxis(values, -1, 0))
    top = float(height.max())
    if _is_picture(height, top):
        raise CaseError(NOT_A_MASK, "it holds grey levels, like an image")

    regions, _ = ndimage.label(height > top / 4)
    labels, plateaus = np.zeros(height.shape, np.uint8), list[Array]()
    for number, window in enumerate(ndimage.find_objects(regions), 1):
        region: Mask = regions[window] == number
        has_inside = ndimage.binary_erosion(region, np.ones((1, 5, 5))).any()
        # What is too small to reach a plateau is ringing, or a speck of the main label.
        level = np.percentile(height[window][region], 75) if has_inside else top
        region &= height[window] >= level / 2
        label = 0
        if has_inside:
            colour = np.median(colours[window][region], axis=0)
            near = [np.abs(colour - known).max() < _DISTINCT * top for known in plateaus]
            label = near.index(True) if any(near) else len(plateaus)
            if label == len(plateaus):
                plateaus.append(colour)
        labels[window][region] = label + 1
    if len(plateaus) < 2:
        return Drawing(labels, {1: "1"})
    # Blur leaves no exact colour to name a label by, so they are numbered from the top left.
    return Drawing(labels, {label: str(label) for label in range(1, len(plateaus) + 1)})


def _is_picture(height: Array, top: float) -> bool:
    """A blurred mask is black or on a few plateaus, but for its edges. An image is in between."""
    counts = np.histogram(height, 32, (0, top))[0] / height.size
    dim, lit = counts[2:8], np.sort(counts[4:])
    is_spread = lit.sum() > 0.2 and 2 * lit[-4:].sum() < lit.sum()
    return bool(top >= _SOFT_FROM and (dim.sum() > 0.15 or is_spread))
