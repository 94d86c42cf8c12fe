"""Stand-ins for whole-breast volumes: real lesions swept through real normal tissue.

No labelled 3D ultrasound is public enough to use, so these show whether the 3D machinery works.
They do not show clinical accuracy: every cross-section of a lesion is one picture, shrunk.
"""

from dataclasses import dataclass

import cv2
import numpy as np
import pandas as pd

SHAPE, SPACING = (330, 680, 865), (0.475, 0.073, 0.2)
# One normal image covers this much of the width and of the sweep, and fades into the next.
TILE_MM, KEY_MM = 42, 14


@dataclass(frozen=True)
class StandIn:
    """A volume, its lesions numbered from 1 in ``labels``, and the rows that they came from."""

    pixels: np.ndarray
    labels: np.ndarray
    sources: pd.DataFrame


def stand_in(images, seed, lesions=None, shape=SHAPE, spacing=SPACING):
    """Make a volume from rows of ``fitting.images.list_images``, by default with 0 to 3 lesions."""
    rng = np.random.default_rng(seed)
    normal = images[images["label"] == "normal"]
    pixels = _normal_tissue(normal["image"].tolist(), shape, spacing, rng)
    labels = np.zeros(shape, np.uint8)
    count = rng.integers(4) if lesions is None else lesions
    drawn = images[images["label"].isin(["benign", "malignant"]) & (images["mask"] != "")]
    sources = drawn.sample(count, random_state=rng).assign(mm=rng.uniform(6, 25, count))
    # Two lesions at most share a stretch of the width. Normal tissue is blended in likewise
    # elsewhere, so that a blend is no sign of a lesion.
    places = [(z, x) for z in (0.25, 0.75) for x in (0.125, 0.375, 0.625, 0.875)]
    extent = np.multiply(shape, spacing)
    for number, (z, x) in enumerate(rng.permutation(places)[: count + 2], 1):
        is_lesion = number <= count
        row = sources.iloc[number - 1] if is_lesion else drawn.sample(random_state=rng).iloc[0]
        mask = (_grey(row["mask"]) > 0).astype(np.float32)
        grey = _grey(row["image"] if is_lesion else rng.choice(normal["image"]))
        grey = cv2.resize(grey, mask.shape[::-1])
        across = row["mm"] if is_lesion else rng.uniform(6, 25)
        depth = rng.uniform(across / 2 + 4, max(0.55 * extent[1], across / 2 + 5))
        centre = np.array([z * extent[0], depth, x * extent[2]]) + rng.uniform(-4, 4, 3) * (1, 0, 1)
        _sweep(pixels, labels, number * is_lesion, grey, mask, across, centre, spacing, rng)
    return StandIn(pixels, labels, sources)


def _grey(path):
    return cv2.imread(path, cv2.IMREAD_GRAYSCALE).astype(np.float32)


def _normal_tissue(paths, shape, spacing, rng):
    """Fade between mosaics of normal images that drift sideways, with new speckle on each slice."""
    slices, rows, cols = shape
    per_key = round(KEY_MM / spacing[0])
    keys = [
        _mosaic(paths, rows, cols + per_key * 2, spacing, rng) for _ in range(slices // per_key + 2)
    ]
    grains = [
        cv2.resize(g, (cols + 64, rows + 64)) for g in rng.normal(1, 0.07, (8, rows // 3, cols))
    ]
    pixels = np.empty(shape, np.uint8)
    for z in range(slices):
        key, step = divmod(z, per_key)
        before, after = keys[key][:, per_key + step :], keys[key + 1][:, step:]
        tissue = _faded(before[:, :cols], after[:, :cols], np.float32(step / per_key))
        y, x = rng.integers(64, size=2)
        pixels[z] = (tissue * grains[z % 8][y : y + rows, x : x + cols]).clip(1, 255)
    return pixels


def _mosaic(paths, rows, cols, spacing, rng):
    width, overlap = round(TILE_MM / spacing[2] * 1.25), round(TILE_MM / spacing[2] / 4)
    mosaic = np.zeros((rows, 0), np.float32)
    while mosaic.shape[1] < cols:
        grey = _grey(rng.choice(paths))
        # The edges hold the scanners' marks.
        grey = grey[:, grey.shape[1] // 20 : -grey.shape[1] // 8][:, :: rng.choice([-1, 1])]
        tile = cv2.resize(grey, (width, rows), interpolation=cv2.INTER_AREA)
        tile *= 75 / tile.mean()
        if mosaic.size:
            share = np.linspace(0, 1, overlap, dtype=np.float32)
            tile[:, :overlap] = _faded(mosaic[:, -overlap:], tile[:, :overlap], share)
        mosaic = np.hstack([mosaic[:, :-overlap], tile])
    return mosaic[:, :cols]


def _faded(one, other, share):
    """Mix two pictures without the loss of contrast that a mean would show."""
    mixed = one + share * (other - one)
    level = mixed.mean(axis=1, keepdims=True)
    return level + (mixed - level) / (share**2 + (1 - share) ** 2) ** 0.35


def _sweep(pixels, labels, number, grey, mask, across, centre, spacing, rng):
    """Blend a picture into each slice, shrinking it towards the tips as in an ellipsoid."""
    x, y, width, height = cv2.boundingRect(mask.astype(np.uint8))
    mm, reach = across / max(width, height), across / 2 * rng.uniform(0.7, 1)
    middle = np.array([x + width / 2, y + height / 2])
    near = cv2.GaussianBlur(mask, None, (width + height) / 20)
    weight, ring = np.maximum((3 * near).clip(0, 1), mask), (near > 0.02) & (mask == 0)
    planes = [
        cv2.GaussianBlur(grey, None, 0.4 * spacing[2] / mm, sigmaY=0.3),
        weight,
        mask,
        1.0 * ring,
    ]
    size, gain = pixels.shape[:0:-1], None
    offsets = (np.arange(len(pixels)) * spacing[0] - centre[0]) / reach
    for z in sorted(np.flatnonzero(np.abs(offsets) < 1), key=lambda z: abs(offsets[z])):
        zoom = mm * np.sqrt(1 - offsets[z] ** 2) / np.array(spacing[:0:-1])
        warp = np.column_stack([np.diag(zoom), centre[:0:-1] / spacing[:0:-1] - zoom * middle])
        patch, share, inside, around = (cv2.warpAffine(plane, warp, size) for plane in planes)
        gain = gain or pixels[z][around > 0.5].mean() / grey[ring].mean()
        pixels[z] = (pixels[z] + share * (gain * patch - pixels[z])).clip(1, 255)
        labels[z][inside > 0.5] = number
