"""Synthetic 3D ultrasound: lesions in fully developed speckle."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from gpucad.archive.scans import Spacing
from gpucad.arrays import Floats, Mask, Pixels
from gpucad.choices import Label


@dataclass(frozen=True, eq=False)
class Phantom:
    """A volume and its lesions' true extent."""

    pixels: Pixels
    mask: Mask
    spacing: Spacing


def phantom(
    label: Label,
    seed: int,
    shape: tuple[int, int, int] = (24, 96, 96),
    spacing: Spacing = (0.8, 0.25, 0.2),
    size: tuple[float, float, float] = (0.5, 0.5, 0.5),
) -> Phantom:
    """Make a volume with a dark lesion.

    A benign lesion is gently lobulated with an even interior. A malignant one is spiculated, with
    a coarser, patchy interior. ``size`` is the lesion's diameter as a share of each axis.
    """
    rng = np.random.default_rng(seed)
    malignant = label == "malignant"
    mask = _lesion(rng, shape, size, spiculated=malignant)
    interior = rng.uniform(0.25, 0.35) * _speckle(rng, shape, grain=1.3 if malignant else 0.9)
    if malignant:
        patches = ndimage.gaussian_filter(rng.standard_normal(shape), (1, 3, 3))
        interior *= np.exp(0.25 * patches / patches.std())
    echo = np.where(mask, interior, _speckle(rng, shape, grain=0.9))
    grey = rng.uniform(60, 75) * np.log1p(6 * echo)
    return Phantom(np.rint(grey).clip(1, 255).astype(np.uint8), mask, spacing)


def wide_phantom(
    seed: int = 0,
    shape: tuple[int, int, int] = (72, 256, 480),
    spacing: Spacing = (0.5, 0.15, 0.2),
    diameters: tuple[float, ...] = (9, 16, 12),
) -> Phantom:
    """Make a swept volume of layered tissue under bright skin, with a row of dark lesions.

    ``diameters`` are in mm. Lesions are lobulated and spiculated in turn. Slices are cut from one
    sheet of speckle, so that even a whole breast takes only seconds.
    """
    rng = np.random.default_rng(seed)
    slices, rows, cols = shape
    sheet = _speckle(rng, (1, 2 * rows, 2 * cols), grain=0.9)[0]
    blur = 0.5 / spacing[1], 6 / spacing[2]
    layers = ndimage.gaussian_filter(rng.standard_normal((rows, cols + slices), np.float32), blur)
    depth = np.arange(rows, dtype=np.float32)[:, None] * spacing[1]
    tissue = np.exp(0.3 * layers / layers.std() - depth / 35) * np.where(depth < 1.5, 2.5, 1)

    mask, extent = np.zeros(shape, bool), np.multiply(shape, spacing)
    for number, diameter in enumerate(diameters):
        place = rng.uniform(0.4, 0.6), rng.uniform(0.35, 0.45), (number + 0.5) / len(diameters)
        reach = np.minimum(0.8 * diameter, extent * np.minimum(place, np.subtract(1, place)))
        start, stop = (np.rint((extent * place + way * reach) / spacing) for way in (-1, 1))
        part = mask[tuple(map(slice, start.astype(int), stop.astype(int)))]
        size = diameter / 2 / reach * (1, 0.8, 1)
        part |= _lesion(rng, part.shape, tuple(size), spiculated=number % 2 == 1)

    pixels = np.empty(shape, np.uint8)
    for z, (y, x) in enumerate(rng.integers((rows, cols), size=(slices, 2))):
        echo = sheet[y : y + rows, x : x + cols] * tissue[:, z : z + cols].astype(np.float32)
        echo[mask[z]] *= 0.15
        pixels[z] = np.rint(62 * np.log1p(6 * echo)).clip(1, 255)
    return Phantom(pixels, mask, spacing)


def speckle(shape: tuple[int, int, int], seed: int = 0) -> Pixels:
    """Make log-compressed speckle with no lesion and no zero pixel."""
    echo = _speckle(np.random.default_rng(seed), shape, grain=0.9)
    return np.rint(68 * np.log1p(6 * echo)).clip(1, 255).astype(np.uint8)


def _speckle(rng: np.random.Generator, shape: tuple[int, int, int], grain: float) -> Floats:
    """The envelope of complex scatterers under a beam wider than it is long, with mean 1."""
    scatterers = rng.standard_normal((2, *shape), dtype=np.float32)
    envelope = np.hypot(*ndimage.gaussian_filter(scatterers, (0, 0, grain, 1.4 * grain)))
    return envelope / envelope.mean()


def _lesion(
    rng: np.random.Generator,
    shape: tuple[int, int, int],
    size: tuple[float, float, float],
    spiculated: bool,
) -> Mask:
    """An ellipsoid whose radius swells around random directions: broad lobes or narrow spikes."""
    radii = np.multiply(shape, size) / 2 * rng.uniform(0.85, 1.05, 3)
    centre = (np.array(shape) - 1) / 2 + rng.uniform(-0.06, 0.06, 3) * shape
    offsets = (np.moveaxis(np.indices(shape), 0, -1) - centre) / radii
    distance = np.linalg.norm(offsets, axis=-1)
    near = distance < 1.6
    heading = offsets[near] / np.maximum(distance[near], 1e-9)[:, None]

    count, sharpness, height = (24, 60.0, 0.5) if spiculated else (6, 8.0, 0.25)
    directions = rng.standard_normal((count, 3))
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    swell = np.exp(sharpness * ((heading @ directions.T).max(axis=1) - 1))
    mask = np.zeros(shape, bool)
    mask[near] = distance[near] < 0.9 + height * swell
    return mask
