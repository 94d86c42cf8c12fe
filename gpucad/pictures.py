"""Pictures of a lesion in its surroundings, for a person to judge its outline.

They show tissue only: what lies outside the view or ``scan.tissue`` is black, since a frame's
margins can carry the patient's name. Rows are taken to run down from the probe.
"""

import base64
import io
import json
from dataclasses import dataclass, replace
from math import ceil, floor, isfinite, log10

import numpy as np
from PIL import Image

from gpucad.archive.scans import Scan, View
from gpucad.archive.views import find_views, view_of, without_surroundings
from gpucad.arrays import Floats, Mask, Pixels, span
from gpucad.lesions import Window

# By the axis that a plane cuts across.
_PLANES = ("scan plane", "parallel to the skin", "across the slices")
_LONGEST_SIDES = (384, 224, 224)
_QUALITY = 70
# A picture's coordinates run to this along its longer side, whatever its number of pixels.
_UNITS = 1000
_MOST_POINTS = 160
# Print is looked for in squares of this side, as a step of this many grey levels.
_BLOCK, _STROKE = 8, 40
# A picture with a smaller share of one grey level has no empty corners.
_LEAST_BACKGROUND = 0.04


@dataclass(frozen=True, eq=False)
class Plane:
    """A cross-section, ready to show.

    Attributes
    ----------
    steps
        A pixel's height and width: in mm if ``is_calibrated``, else in pixels' widths.
    masks
        Each lesion's part of it.
    """

    name: str
    pixels: Pixels
    masks: list[Mask]
    steps: tuple[float, float]
    is_calibrated: bool


def draw_lesion(scan: Scan, corner: tuple[int, int, int], mask: Mask) -> bytes:
    """Picture a lesion, given as a mask cropped at ``corner``. The report reads the bytes."""
    view = view_of(find_views(scan), corner[1] + mask.shape[1] / 2, corner[2] + mask.shape[2] / 2)
    return _encode(lesion_planes(_only(replace(scan, spacing=view.spacing), [view]), corner, mask))


def draw_scan(scan: Scan) -> bytes:
    """Picture a scan in which no lesion is outlined."""
    scan = without_surroundings(scan)
    return _encode(scan_planes(_only(scan, find_views(scan))))


def lesion_planes(scan: Scan, corner: tuple[int, int, int], mask: Mask) -> list[Plane]:
    """Cut a lesion at its largest cross-section: along each axis, if the scan is a volume."""
    window = view_window(scan, corner, mask.shape)
    planes = []
    for axis in _axes(scan):
        others = tuple(other for other in range(3) if other != axis)
        areas = np.count_nonzero(mask, axis=others)
        largest = np.flatnonzero(areas == areas.max())
        at = int(largest[len(largest) // 2])
        inside = np.zeros([window[other].stop - window[other].start for other in others], bool)
        top, left = (corner[other] - window[other].start for other in others)
        rows, cols = (mask.shape[other] for other in others)
        inside[top : top + rows, left : left + cols] = mask.take(at, axis)
        planes.append(_cut(scan, window, axis, corner[axis] + at, [inside]))
    return planes


def scan_planes(scan: Scan) -> list[Plane]:
    """Cut a whole scan through its middle: along each axis, if it is a volume."""
    shape = scan.pixels.shape
    whole = tuple(slice(0, size) for size in shape)
    return [_cut(scan, whole, axis, shape[axis] // 2, []) for axis in _axes(scan)]


def view_window(scan: Scan, corner: tuple[int, int, int], shape: tuple[int, ...]) -> Window:
    """Return the part of a scan that a lesion's pictures show.

    It is about square, with the lesion high in it, since the shadow behind a lesion is evidence.
    """
    steps = scan.proportions
    sizes = np.multiply(shape, steps)
    frame = min(np.multiply(scan.pixels.shape, steps)[1:])
    widest = max(sizes[2], sizes[0] if len(_axes(scan)) > 1 else 0)
    side = max(1.6 * widest, 2.2 * sizes[1], frame / 3)
    window = []
    for axis, share_before in enumerate((0.5, 0.3, 0.5)):
        spare = max(side - sizes[axis], 0) / steps[axis] if axis or not scan.is_cine else 0
        start = corner[axis] - round(share_before * spare)
        stop = corner[axis] + shape[axis] + round((1 - share_before) * spare)
        window.append(slice(max(start, 0), min(stop, scan.pixels.shape[axis])))
    return tuple(window)


def contours(mask: Mask) -> list[Floats]:
    """Return a mask's closed outlines as (row, col) points, with 0 at the frame's edge."""
    from skimage.measure import find_contours

    if not mask.any():
        return []
    rows, cols = span(mask.any(axis=1)), span(mask.any(axis=0))
    lines = find_contours(np.pad(mask[rows, cols], 1), 0.5)
    return [line + np.array([rows.start, cols.start]) - 0.5 for line in lines]


def _only(scan: Scan, views: list[View]) -> Scan:
    """Return a scan whose tissue is some of its views, less any print beside their fans."""
    shown = np.zeros(scan.pixels.shape[1:], bool)
    for view in views:
        picture = scan.pixels[len(scan.pixels) // 2, view.rows, view.cols]
        shown[view.rows, view.cols] = len(_axes(scan)) > 1 or ~_print_beside_fan(picture)
    if shown.all():
        return scan
    return replace(scan, tissue=shown if scan.tissue is None else shown & scan.tissue)


def _print_beside_fan(picture: Pixels) -> Mask:
    """Mark sharp strokes outside the convex hull of the echoes. The beam blurs tissue sideways."""
    counts = np.bincount(picture[::4, ::4].ravel())
    background, nothing = int(counts.argmax()), np.zeros(picture.shape, bool)
    if counts[background] < _LEAST_BACKGROUND * counts.sum():
        return nothing
    # Text fills no large patch, so it is no part of the hull.
    is_lit = (picture > background + 2) | (picture < background - 2)
    is_filled = _block_sums(is_lit) >= 0.85 * _BLOCK**2
    if not is_filled.any():
        return nothing
    from scipy import ndimage
    from skimage.morphology import convex_hull_image

    patches = ndimage.label(is_filled)[0]
    sizes = np.bincount(patches.ravel())[1:]
    echoes = np.isin(patches, 1 + np.flatnonzero(10 * sizes >= sizes.max()))
    outside = ~ndimage.binary_dilation(convex_hull_image(echoes))
    steps = np.diff(picture.astype(np.int16), axis=1, prepend=picture[:, :1])
    has_strokes = _block_sums(np.abs(steps) >= _STROKE) > 0
    printed = ndimage.binary_dilation(outside & has_strokes) & outside
    return printed.repeat(_BLOCK, axis=0).repeat(_BLOCK, axis=1)[: len(picture), : picture.shape[1]]


def _block_sums(marked: Mask) -> Pixels:
    rows, cols = marked.shape
    padded = np.pad(marked, ((0, -rows % _BLOCK), (0, -cols % _BLOCK)), "edge").view(np.uint8)
    bands = padded.reshape(-1, _BLOCK, padded.shape[1]).sum(axis=1, dtype=np.uint8)
    return bands.reshape(len(bands), -1, _BLOCK).sum(axis=2, dtype=np.uint8)


def _axes(scan: Scan) -> range:
    return range(1 if scan.is_cine or len(scan.pixels) == 1 else 3)


def _cut(scan: Scan, window: Window, axis: int, at: int, masks: list[Mask]) -> Plane:
    """Take one plane of a window, blank what is not tissue, and trim the blank margins."""
    index = tuple(at if each == axis else window[each] for each in range(3))
    pixels = scan.pixels[index]
    if scan.tissue is not None:
        tissue = np.broadcast_to(scan.tissue, scan.pixels.shape)[index]
        pixels = pixels * tissue
        if (shown := np.logical_or.reduce([tissue, *masks])).any():
            kept = span(shown.any(axis=1)), span(shown.any(axis=0))
            pixels, masks = pixels[kept], [mask[kept] for mask in masks]
    down, across = (each for each in range(3) if each != axis)
    if axis == 2:  # Depth runs down here too.
        pixels, masks, down, across = pixels.T, [mask.T for mask in masks], across, down
    is_calibrated = isfinite(scan.spacing[down] + scan.spacing[across])
    steps = scan.spacing if is_calibrated else np.divide(scan.proportions, scan.proportions[across])
    return Plane(_PLANES[axis], pixels, masks, (steps[down], steps[across]), is_calibrated)


def _encode(planes: list[Plane]) -> bytes:
    views = [_view(plane, side) for plane, side in zip(planes, _LONGEST_SIDES, strict=False)]
    return json.dumps(views, separators=(",", ":")).encode()


def _view(plane: Plane, longest: int) -> dict[str, object]:
    """A plane as a JPEG, with its outline and scale bar apart so that a page can hide them."""
    extent = np.multiply(plane.pixels.shape, plane.steps)
    scale = _UNITS / extent.max()
    # The page stretches the JPEG to true proportions, so no axis is enlarged here.
    rows, cols = np.minimum(np.ceil(extent / extent.max() * longest), plane.pixels.shape)
    picture = Image.fromarray(plane.pixels).resize((int(cols), int(rows)), Image.Resampling.HAMMING)
    jpeg = io.BytesIO()
    picture.save(jpeg, "JPEG", quality=_QUALITY)
    height, width = np.maximum(np.rint(extent * scale), 1).astype(int).tolist()
    bar = _round_length(extent[1] / 3)
    lines = [line * plane.steps * scale for mask in plane.masks for line in contours(mask)]
    return {
        "name": plane.name,
        "width": width,
        "height": height,
        "jpeg": base64.b64encode(jpeg.getvalue()).decode(),
        "outline": "".join(map(_svg_path, lines)),
        "bar": round(bar * scale),
        "barText": f"{bar:g} {'mm' if plane.is_calibrated else 'px'}",
    }


def _round_length(most: float) -> float:
    """The longest of 1, 2 or 5 times a power of ten that fits."""
    power = 10.0 ** floor(log10(most))
    return power * max(digit for digit in (1, 2, 5) if digit == 1 or digit * power <= most)


def _svg_path(line: Floats) -> str:
    points = np.rint(line[: -1 : ceil(len(line) / _MOST_POINTS), ::-1]).astype(int)
    moves = " ".join(map(str, np.diff(points, axis=0).ravel().tolist())).replace(" -", "-")
    return f"M{points[0, 0]} {points[0, 1]}l{moves}z"
