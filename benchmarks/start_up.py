"""Whole-process time of `gpucad --help` and of scoring one image, against bare imports."""

import argparse
import sys
import tempfile
from pathlib import Path

from archives import fastest, gpucad, run
from PIL import Image

from gpucad.phantoms import phantom

CASES = 12


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=5)
    repeats = parser.parse_args().repeats

    def compare(what: str, command: list[str], modules: str) -> None:
        run(command)  # to compile the kernels
        ours = fastest(lambda _: command, repeats)
        bare = fastest(lambda _: [sys.executable, "-c", f"import {modules}"], repeats)
        print(f"{what}: {ours:.2f} s, {ours / bare:.2f}× importing {modules}")

    compare("gpucad --help", gpucad("--help"), "numpy")
    with tempfile.TemporaryDirectory() as scratch:
        image, ovarian = write_images(Path(scratch))[0], Path(scratch, "ovarian.json")
        run(gpucad("train", scratch, "-o", ovarian, "--recipe=ovarian", "--backend=cpu"))
        for name, model in (("an ovarian model", ovarian), ("the breast model", "breast")):
            command = gpucad("score", image, "--model", model, "--backend=cpu")
            compare(f"one 512² image with {name}", command, "numba, pandas, sklearn.svm")


def write_images(folder: Path) -> list[Path]:
    """Write pictures of phantom lesions, in a folder for each label."""
    paths = []
    for seed in range(CASES):
        pixels = phantom("malignant" if seed % 2 else "benign", seed, shape=(3, 512, 512)).pixels
        paths.append(folder / ("malignant" if seed % 2 else "benign") / f"{seed}.png")
        paths[-1].parent.mkdir(exist_ok=True)
        Image.fromarray(pixels[1]).save(paths[-1])
    return paths


if __name__ == "__main__":
    main()
