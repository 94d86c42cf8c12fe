"""Synthetic screenshots of a scanner, and ways to copy them."""

import io

import numpy as np
from PIL import Image
from scipy.ndimage import gaussian_filter


def screen(seed, grain=(2, 2), gain=1.0):
    """Speckle round a dark disc, in an interface. Only the speckle depends on the seed."""
    rng = np.random.default_rng(seed)
    rows, cols = np.indices((240, 320))
    speckle = np.hypot(*(gaussian_filter(rng.standard_normal(rows.shape), grain) for _ in range(2)))
    grey = (
        55
        * gain
        * speckle
        / speckle.mean()
        * np.where(np.hypot(rows - 120, cols - 160) < 40, 0.3, 1)
    )
    grey[:30] = grey[:, :50] = grey[:, -50:] = 0
    grey[8:20, ::7] = grey[40::12, 10:40] = 255
    return Image.fromarray(grey.clip(0, 255).astype(np.uint8))


def jpeg(image, quality=75):
    image.save(file := io.BytesIO(), "JPEG", quality=quality)
    return Image.open(file)


def resized(image, factor):
    return image.resize([round(factor * side) for side in image.size])
