"""What the networks make of a slice: how malignant its lesion looks, and whether it is breast."""

from collections.abc import Iterator, Sequence
from functools import partial
from math import sqrt

import numpy as np

from gpucad.arrays import Floats
from gpucad.backend import Backend
from gpucad.features.sections import Section, pack_masks, shape_sums
from gpucad.networks.runtime import pooled, run
from gpucad.segmentation.probe import middle_part, overview
from gpucad.segmentation.windows import CLOSE_UP, Window, sample

# The two close-ups, in the lesion's sizes: one stretched to its bounds, and one square.
STRETCHED, SQUARE = 1.4, 1.8
BATCH = 256


def appearance_features(sections: Sequence[Section], backend: Backend) -> Floats:
    """Return each slice's log-odds of malignancy, and of showing another organ than breast."""
    bounds = iter(shape_sums(*pack_masks(sections, backend), backend).bounds.T.tolist())
    slices = [(one, int(z), next(bounds)) for one in sections for z in one.slices]
    batches = [slices[first : first + BATCH] for first in range(0, len(slices), BATCH)]
    return np.concatenate(backend.map_batches(partial(_judge, backend), batches))


def _judge(backend: Backend, slices: list[tuple[Section, int, list[float]]]) -> Floats:
    windows = [window for each in slices for window in _close_ups(*each)]
    images = sample(windows, CLOSE_UP, backend)[:, 0]
    mirrored = backend.xp.stack([images, images[..., ::-1]], axis=1).reshape(-1, *images.shape[1:])
    # Each is a multiple of 2⁻⁹, so their sum is exact in any order.
    odds = pooled(run("lesion", mirrored, backend)["malignant"], backend).reshape(len(slices), -1)
    frames = [middle_part(one.pixels[z], one.tall, 1) for one, z, _ in slices]
    return np.column_stack([odds.mean(axis=1), overview(frames, backend)["other_organ"]])


def _close_ups(section: Section, z: int, bounds: list[float]) -> Iterator[Window]:
    top, bottom, left, right = bounds
    y, x = section.corner[1] + (top + bottom) / 2, section.corner[2] + (left + right) / 2
    rows, cols, tall = bottom - top, right - left, section.tall
    side = SQUARE * max(sqrt(rows * tall * cols), 0.7 * max(rows * tall, cols))
    for height, width in (STRETCHED * rows, STRETCHED * cols), (side / tall, side):
        box = slice(z, z + 1), _around(y, height), _around(x, width)
        yield Window(section.pixels, box, (1, 1, 1))


def _around(centre: float, length: float) -> slice:
    """A range with the given centre, which is a whole or a half pixel. It may leave the frame."""
    start = int(np.floor(centre - length / 2))
    return slice(start, round(2 * centre) - start)
