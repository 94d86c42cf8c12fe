"""The examples that the detector is fitted on: public images, varied, and simple phantoms."""

from pathlib import Path

import cv2
import numpy as np
import pandas as pd
from sklearn.model_selection import StratifiedGroupKFold

from gpucad.arrays import Pixels
from gpucad.phantoms import speckle
from gpucad.segmentation.detection.view import SIDE, scanned_frame, working_image

SETS = ("busi", "bus-uclm")
NORMAL = "busi-normal"
FOLDS = 5

# A working image, and the share of each of its pixels that is lesion, in 255ths.
Example = tuple[Pixels, Pixels]


def list_images(data: Path) -> pd.DataFrame:
    """List every image with its set and its fold. A patient lies in one fold."""
    tables = [pd.read_csv(data / name / "cases.csv").assign(set=name) for name in SETS]
    normal = sorted(path.name for path in (data / NORMAL).glob("*.png"))
    columns = {"id": normal, "image": normal, "patient": normal, "label": "", "set": NORMAL}
    tables.append(pd.DataFrame(columns))
    for name, table in zip((*SETS, NORMAL), tables, strict=True):
        for column in table.columns.intersection(["image", "mask"]):
            table[column] = [str((data / name / path).resolve()) for path in table[column]]
        splits = StratifiedGroupKFold(FOLDS).split(table, table["label"], table["patient"])
        table["fold"] = 0
        for fold, (_, unseen) in enumerate(splits):
            table.loc[unseen, "fold"] = fold
    table = pd.concat(tables, ignore_index=True).drop(columns=["x0", "y0", "x1", "y1"])
    return table.fillna("")


def real_examples(image_path: str, mask_path: str, rng: np.random.Generator) -> list[Example]:
    """Return an image as it is, and twice with calipers and text at random places.

    Real calipers stand only on lesions. The decoys keep the network from relying on them.
    """
    image = cv2.imread(image_path, cv2.IMREAD_GRAYSCALE)
    mask = cv2.imread(mask_path, cv2.IMREAD_GRAYSCALE) > 0 if mask_path else np.zeros(image.shape)
    frame = scanned_frame(image)
    truth = _shrink(mask[frame])
    versions = (image[frame], with_decoys(image[frame], rng), with_decoys(image[frame], rng))
    return [(working_image(version), truth) for version in versions]


def with_decoys(image: Pixels, rng: np.random.Generator) -> Pixels:
    """Draw pairs of calipers around imaginary lesions, and a line of text."""
    marked = image.copy()
    size = np.array(image.shape[::-1])
    for _ in range(2):
        centre, radii = size * rng.uniform(0.15, (0.85, 0.6)), size * rng.uniform(0.04, 0.2, 2)
        marker = int(rng.choice([cv2.MARKER_CROSS, cv2.MARKER_TILTED_CROSS]))
        for angle in rng.normal(0, 0.3) + np.arange(rng.integers(1, 3)) * np.pi / 2:
            reach = radii * (np.cos(angle), np.sin(angle))
            for end in (centre - reach, centre + reach):
                length, width = int(rng.integers(9, 20)), int(rng.integers(1, 3))
                cv2.drawMarker(marked, end.astype(int).tolist(), 255, marker, length, width)
            if rng.random() < 0.5:
                for step in np.linspace(-1, 1, max(int(np.hypot(*reach)) // 5, 2)):
                    cv2.circle(marked, (centre + step * reach).astype(int).tolist(), 1, 255, -1)
    corner = (size * rng.uniform((0, 0.5), (0.7, 1))).astype(int).tolist()
    cv2.putText(marked, "LT 10:00 3CM", corner, cv2.FONT_HERSHEY_SIMPLEX, 0.7, 255, 2)
    return marked


def phantom_example(rng: np.random.Generator) -> Example:
    """Return speckle or a plain field, more often than not with one dark, rounded lesion."""
    side = int(np.exp(rng.uniform(np.log(40), np.log(300))))

    def texture() -> np.ndarray:
        if plain:
            return level + noise * rng.standard_normal((side, side))
        return speckle((1, side, side), int(rng.integers(2**31)))[0].astype(float)

    plain, level, noise = rng.random() < 0.3, rng.uniform(60, 250), rng.choice([0, 5, 15, 30])
    image, mask = texture(), np.zeros((side, side), bool)
    if rng.random() < 0.6:
        radius = np.exp(rng.uniform(np.log(0.05), np.log(0.4)))
        centre = rng.uniform(radius, 1 - radius, 2)
        y, x = np.indices(image.shape) / side - centre[:, None, None]
        offset = x * rng.uniform(0.85, 1.2) + 1j * y * rng.uniform(0.85, 1.4)
        lobes = np.cos(rng.integers(2, 9) * np.angle(offset) + rng.uniform(0, 2 * np.pi))
        mask = np.abs(offset) < radius * (1 + rng.uniform(0, 0.15) * lobes)
        image = np.where(mask, rng.uniform(0, 0.65) * texture(), image)
    return working_image(image.clip(0, 255).astype(np.uint8)), _shrink(mask)


def vary(example: Example, rng: np.random.Generator) -> Example:
    """Imitate another scanner and view: zoom, tilt, gain, grey curve, sharpness and outline."""
    zoom = np.exp(rng.uniform(-0.3, 0.4) + rng.uniform(-0.15, 0.15, 2))
    linear = np.diag(zoom * (rng.choice([-1, 1]), 1)) + rng.normal(0, 0.1, (2, 2)) * (1 - np.eye(2))
    middle = np.full(2, (SIDE - 1) / 2)
    shift = middle - linear @ middle + rng.uniform(-0.12, 0.12, 2) * SIDE
    # The skin stays near the top, as on a real scan.
    shift[1] += ((zoom[1] - 1) / 2 - 0.06) * SIDE
    warp = np.column_stack([linear, shift])
    image, truth = (
        cv2.warpAffine(plane, warp, (SIDE, SIDE), borderMode=cv2.BORDER_REFLECT)
        for plane in example
    )
    grey = (image.astype(np.float32) / 255) ** float(np.exp(rng.uniform(-0.4, 0.4)))
    gain = np.exp(rng.normal(0, 0.15, (3, 2)) + rng.uniform(-0.25, 0.25)).astype(np.float32)
    grey *= cv2.resize(gain, (SIDE, SIDE))
    grey += rng.uniform(-0.6, 0.6) * (grey - cv2.GaussianBlur(grey, (3, 3), 0))
    grey += rng.uniform(0, 0.06) * grey * rng.standard_normal(grey.shape, np.float32)
    grey += rng.uniform(-0.06, 0.06)
    if rng.random() < 0.3:
        panel = _panel(rng)
        if not truth[panel].any():
            grey[panel] = rng.choice([0, rng.uniform(0, 0.9)])
    if rng.random() < 0.1:
        inside = _fan(rng)
        grey, truth = grey * inside, truth * inside
    return (255 * grey).clip(0, 255).astype(np.uint8), truth


def _panel(rng: np.random.Generator) -> tuple[slice, slice]:
    """A corner or an edge, where scanners draw body marks, labels and bars."""
    rows = SIDE if rng.random() < 0.25 else int(rng.integers(4, 24))
    cols = int(rng.integers(2, 8 if rows == SIDE else 24))
    top, left = rng.choice([0, SIDE - rows]), rng.choice([0, SIDE - cols])
    return slice(top, top + rows), slice(left, left + cols)


def _fan(rng: np.random.Generator) -> np.ndarray:
    """The field of a curved or steered probe."""
    y, x = np.indices((SIDE, SIDE)) / SIDE
    across, apex = np.abs(x - 0.5), rng.uniform(0.1, 1.5)
    within = across < 0.5 * (y + apex) / (apex + rng.uniform(0.4, 1))
    return within & (np.hypot(across, y + apex) < 1 + apex)


def _shrink(mask: np.ndarray) -> Pixels:
    return cv2.resize(255 * mask.astype(np.uint8), (SIDE, SIDE), interpolation=cv2.INTER_AREA)
