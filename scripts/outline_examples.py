"""Examples for the outline network: lesions as other scanners and other users might give them."""

from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
import pandas as pd

import cpu_fallback
from gpucad.archive.cases import Box
from gpucad.archive.reader import read
from gpucad.archive.scans import Scan
from gpucad.segmentation import network, steps
from gpucad.segmentation.parameters import IMAGE
from gpucad.segmentation.prompts import windows_of
from gpucad.segmentation.windows import Grid, cell_scales, sample

GRID = Grid.of(IMAGE, is_volume=False)
# A lesion is shrunk to about this many pixels a side before it is distorted, which saves time and
# is still finer than the working grid.
SIDE = 100


@dataclass(frozen=True)
class Lesion:
    """A lesion and its surroundings as float32: grey levels and the mask, both within 0..1."""

    grey: np.ndarray
    mask: np.ndarray


def read_lesions(manifest: Path) -> list[Lesion]:
    """Read a manifest's images and masks."""
    lesions = []
    for row in pd.read_csv(manifest).itertuples():
        grey = read(manifest.parent / row.image).pixels[0]
        mask = (read(manifest.parent / row.mask).pixels[0] > 0).astype(np.uint8)
        x, y, width, height = cv2.boundingRect(mask)
        around = np.s_[max(y - height, 0) : y + 2 * height, max(x - width, 0) : x + 2 * width]
        zoom = {"fx": min(SIDE / width, 1), "fy": min(SIDE / height, 1)}
        planes = (grey[around] / np.float32(255), mask[around].astype(np.float32))
        lesions.append(
            Lesion(*(cv2.resize(p, None, **zoom, interpolation=cv2.INTER_AREA) for p in planes))
        )
    return lesions


def drawn_lesion(rng: np.random.Generator) -> Lesion:
    """Draw a smooth, lobulated, spiculated or angular shape, clean or in speckle."""
    side = int(rng.uniform(70, 220))
    y, x = (np.indices((side, side), np.float32) / side - 0.5) * 5
    angle, radius = np.arctan2(y, x), np.hypot(y, x)
    reach = np.ones_like(radius)
    kind = rng.integers(4)
    if kind == 1:
        reach += rng.uniform(0.05, 0.35) * np.cos(rng.integers(2, 10) * angle + rng.uniform(0, 7))
    elif kind == 2:
        for heading in rng.uniform(0, 2 * np.pi, rng.integers(3, 12)):
            spike = np.exp(rng.uniform(20, 150) * (np.cos(angle - heading) - 1))
            reach = np.maximum(reach, 1 + rng.uniform(0.2, 0.7) * spike)
    elif kind == 3:
        sector = 2 * np.pi / rng.choice([3, 4, 4, 5])
        reach = np.cos(sector / 2) / np.cos((angle + sector / 2) % sector - sector / 2)
    mask = (radius < reach).astype(np.float32)

    tissue = rng.uniform(0.3, 0.7)
    lesion = tissue * (rng.uniform(0.05, 0.7) if rng.random() < 0.8 else rng.uniform(1.4, 2))
    grey = tissue + (lesion - tissue) * cv2.GaussianBlur(mask, None, rng.uniform(0.2, 1.5))
    noise = rng.standard_normal((side, side), np.float32)
    noise = cv2.GaussianBlur(noise, None, rng.uniform(0.2, 2.5), sigmaY=rng.uniform(0.2, 1.5))
    strength = max(rng.uniform(-0.05, 0.35), 0) / noise.std()
    return Lesion((grey + strength * noise * rng.choice([grey, grey * 0 + 0.4])).clip(0, 1), mask)


def examples(lesions: list[Lesion], rng: np.random.Generator) -> tuple[np.ndarray, ...]:
    """Distort each lesion once; return the network's inputs, the blend and the mask on the grid."""
    windows, truths = [], []
    for lesion in lesions:
        grey, mask = _warp(lesion, rng)
        box = _loose_box(mask > 127, rng)
        windows += windows_of(Scan(_rescan(grey, rng)[None]), box)
        truths += windows_of(Scan(mask[None]), box)
    grids = sample(windows, GRID, cpu_fallback)
    views = steps.view(grids, GRID, cell_scales(windows), IMAGE, cpu_fallback)
    seen = network.inputs(views, GRID, cpu_fallback)
    return (
        seen.astype(np.float16),
        views.blend.astype(np.float16),
        sample(truths, GRID, cpu_fallback),
    )


def _warp(lesion: Lesion, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Turn, shear, bend and zoom. Up stays up, as shadows fall downwards."""
    rows, cols = lesion.mask.shape
    size = np.rint(rng.uniform(0.55, 1) * np.array([cols, rows])).astype(int)
    moments = cv2.moments(lesion.mask)
    centre = np.array([moments["m10"], moments["m01"]]) / moments["m00"]
    knots = (np.stack(np.meshgrid(np.arange(12), np.arange(12)), -1) + 0.5) / 12 * (cols, rows)
    shear = np.eye(2) + rng.normal(0, 0.17, (2, 2)) * (1 - np.eye(2))
    moved = (knots - centre) @ shear + centre + rng.normal(0, 0.008, knots.shape) * (cols, rows)
    # Resizing repeats the outermost knots, so only their displacement is interpolated.
    source = cv2.resize((moved - knots).astype(np.float32), size, interpolation=cv2.INTER_CUBIC)
    source[..., 0] += (np.arange(size[0]) + 0.5) * cols / size[0] - 0.5
    source[..., 1] += (np.arange(size[1])[:, None] + 0.5) * rows / size[1] - 0.5
    grey = cv2.remap(lesion.grey, source, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT)
    mask = cv2.remap(lesion.mask, source, None, cv2.INTER_LINEAR)
    return grey, np.rint(255 * mask).astype(np.uint8)


def _rescan(grey: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Change the sharpness, speckle, time-gain curve, black level and grey map."""
    if rng.random() < 0.5:
        grey = grey + rng.uniform(-1, 1) * (
            grey - cv2.GaussianBlur(grey, None, rng.uniform(0.7, 2))
        )
    if rng.random() < 0.4:
        coarse = rng.standard_normal((np.array(grey.shape) / rng.uniform(1, 3, 2)).astype(int))
        noise = cv2.resize(coarse.astype(np.float32), grey.shape[::-1])
        grey = grey + rng.uniform(0, 0.2) * noise * (grey + 0.1)
    gain = cv2.resize(rng.normal(1, 0.1, (4, 3)).astype(np.float32), grey.shape[::-1])
    grey = (grey * gain + rng.uniform(-0.04, 0.08)).clip(0, 1) ** np.float32(rng.lognormal(0, 0.25))
    return np.rint(255 * grey).astype(np.uint8)


def _loose_box(mask: np.ndarray, rng: np.random.Generator) -> Box:
    """Put a box around a mask: from one that grazes it to one nearly three times as wide."""
    x, y, width, height = cv2.boundingRect(mask.astype(np.uint8))
    habit = rng.random()
    if habit < 0.12:
        slack = rng.normal(0.01, 0.015, 4)
    elif habit < 0.16:
        slack = rng.uniform(0.2, 0.9, 4)
    else:
        slack = rng.uniform(0.02, 0.33) * rng.uniform(0.4, 1.6, 4)
    left, top, right, bottom = np.rint(slack * [width, height, width, height]).astype(int).tolist()
    return Box(x - left, y - top, x + width + right, y + height + bottom)
