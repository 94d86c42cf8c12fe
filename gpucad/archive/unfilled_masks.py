"""Masks that do not paint their lesion: a line around it, or the image, black outside it."""

from collections.abc import Mapping

import numpy as np

from gpucad.archive.masks import NOT_A_MASK
from gpucad.arrays import Array, Mask
from gpucad.errors import CaseError
from gpucad.lesions import Lesion

# A line holds no square of this side. Pascal VOC's border is five pixels wide.
_THICK = 8
# Half the widest gap that is bridged.
_REACH = 3
_SHORTEST_LINE = 16


def enclosed_by_lines(labelled: Mapping[int, Lesion]) -> dict[int, Lesion]:
    """Fill the labels that are closed lines, and drop those that only border another label.

    Raises
    ------
    CaseError
        If a label is a line that encloses nothing.
    """
    regions = {}
    masks = {value: np.asarray(lesion.mask) for value, lesion in labelled.items()}
    axes = {value: _axis_of_lines(mask) for value, mask in masks.items()}
    painted = [lesion for value, lesion in labelled.items() if axes[value] is None]
    for value, lesion in labelled.items():
        if (axis := axes[value]) is None:
            regions[value] = lesion
            continue
        filled = np.stack([_filled(plane) for plane in np.moveaxis(masks[value], axis, 0)], axis)
        inside = filled & ~masks[value]
        taken = sum(np.count_nonzero(inside & other.within(lesion.box.window)) for other in painted)
        if 2 * taken < np.count_nonzero(inside):
            regions[value] = Lesion(lesion.box, filled)
    if not regions and labelled:
        raise CaseError(NOT_A_MASK, "it is a line that encloses nothing")
    return regions


def has_many_levels(values: Array) -> bool:
    """Whether the middle of a mask's marked slices holds more values than labels would."""
    marked = np.flatnonzero(values.reshape(len(values), -1).any(axis=1))
    plane = values[marked[len(marked) // 2] if marked.size else 0]
    lit = plane[plane != 0]
    return bool(lit.size and lit.min() < lit.max() and len(np.unique(lit)) > 8)


def cut_out(values: Array, pixels: Array, is_lossy: bool) -> Lesion | None:
    """Return the region where ``values`` repeat the scan's texture, if they are black elsewhere."""
    from scipy import ndimage

    values = np.nan_to_num(values)
    kept = Lesion.around(values > pixels // 2 + 1 if is_lossy else values != 0)
    region, window = np.asarray(kept.mask), kept.box.window
    if is_lossy:
        region = ndimage.uniform_filter(region.astype(np.float32), (1, 5, 5), mode="constant") > 0.5
    if not _correlate(values[window][region], pixels[window][region]):
        # A JPEG keeps its ringing when it is saved again in another format.
        return None if is_lossy or values.dtype != np.uint8 else cut_out(values, pixels, True)
    # A copy of the whole image marks nothing.
    if np.count_nonzero(region) > 0.8 * np.count_nonzero(pixels):
        return None
    # A cyst is as black as what was cut away, so the region closes over the scan's black pixels.
    closed = np.stack([_shrunk(_grown(plane)) for plane in region])
    region = region | (closed & (pixels[window] <= (8 if is_lossy else 0)))
    region = np.stack([ndimage.binary_fill_holes(plane) for plane in region])
    if is_lossy:
        # Over black tissue, ringing passes for a copy.
        parts, _ = ndimage.label(region)
        sizes = np.bincount(parts[region])
        region = (10 * sizes > sizes.max())[parts]
    return Lesion(kept.box, region).tight()


def _correlate(first: Array, second: Array) -> bool:
    if not first.size:
        return False
    ours, theirs = first - first.mean(), second - second.mean()
    return bool(ours @ theirs > 0.9 * np.linalg.norm(ours) * np.linalg.norm(theirs))


def _axis_of_lines(mask: Mask) -> int | None:
    """Return the axis across whose planes a label was drawn as lines, or None if it is painted."""
    if 5 * np.count_nonzero(mask) > 2 * mask.size:
        return None
    from scipy import ndimage

    shares = {}
    for axis in np.flatnonzero([min(np.delete(mask.shape, a)) > 2 for a in range(3)]).tolist():
        planes = np.moveaxis(mask, axis, 0)
        marked = np.flatnonzero(planes.any(axis=(1, 2)))
        plane = planes[marked[len(marked) // 2]]
        if not ndimage.minimum_filter(plane, _THICK, mode="constant").any():
            shares[axis] = np.count_nonzero(_filled(plane)) / np.count_nonzero(plane)
    axis = max(shares, key=shares.__getitem__, default=0)
    if shares.get(axis, 0) > 1.5:
        return axis
    # An open line in an image: long, and nowhere three pixels wide.
    is_long = len(mask) == 1 and min(mask.shape[1:]) >= _SHORTEST_LINE
    return 0 if is_long and not ndimage.minimum_filter(mask[0], 3, mode="constant").any() else None


def _filled(line: Mask) -> Mask:
    """Return a line and what it encloses. A hand seldom ends quite where it began."""
    from scipy import ndimage

    filled = ndimage.binary_fill_holes(line)
    if np.count_nonzero(filled) > 1.5 * np.count_nonzero(line):
        return filled
    grown = _grown(line)
    around = ndimage.binary_fill_holes(grown)
    return _shrunk(around) if (around & ~grown).any() else filled


def _grown(plane: Mask) -> Mask:
    """Widen a region by `_REACH` pixels, on a plane that is padded to hold it."""
    from scipy import ndimage

    return ndimage.maximum_filter(np.pad(plane, _REACH + 1), 2 * _REACH + 1)


def _shrunk(grown: Mask) -> Mask:
    from scipy import ndimage

    inner = slice(_REACH + 1, -_REACH - 1)
    return ndimage.minimum_filter(grown, 2 * _REACH + 1)[inner, inner]
