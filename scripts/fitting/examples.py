"""Endless varied examples for each network: a standardised image, and its targets by name.

A target that an example cannot teach is NaN.
"""

from dataclasses import dataclass

import cv2
import numpy as np
import pandas as pd

from gpucad.networks.runtime import standardise
from gpucad.segmentation.probe import OVERVIEW
from gpucad.segmentation.search import FRAME_CELLS
from gpucad.segmentation.windows import CLOSE_UP

from .variation import log_uniform, padding, rescanned, warped, with_calipers

SIDE, OVERVIEW_SIDE = CLOSE_UP.shape[1], OVERVIEW.shape[1]
BOXED = SIDE - 2 * CLOSE_UP.margins[1]
# Pictures are kept this much finer than the cells that are cut from them.
FINER = 1.4


@dataclass(frozen=True)
class Picture:
    """Grey levels and the share of each pixel that is lesion, as float32 from 0 to 1."""

    grey: np.ndarray
    mask: np.ndarray
    # The chance of malignancy that it teaches.
    malignancy: float = np.nan
    # A pixel's width over its height.
    aspect: float = 1.0

    def resized(self, fx, fy):
        planes = self.grey, self.mask
        zoom = {"fx": min(fx, 1), "fy": min(fy, 1), "interpolation": cv2.INTER_AREA}
        aspect = self.aspect * zoom["fy"] / zoom["fx"]
        return Picture(
            *(cv2.resize(plane, None, **zoom) for plane in planes), self.malignancy, aspect
        )

    @property
    def bounds(self):
        """The lesion's centre and size, each as (x, y)."""
        x, y, *size = cv2.boundingRect((self.mask > 0.5).astype(np.uint8))
        return np.array([x, y]) + (np.array(size) - 1) / 2, np.maximum(size, 2)


class Examples:
    """Draws from a table of images, so that no hospital's share of cancers gives a label away."""

    def __init__(self, images: pd.DataFrame, brains: list[np.ndarray], seed: int):
        self.rng, self.brains = np.random.default_rng(seed), brains
        images = images[(images["mask"] != "") | (images["label"] == "normal")]
        self.labels = images["label"].to_numpy()
        self.frames, self.close_ups = zip(*map(_read, images.itertuples()), strict=True)
        count = images.groupby(["hospital", "label"])["id"].transform("size")
        weights = images.groupby("hospital")["id"].transform("size") ** 0.5 / count
        # BUS-UCLM gives the most normal images, so its lesions must be as common.
        weights[images["hospital"] == "bus-uclm"] *= 1.5
        self.weights = weights.where(self.labels != "normal", count**-0.3).to_numpy()

    def search(self):
        rng, kind = self.rng, self.rng.random()
        if kind < 0.05:
            grey, mask = self._cut(_drawn(rng, kind > 0.02), rng.uniform(0.5, 1.8))
            mask *= kind > 0.02
        elif kind < 0.08:
            grey, mask = self._cut(self._pick(self.frames, "ovary"))
        elif kind < 0.6:
            grey, mask = self._cut(self._pick(self.frames, "benign", "malignant"))
        else:
            grey, mask = self._cut(self._normal())
            if kind > 0.85:
                grey, mask = self._pasted(grey, log_uniform(rng, 14, 80))
        if rng.random() < 0.25:
            grey, mask = self._beside_other_tissue(grey, mask)
        if rng.random() < 0.25:
            centre = SIDE * rng.uniform(0.15, (0.85, 0.6))
            grey = with_calipers(grey, rng, centre, SIDE * rng.uniform(0.04, 0.2, 2))
        grey = rescanned(grey, rng)
        if rng.random() < 0.2:
            blank = padding(grey.shape, rng)
            grey, mask = np.where(blank, rng.choice([0, 0, grey.mean()]), grey), mask * ~blank
        return self._shown(grey), {"lesion": _shrunk(mask, 4)}

    def lesion(self):
        rng, kind = self.rng, self.rng.random()
        targets = {"malignant": np.nan, "present": 1.0}
        slack = rng.uniform(0.02, 0.4) * rng.uniform(0.3, 1.6, (2, 2))
        is_square = False
        if kind < 0.06:
            targets["present"] = float(kind > 0.015)
            picture = _drawn(rng, kind > 0.015)
        elif kind < 0.08:
            picture = self._pick(self.close_ups, "ovary")
        elif kind < 0.22:
            picture, targets["present"] = self._false_alarm(), 0.0
        elif kind < 0.3:
            # A cross-section near a lesion's tip is small within the lesion's box.
            grey, _ = self._cut(self._normal())
            picture = Picture(*self._pasted(grey, rng.uniform(14, 50), is_central=True))
            slack, targets["present"] = slack + rng.uniform(0, 1.2), np.nan
        else:
            picture = self._pick(self.close_ups, "benign", "malignant")
            targets["malignant"] = picture.malignancy
            is_square = rng.random() < 0.45
        centre, size = picture.bounds
        step = size * (1 + slack.sum(axis=0)) / BOXED
        if is_square:
            # Appearance is also judged in true proportions, with more of the surroundings.
            true = np.array([picture.aspect, 1])
            side = max(np.sqrt((size * true).prod()), 0.7 * (size * true).max())
            step = side * rng.uniform(1.4, 2.3) / true / BOXED * log_uniform(rng, 0.92, 1.08, 2)
        centre = centre + size * (slack[1] - slack[0]) / 2
        planes = picture.grey, picture.mask
        grey, mask = warped(planes, rng, centre, step, SIDE, cv2.BORDER_REPLICATE)
        if rng.random() < 0.25:
            centre, size = Picture(grey, mask).bounds
            grey = with_calipers(grey, rng, centre, size / 2)
        mask = _shrunk(mask, 2) * (targets["present"] != 0)
        is_boxed = targets["present"] != 0 and slack.mean() < 0.6 and not is_square
        targets |= {"unboxed": mask, "boxed": mask if is_boxed else mask * np.nan}
        return self._shown(rescanned(grey, rng)), targets

    def overview(self):
        """``side`` is the chance of top, left, bottom, right and facing the viewer."""
        rng, kind = self.rng, self.rng.random()
        side, is_other = np.array([1.0, 0, 0, 0, 0]), 0.0
        if kind < 0.06:
            grey, side = _drawn(rng, rng.random() < 0.7).grey, np.array([0.35, 0.15, 0.35, 0.15, 0])
        elif kind < 0.14:
            grey, side, is_other = self._facing(), np.array([0.0, 0, 0, 0, 1]), np.nan
        elif kind < 0.18:
            grey, side, is_other = self._brain(), side * np.nan, 1.0
        elif kind < 0.32:
            grey, is_other = self._part(self._pick(self.frames, "ovary").grey), 1.0
        elif kind < 0.4:
            grey = self._part(self._pick(self.close_ups, "benign", "malignant").grey)
        else:
            grey = self._part(self._pick(self.frames, "benign", "malignant", "normal").grey)
            if rng.random() < 0.2:
                grey = np.where(padding(grey.shape, rng), np.float32(0), grey)
        grey = cv2.resize(grey, (OVERVIEW_SIDE, OVERVIEW_SIDE), interpolation=cv2.INTER_AREA)
        turns = int(rng.integers(4))
        side[:4] = np.roll(side[:4], turns)
        grey = np.rot90(rescanned(grey[:, :: rng.choice([-1, 1])].copy(), rng), turns)
        return self._shown(grey), {"side": side, "other_organ": is_other}

    def _pick(self, pictures, *labels):
        weights = self.weights * np.isin(self.labels, labels)
        return pictures[self.rng.choice(len(weights), p=weights / weights.sum())]

    def _normal(self):
        """Return tissue with no lesion.

        Nearly all normal images come from one scanner, whose look must not stand for health. So
        half the time a lesion's image has the lesion's columns cut out instead.
        """
        while self.rng.random() < 0.6:
            frame = self._pick(self.frames, "benign", "malignant")
            (x, _), (width, _) = frame.bounds
            left, right = (max(int(x + way * (0.55 * width + 4)), 0) for way in (-1, 1))
            sides = [
                side for side in (frame.grey[:, :left], frame.grey[:, right:]) if side.shape[1] > 50
            ]
            if sides:
                grey = sides[self.rng.integers(len(sides))]
                grey = np.hstack([grey, grey[:, ::-1]])
                return Picture(grey, np.zeros_like(grey))
        return self._pick(self.frames, "normal")

    def _beside_other_tissue(self, grey, mask):
        """Fade part of a picture into another scanner's normal tissue, or all of it a little."""
        rng, other = self.rng, self._cut(self._normal())[0]
        other *= grey.mean() / (other.mean() + 0.01)
        is_near = cv2.dilate(mask.max(axis=0, keepdims=True), np.ones((1, 25))) > 0
        is_kept = is_near | ((np.arange(SIDE) < rng.uniform(30, 98)) ^ (rng.random() < 0.5))
        share = cv2.blur(np.float32(~is_kept), (15, 1)) * np.float32(rng.choice([0.4, 1]))
        return grey + share * (other - grey), mask

    def _shown(self, grey):
        """Standardise as the product does, though a crop's statistics are not the frame's."""
        image = standardise((255 * grey).clip(0, 255).astype(np.uint8)[None])[0]
        shown = (image - 128.0) * self.rng.lognormal(0, 0.12) + self.rng.normal(128, 6)
        return shown.clip(0, 255).astype(np.uint8)

    def _cut(self, frame, zoom=None):
        """Cut the search's cells from a frame, usually with the skin at the top."""
        rng = self.rng
        step = FINER / (zoom or log_uniform(rng, 0.62, 1.5)) * log_uniform(rng, 0.8, 1.25, 2)
        spare = np.array(frame.grey.shape[::-1]) - SIDE * step
        corner = spare * rng.uniform((-0.2, 0), (1.2, 1))
        if spare[1] < 0 or rng.random() < 0.6:
            corner[1] = 0
        if frame.mask.any() and rng.random() < 0.8:
            corner = corner.clip(frame.bounds[0] - 0.85 * SIDE * step, frame.bounds[0])
        planes = frame.grey, frame.mask
        return warped(planes, rng, corner + SIDE * step / 2, step, SIDE, cv2.BORDER_REFLECT)

    def _pasted(self, grey, width, is_central=False):
        """Blend a real lesion into tissue. At times blend tissue, so that seams mean nothing."""
        rng, lesion = self.rng, self._pick(self.close_ups, "benign", "malignant")
        size = width * np.array([1, rng.uniform(0.45, 1.1)])
        lesion = lesion.resized(*FINER * size / lesion.bounds[1])
        centre, step = lesion.bounds[0], lesion.bounds[1] / size
        shift = SIDE * rng.uniform((-0.35, -0.3), (0.35, 0.2)) * (0.3 if is_central else 1)
        planes = lesion.grey, lesion.mask
        patch, mask = warped(planes, rng, centre - shift * step, step, SIDE, cv2.BORDER_REPLICATE)
        near = cv2.GaussianBlur(mask, None, 1 + width / 8)
        ring = (near > 0.03) & (mask < 0.1)
        if not ring.any():
            return grey, mask * 0
        weight = (near * rng.uniform(3, 8)).clip(0, 1)
        if rng.random() < 0.5:
            weight = cv2.GaussianBlur(mask, None, rng.uniform(0.4, 1.5))
        if not is_central and rng.random() < 0.15:
            patch, ring, mask = self._cut(self._pick(self.frames, "normal"))[0], mask > 0, mask * 0
        patch = patch - patch.min()
        patch = patch * (grey[ring].mean() / (patch[ring].mean() + 0.01)) if ring.any() else grey
        return grey + weight * (patch - grey), mask

    def _false_alarm(self):
        """Mark a dark patch of normal tissue, as a search might, or any, as past a lesion's tip."""
        rng, frame = self.rng, self._normal()
        size = log_uniform(rng, 12, 80) * np.array([1, rng.uniform(0.4, 1.2)])
        inner, outer = (cv2.blur(frame.grey, (k * size).astype(int)) for k in (0.7, 1.6))
        tries = rng.choice([1, 60])
        places = rng.integers((10, 8), np.array(frame.grey.shape) * (0.8, 0.95), (tries, 2))
        y, x = places[(outer - inner)[tuple(places.T)].argmax()].tolist()
        mask = np.zeros_like(frame.grey)
        cv2.ellipse(mask, ((x, y), size.tolist(), 0), 1, -1)
        grey = frame.grey
        if tries == 1 and rng.random() < 0.5:
            # Slices are averaged on a volume's grid, which blurs one tissue into the next.
            other = cv2.resize(self._pick(self.frames, "normal").grey, grey.shape[::-1])
            grey = grey + np.float32(rng.uniform(0.1, 0.5)) * (other - grey)
        return Picture(grey, mask)

    def _part(self, grey):
        """Crop a frame, keeping the skin more often than not, or make it as wide as a volume."""
        rng, (rows, cols) = self.rng, grey.shape
        if rng.random() < 0.15:
            grey, cols = np.hstack([grey, grey[:, ::-1]]), 2 * cols
        if rng.random() < 0.4:
            return grey
        height, width = (rng.uniform(0.55, 1, 2) * (rows, cols)).astype(int)
        top = rng.integers(rows - height + 1) if rng.random() < 0.3 else 0
        left = rng.integers(cols - width + 1)
        return grey[top : top + height, left : left + width]

    def _brain(self):
        volume = self.brains[self.rng.integers(len(self.brains))]
        planes = np.moveaxis(volume, self.rng.integers(3), 0)
        return self._part(planes[int(self.rng.uniform(0.25, 0.75) * len(planes))] / np.float32(255))

    def _facing(self):
        """Imitate a plane parallel to the skin: tissue with no layers and no fading."""
        layers = []
        for _ in range(self.rng.integers(1, 4)):
            grey = self._pick(self.frames, "normal").grey
            grey = grey / (grey.mean(axis=1, keepdims=True) + 0.02)
            turn = cv2.getRotationMatrix2D((48, 48), self.rng.uniform(0, 360), 1)
            turn = np.vstack([turn, (0, 0, 1)]) @ [[0.3, 0, 0], [0, 1, -30], [0, 0, 1]]
            layers.append(cv2.warpAffine(grey, turn[:2], (96, 96), borderMode=cv2.BORDER_REFLECT))
        return np.mean(layers, axis=0) / 3


def _read(row):
    """Return an image at the search's scale, and its lesion at the lesion network's."""
    grey = cv2.imread(row.image, cv2.IMREAD_GRAYSCALE) / np.float32(255)
    mask = cv2.imread(row.mask, cv2.IMREAD_GRAYSCALE) > 0 if row.mask else np.zeros(grey.shape)
    whole = Picture(grey, mask.astype(np.float32), row.malignancy)
    frame = whole.resized(*[FINER * FRAME_CELLS / np.sqrt(grey.size)] * 2)
    if not row.mask:
        return frame, None
    centre, size = whole.bounds
    (x0, y0), (x1, y1) = np.maximum([centre - 2 * size, centre + 2 * size], 0).astype(int)
    near = Picture(grey[y0:y1, x0:x1], whole.mask[y0:y1, x0:x1], row.malignancy)
    return frame, near.resized(*0.9 * BOXED / size)


def _drawn(rng, is_visible):
    """Draw a smooth, lobulated, spiculated or angular shape, clean or in speckle."""
    side = int(rng.uniform(90, 220))
    y, x = (np.indices((side, side), np.float32) / side - 0.5) * rng.uniform(3, 8)
    angle, radius = np.arctan2(y, x), np.hypot(y, x)
    reach, kind = np.ones_like(radius), rng.integers(4)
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
    lesion = tissue * (rng.uniform(0.05, 0.7) if rng.random() < 0.85 else rng.uniform(1.4, 2))
    grey = tissue + is_visible * (lesion - tissue) * cv2.GaussianBlur(
        mask, None, rng.uniform(0.2, 1.5)
    )
    noise = rng.standard_normal((side, side), np.float32)
    noise = cv2.GaussianBlur(noise, None, rng.uniform(0.2, 2.5), sigmaY=rng.uniform(0.2, 1.5))
    strength = max(rng.uniform(-0.05, 0.35), 0) / noise.std()
    grey = grey + strength * noise * (grey if rng.random() < 0.5 else 0.4)
    return Picture(grey.clip(0, 1).astype(np.float32), mask)


def _shrunk(mask, factor):
    return cv2.resize(mask, None, fx=1 / factor, fy=1 / factor, interpolation=cv2.INTER_AREA)
