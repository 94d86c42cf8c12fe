"""A small fitted U-Net that judges each cell of an image's working grid.

It works at half the grid's resolution and gives two maps: the log-odds of lesion, and how far to
trust the blend there. The blend is at full resolution, so a sharp edge keeps its detail while a
shadow, which is as dark as a lesion, is ignored. ``scripts/fit_outline_network.py`` fits it.
"""

from __future__ import annotations

import json
from functools import cache
from math import inf
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from gpucad.arrays import Array
from gpucad.errors import InputError
from gpucad.segmentation.steps import MIDDLE, Views
from gpucad.segmentation.windows import Grid

if TYPE_CHECKING:
    from gpucad.backend import Backend

FORMAT = 1
# Weights are stored as whole multiples of 1 / WEIGHT_UNITS.
WEIGHT_UNITS = 512


def log_odds(views: Views, grid: Grid, network: Path, backend: Backend) -> Array:
    """Return the log-odds that each cell is lesion, shaped like the views."""
    xp = backend.xp
    layers = _load(network, backend)

    def run(stage: str, planes: Array, floor: float = 0) -> Array:
        for weights, bias in layers[stage]:
            planes = backend.convolve(planes, weights, bias, floor)
        return planes

    planes, skips = inputs(views, grid, backend), []
    for level in range(3):
        skips.append(run(f"down{level}", planes))
        tall = xp.maximum(skips[-1][..., ::2, :], skips[-1][..., 1::2, :])
        planes = xp.maximum(tall[..., ::2], tall[..., 1::2])
    planes = run("bottom", planes)
    for level in reversed(range(3)):
        planes = run(f"up{level}", _add_doubled(skips[level], planes))
    maps = _interpolate(_interpolate(run("head", planes, -inf), 3, backend), 2, backend)
    return maps[:, :1] + maps[:, 1:] * views.blend


def inputs(views: Views, grid: Grid, backend: Backend) -> Array:
    """Return what the network sees: (images, 6, rows / 2, cols / 2), each within about ±2."""
    xp = backend.xp
    grey, sticks = (
        (view.astype(np.float32) - MIDDLE) / np.float32(64) for view in (views.grey, views.sticks)
    )
    speckle = xp.abs(grey - sticks) * np.float32(4)
    _, y, x = grid.offsets()
    places = np.stack(np.broadcast_arrays(1 - np.sqrt(y * y + x * x), y), axis=1, dtype=np.float32)
    seen = xp.concatenate([_halve(view) for view in (grey, sticks, speckle, views.blend)], axis=1)
    place = backend.to_device(_halve(places))
    return xp.concatenate([seen, xp.broadcast_to(place, (len(seen), *place.shape[1:]))], axis=1)


def _halve(planes: Array) -> Array:
    tall = planes[..., ::2, :] + planes[..., 1::2, :]
    return (tall[..., ::2] + tall[..., 1::2]) * np.float32(0.25)


def _add_doubled(fine: Array, coarse: Array) -> Array:
    """Add each coarse cell to the four fine cells under it, in place."""
    for row in (0, 1):
        for col in (0, 1):
            fine[..., row::2, col::2] += coarse
    return fine


def _interpolate(planes: Array, axis: int, backend: Backend) -> Array:
    """Double the resolution along one axis, linearly."""
    cells = planes.shape[axis]
    fine = np.arange(2 * cells)
    near = fine // 2
    far = (near + 2 * (fine % 2) - 1).clip(0, cells - 1)
    nearer, farther = (planes.take(backend.to_device(index), axis) for index in (near, far))
    return np.float32(0.75) * nearer + np.float32(0.25) * farther


@cache
def _load(network: Path, backend: Backend) -> dict[str, list[tuple[Array, Array]]]:
    stored = json.loads(network.read_bytes())
    if stored["format"] != FORMAT:
        raise InputError(
            f"{network} has format {stored['format']}, and this release reads {FORMAT}"
        )

    def on_device(units: list[int], *shape: int) -> Array:
        return backend.to_device(np.array(units, np.float32).reshape(shape) / WEIGHT_UNITS)

    return {
        stage: [
            (
                on_device(layer["weights"], len(layer["bias"]), -1, 3, 3),
                on_device(layer["bias"], -1),
            )
            for layer in layers
        ]
        for stage, layers in stored["stages"].items()
    }
