"""How often a call changes when only the way an image was saved does.

python benchmarks/robustness.py MANIFEST... [--images 100] [--model breast] [--workers N]

Half the images are benign and half malignant, drawn with a fixed seed from the manifests. Each is
scored with no prompt, as it is and after each change. An outcome is a call, no-lesion, review or an
error. It has changed silently if it is another than the clean image's, and is not review.
"""

import argparse
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import nibabel
import numpy as np
import pandas as pd
from PIL import ExifTags, Image, ImageDraw

import gpucad

MOST_SILENT, MOST_REVIEW = 0.08, 0.15
SETTINGS = "2D\nGain 54\nDR 60\nFR 32 Hz\nD 4.0 cm"


def png(change: Callable[[np.ndarray], np.ndarray]) -> Callable[[np.ndarray, Path], None]:
    def save(grey: np.ndarray, stem: Path) -> None:
        Image.fromarray(change(grey)).save(stem.with_suffix(".png"), compress_level=1)

    return save


def in_interface(grey: np.ndarray) -> np.ndarray:
    screen = np.pad(grey, ((90, 70), (170, 90)), constant_values=45)
    screen[:50] = 75
    screen[110:310, -50:-30] = np.linspace(255, 0, 200)[:, None]
    draw = ImageDraw.Draw(image := Image.fromarray(screen))
    draw.text((12, 12), "PHANTOM, TEST   ID 000000   L12-5   MI 0.9", 255, font_size=22)
    draw.text((12, 100), SETTINGS, 255, font_size=20, spacing=12)
    return np.asarray(image)


def two_views(grey: np.ndarray) -> np.ndarray:
    """Both views show the lesion, so the clean image's call is the right one."""
    return np.hstack([grey, np.zeros_like(grey[:, :10]), grey[:, ::-1]])


def with_hot_pixel(grey: np.ndarray) -> np.ndarray:
    deep = np.rint(grey * (1023 / 255)).astype(np.uint16)
    deep[len(deep) // 7, deep.shape[1] // 7] = 65535
    return deep


def save_with_exif(grey: np.ndarray, stem: Path) -> None:
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    Image.fromarray(np.rot90(grey)).save(stem.with_suffix(".jpg"), quality=95, exif=exif)


def save_as_decibels(grey: np.ndarray, stem: Path) -> None:
    """A scanner's grey levels are decibels already, over a range of about 60."""
    decibels = (grey * (60 / 255) - 60).astype(np.float32)
    nibabel.save(nibabel.Nifti1Image(decibels.T, np.eye(4)), stem.with_suffix(".nii"))


CHANGES = {
    "white border": png(lambda grey: np.pad(grey, 40, constant_values=255)),
    "grey interface with text": png(in_interface),
    "two views": png(two_views),
    "upside down": png(np.flipud),
    "on its side": png(np.transpose),
    "EXIF rotation": save_with_exif,
    "10 bits with a hot pixel": png(with_hot_pixel),
    "decibels": save_as_decibels,
}


def draw_images(manifests: list[Path], count: int) -> list[np.ndarray]:
    tables = ((path, pd.read_csv(path)) for path in manifests)
    cases = pd.concat(t.assign(image=[path.parent / i for i in t["image"]]) for path, t in tables)
    drawn = cases.drop_duplicates("image").groupby("label").sample(count // 2, random_state=0)
    return [gpucad.read(image).pixels[0] for image in drawn["image"]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("manifests", nargs="+", type=Path)
    parser.add_argument("--images", type=int, default=100)
    parser.add_argument("--model", default="breast")
    parser.add_argument("--workers", type=int, default=1)
    options = parser.parse_args()

    images = draw_images(options.manifests, options.images)
    writers = [png(np.asarray), *CHANGES.values()]
    with tempfile.TemporaryDirectory() as scratch:
        for kind, save in enumerate(writers):
            for number, grey in enumerate(images):
                save(grey, Path(scratch, f"{kind}-{number:05}"))
        scores = gpucad.score(scratch, model=options.model, workers=options.workers, quiet=True)
    scores = scores.sort_values("id")
    calls = scores["prediction"].astype(object).replace("", None).fillna(scores["status"])
    clean, *changed = calls.to_numpy().reshape(len(writers), len(images))

    print(f"{len(images)} images; clean, {np.mean(clean == 'review'):.0%} go to review.\n")
    print("| Change | Changed silently | Sent to review |\n|---|---|---|")
    is_met = True
    for name, outcomes in zip(CHANGES, changed, strict=True):
        is_new, is_review = outcomes != clean, outcomes == "review"
        silent, review = np.mean(is_new & ~is_review), np.mean(is_new & is_review)
        is_met &= silent <= MOST_SILENT and review <= MOST_REVIEW
        print(f"| {name} | {silent:.0%} | {review:.0%} |")
    if not is_met:
        sys.exit(f"Past the limits: {MOST_SILENT:.0%} silently, {MOST_REVIEW:.0%} to review.")


if __name__ == "__main__":
    main()
