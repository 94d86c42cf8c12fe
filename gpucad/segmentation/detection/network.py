"""A small U-Net that gives each working pixel its chance of lying in a lesion.

It uses only ``+ - * / sqrt`` in a fixed order and no BLAS, so every machine gives the same bits.
``scripts/fit_detector.py`` fits the weights.
"""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from math import inf, sqrt
from pathlib import Path
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from cpu_fallback.convolution import convolve
from gpucad.arrays import Array, Pixels
from gpucad.errors import InputError
from gpucad.segmentation.detection.view import SIDE

Planes: TypeAlias = NDArray[np.float32]

FORMAT = 1
SHIPPED = Path(__file__).with_name("weights.json")
LEVELS = 4

# Added to an image's spread before dividing by it, so that faint noise is not stretched.
_SPREAD_FLOOR = 8


@dataclass(frozen=True, eq=False)
class Layer:
    """A 3×3 convolution with zero padding. ``weights`` is (outputs, inputs, 3, 3)."""

    weights: Planes
    bias: Planes
    stride: int
    rectified: bool

    def __call__(self, planes: Planes) -> Planes:
        result = convolve(planes, self.weights, self.bias, 0 if self.rectified else -inf)
        return np.ascontiguousarray(result[..., :: self.stride, :: self.stride])


Network: TypeAlias = tuple[Layer, ...]


@cache
def load_network(path: Path = SHIPPED) -> Network:
    """Read weights, stored as small integers with one scale an output plane."""
    stored = json.loads(path.read_text(encoding="utf-8"))
    if stored["format"] != FORMAT:
        raise InputError(f"{path} has detector format {stored['format']}, not {FORMAT}")
    layers = []
    for layer in stored["layers"]:
        scale = np.array(layer["scale"], np.float32)[:, None, None, None]
        weights = scale * np.array(layer["weights"], np.float32).reshape(len(scale), -1, 3, 3)
        bias = np.array(layer["bias"], np.float32)
        layers.append(Layer(weights, bias, layer["stride"], layer["rectified"]))
    return tuple(layers)


def lesion_chance(image: Pixels, network: Network) -> Pixels:
    """Return each working pixel's chance of lying in a lesion, in 255ths.

    The log-odds are averaged with those of the mirror image, as left and right mean nothing.
    """
    planes = input_planes(image)
    direct, mirrored = u_net(np.stack([planes, planes[..., ::-1]]), network, _repeat)
    odds = (_interleave(direct) + _interleave(mirrored)[:, ::-1]) / 2
    return np.rint(255 * _logistic(_stretch(_stretch(odds).T).T)).astype(np.uint8)


def input_planes(image: Pixels) -> Planes:
    """Return the network's input: standardised grey, plain grey and depth."""
    mean = int(image.sum(dtype=np.int64)) / image.size
    power = int(np.square(image, dtype=np.int64).sum()) / image.size
    spread = sqrt(max(power - mean * mean, 0)) + _SPREAD_FLOOR
    planes = np.empty((3, SIDE, SIDE), np.float32)
    planes[0] = (image - mean) / spread
    planes[1] = image / 64 - 1
    planes[2] = np.arange(SIDE)[:, None] / (SIDE / 2) - 1
    return planes


def u_net(
    planes: Array, layers: Sequence[Callable[[Array], Array]], double: Callable[[Array], Array]
) -> Array:
    """Run layers in the network's order, here and in fitting.

    The result is four planes at a quarter of the input's size: the log-odds of each 2×2 block of a
    map at half its size. ``double`` repeats each pixel 2×2.
    """
    following = iter(layers)
    planes = next(following)(planes)
    skips = []
    for _ in range(LEVELS):
        planes = next(following)(planes)
        planes = planes + next(following)(planes)
        skips.append(planes)
    for skip in reversed(skips[:-1]):
        planes = skip + double(next(following)(planes))
    for layer in following:
        planes = layer(planes)
    return planes


def _repeat(planes: Planes) -> Planes:
    return planes.repeat(2, axis=-1).repeat(2, axis=-2)


def _interleave(quarters: Planes) -> Planes:
    _, rows, cols = quarters.shape
    return quarters.reshape(2, 2, rows, cols).transpose(2, 0, 3, 1).reshape(2 * rows, 2 * cols)


def _stretch(plane: Planes) -> Planes:
    """Double the rows by linear interpolation."""
    padded = np.concatenate([plane[:1], plane, plane[-1:]])
    pairs = np.stack([3 * plane + padded[:-2], 3 * plane + padded[2:]], axis=1)
    return pairs.reshape(-1, plane.shape[1]) / 4


def _logistic(odds: Planes) -> Planes:
    """Take exp(x) as (1 + x / 1024)¹⁰²⁴, as libraries round ``exp`` differently."""
    power = 1 - odds.clip(-8, 8) / 1024
    for _ in range(10):
        power *= power
    return 1 / (1 + power)
