"""How time and memory grow with the number of cases, and what an unchanged rerun costs."""

import argparse
import tempfile
from pathlib import Path

from archives import features, gpucad, run, write_archive

SLICES = 100


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=100_000, help="images in the larger archive")
    parser.add_argument("--side", type=int, default=128, help="of each image, in pixels")
    parser.add_argument("--rows", type=int, default=10_000_000, help="of the long table; 0 skips")
    parser.add_argument("--format", choices=["csv", "parquet"], default="csv")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        many_images(Path(scratch), options.cases, options.side, options.format)
    with tempfile.TemporaryDirectory() as scratch:
        if options.rows:
            long_table(Path(scratch), options.rows, options.format)


def many_images(folder: Path, cases: int, side: int, suffix: str) -> None:
    """Measure a tenth of the images, then all, then all again."""
    costs = []
    # The single image is there to compile the kernels.
    for count in (1, cases // 10, cases):
        write_archive(folder / str(count), count, (1, side, side))
        command = features(folder / str(count), folder / f"{count}.{suffix}", "--backend=cpu")
        costs.append(run(command))
    _, tenth, whole = costs
    again = run(command)
    print(f"{cases // 10:,} images of {side}²: {tenth.seconds:.1f} s, {tenth.megabytes:.0f} MB")
    print(f"{cases:,} images of {side}²: {whole.seconds:.1f} s, {whole.megabytes:.0f} MB")
    print(f"ten times the images take {whole.seconds / tenth.seconds:.1f}× the time")
    print(f"an unchanged rerun takes {again.seconds / whole.seconds:.3f}× the first run's")


def long_table(folder: Path, rows: int, suffix: str) -> None:
    """Write a features table of many thin volumes, and score it."""
    volumes = write_archive(folder / "volumes", rows // SLICES, (SLICES, 16, 16))
    table, manifest, model = folder / f"long.{suffix}", folder / "train.csv", folder / "model.json"
    labelled = [
        f"{path},{'malignant' if number % 2 else 'benign'},p{number}"
        for number, path in enumerate(volumes[:40])
    ]
    manifest.write_text("\n".join(["image,label,patient", *labelled]))
    run(gpucad("train", manifest, "-o", model, "--recipe=ovarian", "--backend=cpu"))
    writing = features(folder / "volumes", table, "--backend=cpu")
    scoring = gpucad("score", table, "-o", folder / "scores.csv", "--model", model, "--backend=cpu")
    for what, command in (("writing", writing), ("scoring", scoring)):
        cost = run(command)
        print(f"{what} {rows:,} rows: {cost.seconds:.1f} s, {cost.megabytes:.0f} MB")


if __name__ == "__main__":
    main()
