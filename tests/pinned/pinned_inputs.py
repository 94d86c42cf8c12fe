"""The inputs of the pinned results. They are stored, as a phantom may differ by machine."""

from pathlib import Path

import numpy as np
from PIL import Image

import gpucad


def stored(name):
    with np.load(Path(__file__).with_name("phantoms.npz")) as arrays:
        return arrays[name], arrays[f"{name}_mask"]


def pinned_phantom(name):
    """Return a scan with square pixels, and its lesion's mask."""
    pixels, mask = stored(name)
    return gpucad.Scan(pixels, (0.8, 0.25, 0.25)), mask


def write_archive(root):
    """Write twelve small images with masks, in benign/ and malignant/."""
    for number, (pixels, mask) in enumerate(zip(*stored("archive"), strict=True)):
        folder = root / ("malignant" if number % 2 else "benign")
        folder.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(folder / f"{number:02}.png")
        Image.fromarray(mask).save(folder / f"{number:02}_mask.png")
    return root
