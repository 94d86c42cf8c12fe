"""The main job as it would be built from nibabel, OpenCV, SimpleITK and scikit-image.

It shows the same networks the same number of images. It is spared the rest: it is told where the
probe is, and has no despeckling, no radiologists' features and no SVM.
"""

from collections.abc import Callable, Iterator
from math import ceil
from pathlib import Path
from typing import Any

import cv2
import nibabel
import numpy as np
from scipy import ndimage
from scipy.special import expit
from skimage import measure

from gpucad.arrays import Array, Mask, Pixels
from gpucad.bench.peers.networks import FloatNetwork
from gpucad.bench.peers.segmentation import simpleitk_level_set
from gpucad.features.appearance import SQUARE, STRETCHED
from gpucad.features.slices import substantial
from gpucad.lesions import Box, Lesion, Window
from gpucad.networks.runtime import Network, standardise
from gpucad.segmentation import search
from gpucad.segmentation.probe import OVERVIEW
from gpucad.segmentation.steps import VOLUME
from gpucad.segmentation.windows import CLOSE_UP

_BATCH = 8
_PROPERTIES = "solidity", "extent", "orientation", "perimeter_crofton", "intensity_mean"

Judge = Callable[[Network, list[Pixels]], dict[str, Array]]


def measured_lesions(
    path: Path, load: Callable[[Network], FloatNetwork]
) -> list[tuple[Lesion, list[dict[str, Any]]]]:
    """Find a NIfTI volume's lesions, and measure their substantial slices."""

    def judge(network: Network, images: list[Pixels]) -> dict[str, Array]:
        grey, run = standardise(np.stack(images)), load(network)
        parts = [run(grey[first : first + _BATCH]) for first in range(0, len(grey), _BATCH)]
        return {name: np.concatenate([np.asarray(p[name]) for p in parts]) for name in parts[0]}

    image = nibabel.Nifti1Image.from_filename(path)
    volume, spacing = np.asarray(image.dataobj).T, image.header["pixdim"][3:0:-1]
    lesions = [_outline(volume, box, judge) for box in _search(volume, spacing, judge)]
    return [(one, list(_measure(volume, one, judge))) for one in lesions if not one.is_empty]


def _search(volume: Pixels, spacing: Array, judge: Judge) -> Iterator[Window]:
    step = ceil(search.SLICE_MM / spacing[0])
    rows, cols = 16 * np.rint(volume.shape[1:] * spacing[1:] / search.CELL_MM / 16).astype(int)
    odds = judge("search", [_resized(image, rows, cols) for image in volume[::step]])["lesion"]
    odds = ndimage.convolve1d(odds[:, 0], [0.25, 0.5, 0.25], axis=0)
    cell = np.array([step, *np.divide(volume.shape[1:], odds.shape[1:])])
    for piece in measure.regionprops(measure.label(odds > search.LINKED, connectivity=1), odds):
        if expit(peak := piece.intensity_max) < search.CONFIDENCE:
            continue
        body = piece.coords[odds[tuple(piece.coords.T)] >= min(0, peak - 2)]
        start, stop = body.min(axis=0) * cell, (body.max(axis=0) + 1) * cell
        box = _scaled(tuple(map(slice, start, stop)), 1 + 2 * search.LOOSENESS, volume.shape)
        peaks = np.where(piece.image, piece.image_intensity, -np.inf).max(axis=(1, 2))
        best = step * (piece.bbox[0] + np.argsort(-peaks)[: search.CLOSER_SLICES])
        present = judge("lesion", [_close_up(volume[z], box[1:]) for z in best])["present"]
        if expit(present.mean()) >= search.CONFIDENCE:
            yield box


def _outline(volume: Pixels, box: Window, judge: Judge) -> Lesion:
    depth, rows, cols = (side.stop - side.start for side in box)
    count, margin = VOLUME.grid.box[1].stop - VOLUME.grid.box[1].start, VOLUME.grid.margins[1]
    slices = box[0].start + (2 * np.arange(count) + 1) * depth // (2 * count)
    maps = judge("lesion", [_close_up(volume[z], box[1:]) for z in slices])["unboxed"]
    side = maps.shape[2]
    odds = maps.reshape(count, 2, 2, side, side).transpose(0, 3, 1, 4, 2)
    speed = odds.reshape(count, 2 * side, -1)[:, margin:-margin, margin:-margin].clip(-4, 4) / 4
    inside = simpleitk_level_set(-speed, speed, VOLUME.level_set_steps, VOLUME.curvature)
    labels = measure.label(inside, connectivity=1)
    largest = labels == 1 + np.bincount(labels.ravel(), minlength=2)[1:].argmax()
    solid = ndimage.binary_fill_holes(largest).astype(np.float32)
    mask: Mask = np.stack(
        [cv2.resize(solid[z * count // depth], (cols, rows)) > 0.5 for z in range(depth)]
    )
    return Lesion(Box.of(box), mask)


def _measure(volume: Pixels, lesion: Lesion, judge: Judge) -> Iterator[dict[str, Any]]:
    assert lesion.mask is not None
    (z, y, x), boxed = lesion.corner, volume[lesion.box.window]
    for k in substantial(np.count_nonzero(lesion.mask, axis=(1, 2))):
        (region,) = measure.regionprops(lesion.mask[k].view(np.uint8), boxed[k])
        top, left, bottom, right = region.bbox
        bounds, image = (slice(y + top, y + bottom), slice(x + left, x + right)), volume[z + k]
        close_ups = [_close_up(image, _scaled(bounds, f, image.shape)) for f in (STRETCHED, SQUARE)]
        maps = judge("lesion", [*close_ups, *(each[:, ::-1] for each in close_ups)])
        maps |= judge("overview", [_resized(image, *OVERVIEW.shape[1:])])
        odds = {name: maps[name].mean() for name in ("malignant", "other_organ")}
        yield odds | {name: region[name] for name in _PROPERTIES}


def _close_up(image: Pixels, box: Window) -> Pixels:
    side, margin = CLOSE_UP.shape[1], CLOSE_UP.margins[1]
    rows, cols = (round((each.stop - each.start) * side / (side - 2 * margin)) for each in box)
    y, x = ((each.start + each.stop - 1) / 2 for each in box)
    return _resized(cv2.getRectSubPix(image, (cols, rows), (x, y)), side, side)


def _resized(image: Array, rows: int, cols: int) -> Array:
    return cv2.resize(image, (cols, rows), interpolation=cv2.INTER_AREA)


def _scaled(box: Window, factor: float, shape: tuple[int, ...]) -> Window:
    slacks = ((factor - 1) / 2 * (side.stop - side.start) for side in box)
    return tuple(
        slice(max(round(side.start - slack), 0), min(round(side.stop + slack), size))
        for side, slack, size in zip(box, slacks, shape, strict=True)
    )
