"""The bounds and areas of many masks at once. Those on the device stay there."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from gpucad.arrays import Array, Integers, is_on_device, span
from gpucad.backend import Backend
from gpucad.batch_layout import plane_table, region_table
from gpucad.lesions import Lesion

_UP_DOWN_LEFT_RIGHT = np.array([(-1, 0), (1, 0), (0, -1), (0, 1)], np.float64)


def tightened(lesions: Sequence[Lesion], backend: Backend) -> list[Lesion]:
    """Crop lesions to what their masks mark."""
    masks: list[Array] = [lesion.mask for lesion in lesions]
    if not any(map(is_on_device, masks)):
        return [lesion.tight() for lesion in lesions]
    planes = plane_table([mask.shape for mask in masks])
    directions = np.tile(_UP_DOWN_LEFT_RIGHT, (len(planes), 1, 1))
    reaches = backend.to_host(backend.mask_reaches(backend.pack(masks), planes, directions))
    tight = []
    for lesion, own in zip(lesions, by_mask(reaches, masks), strict=True):
        is_marked = np.isfinite(own[:, 0])
        up, down, left, right = map(int, own.max(axis=0) if is_marked.any() else (0, -1, 0, -1))
        tight.append(
            lesion.cropped((span(is_marked), slice(-up, down + 1), slice(-left, right + 1)))
        )
    return tight


def slice_areas(masks: Sequence[Array], backend: Backend) -> list[Integers]:
    """Count the pixels in each slice of each mask."""
    if not any(is_on_device(mask) and mask.size for mask in masks):
        return [
            np.fromiter(map(np.count_nonzero, backend.to_host(mask)), np.int64, len(mask))
            for mask in masks
        ]
    planes = plane_table([mask.shape for mask in masks])
    sums = backend.shape_sums(backend.pack(masks), region_table(planes, np.ones(len(planes))))
    return by_mask(backend.to_host(sums[:, 0]).astype(np.int64), masks)


def fetched(lesions: Sequence[Lesion], backend: Backend) -> list[Lesion]:
    """Bring lesions' masks to the host, in one copy."""
    masks: list[Array] = [lesion.mask for lesion in lesions]
    if not any(map(is_on_device, masks)):
        return list(lesions)
    ends = np.cumsum([mask.size for mask in masks])
    parts = np.split(backend.to_host(backend.pack(masks)), ends[:-1])
    return [
        replace(lesion, mask=part.reshape(mask.shape))
        for lesion, mask, part in zip(lesions, masks, parts, strict=True)
    ]


def by_mask(rows: Array, masks: Sequence[Array]) -> list[Array]:
    """Split a table that has a row for each slice of each mask."""
    return np.split(rows, np.cumsum([len(mask) for mask in masks])[:-1])
