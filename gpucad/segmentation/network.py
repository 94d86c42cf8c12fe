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
    layers = _load(network)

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
    seen = _halve(xp.concatenate([grey, sticks, speckle, views.blend], axis=1))
    places = backend.to_device(_places(grid)).repeat(len(seen), axis=0)
    return xp.concatenate([seen, places], axis=1)


@cache
def _places(grid: Grid) -> Array:
    """How central and how deep each cell lies."""
    _, y, x = grid.offsets()
    planes = np.broadcast_arrays(1 - np.sqrt(y * y + x * x), y)
    return _halve(np.stack(planes, axis=1, dtype=np.float32))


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
    near, far = (planes.take(backend.to_device(i), axis) for i in _neighbours(planes.shape[axis]))
    return np.float32(0.75) * near + np.float32(0.25) * far


@cache
def _neighbours(cells: int) -> tuple[Array, Array]:
    """The nearer and the farther coarse cell of each fine one."""
    near, half = np.divmod(np.arange(2 * cells), 2)
    return near, (near + 2 * half - 1).clip(0, cells - 1)


@cache
def _load(network: Path) -> dict[str, list[tuple[Array, Array]]]:
    stored = json.loads(network.read_bytes())
    if stored["format"] != FORMAT:
        raise InputError(
            f"{network} has format {stored['format']}, and this release reads {FORMAT}"
        )

    def real(units: list[int], *shape: int) -> Array:
        return np.array(units, np.float32).reshape(shape) / WEIGHT_UNITS

    return {
        stage: [
            (
                real(layer["weights"], len(layer["bias"]), -1, 3, 3),
                real(layer["bias"], -1),
            )
            for layer in layers
        ]
        for stage, layers in stored["stages"].items()
    }
