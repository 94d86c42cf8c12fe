"""LBP, Laws energy and autocovariance as a researcher would write them with other libraries."""

from typing import Any

import numpy as np

from gpucad.arrays import Array, Floats, Mask, Pixels

_FILTERS = np.array([[1, 2, 1], [-1, 0, 1], [-1, 2, -1]], np.float32)
_MASKS = [(vertical, horizontal) for vertical in _FILTERS for horizontal in _FILTERS]
_INNER = (..., slice(4, -4), slice(4, -4))


def ovarian_features(image: Pixels) -> Floats:
    """scikit-image's LBP and OpenCV's Laws energy, over an image less its rim."""
    return np.concatenate([lbp_features(image), laws_features(image)])


def lbp_codes(image: Pixels, radius: int) -> Floats:
    from skimage.feature import local_binary_pattern

    return local_binary_pattern(image, 8 * radius, radius, "uniform")


def lbp_features(image: Pixels) -> Floats:
    counts = [np.bincount(lbp_codes(image, r)[_INNER].astype(np.uint8).ravel()) for r in (1, 2, 3)]
    return np.concatenate([_energy_and_entropy(histogram) for histogram in counts])


def laws_maps(image: Pixels) -> list[Array]:
    import cv2

    level, *others = (cv2.sepFilter2D(image, cv2.CV_32F, h, v) for v, h in _MASKS)
    level = np.maximum(level, 1)
    return [cv2.boxFilter(np.abs(r) / level, -1, (7, 7), normalize=False) for r in others]


def laws_features(image: Pixels) -> Floats:
    import cv2

    inner = [energy[_INNER] for energy in laws_maps(image)]
    return np.array([cv2.norm(energy, cv2.NORM_L2SQR) / energy.size for energy in inner])


def autocovariance_features(image: Array, region: Mask, xp: Any = np) -> Array:
    """NumPy's, or CuPy's."""
    rows, cols = image.shape
    deviations = xp.where(region, image - image[region].mean(), 0)
    means = xp.stack(
        [
            xp.einsum("ij,ij", deviations[: rows - dy, : cols - dx], deviations[dy:, dx:])
            / xp.count_nonzero(region[: rows - dy, : cols - dx] & region[dy:, dx:])
            for dx in range(5)
            for dy in range(5)
        ]
    )
    return means[1:] / means[0]


def cupyx_features(stack: Array) -> Floats:
    """LBP and Laws energy of a whole stack on the GPU, composed from ``cupyx.scipy.ndimage``."""
    import cupy
    from cupyx.scipy import ndimage

    grey = stack.astype(cupy.float32)
    columns = []
    for radius in (1, 2, 3):
        points, bins = 8 * radius, 8 * radius + 2
        angles = 2 * np.pi * np.arange(points) / points
        offsets = radius * np.stack([-np.sin(angles), np.cos(angles)], axis=1).round(9)
        # Bilinear weights are the product of two tents.
        tents = np.maximum(1 - abs(np.arange(-radius, radius + 1) - offsets[..., None]), 0)
        taps = cupy.asarray(tents[:, 0, None, :, None] * tents[:, 1, None, None, :], cupy.float32)
        bits = [ndimage.correlate(grey, weights) >= grey - 1e-4 for weights in taps]
        ones, changes = cupy.zeros((2, *grey.shape), cupy.uint8)
        for bit, previous in zip(bits, bits[-1:] + bits[:-1], strict=True):
            ones += bit
            changes += bit != previous
        codes = cupy.where(changes <= 2, ones, cupy.uint8(points + 1))[_INNER]
        cells = codes + bins * cupy.arange(len(grey), dtype=cupy.int32)[:, None, None]
        counts = cupy.bincount(cells.ravel(), minlength=bins * len(grey)).get().reshape(-1, bins)
        columns.append(_energy_and_entropy(counts))

    masks = [cupy.asarray(np.outer(v, h)[None]) for v, h in _MASKS]
    level = cupy.maximum(ndimage.correlate(grey, masks[0]), 1)
    for mask in masks[1:]:
        ratio = abs(ndimage.correlate(grey, mask)) / level
        energy = 49 * ndimage.uniform_filter(ratio, (1, 7, 7))[_INNER]
        columns.append((energy * energy).reshape(len(grey), -1).mean(axis=1).get()[:, None])
    return np.hstack(columns)


def _energy_and_entropy(counts: Array) -> Floats:
    shares = counts / counts.sum(axis=-1, keepdims=True)
    logs = np.log2(shares, out=np.zeros_like(shares), where=shares > 0)
    return np.stack([(shares**2).sum(axis=-1), -(shares * logs).sum(axis=-1)], axis=-1)
