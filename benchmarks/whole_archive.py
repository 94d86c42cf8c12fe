"""Whole-process `gpucad features` on `.nii.gz` volumes, against nibabel + scikit-image + OpenCV.

The peer is timed on a sample of slices on one core. It is then credited with perfect scaling over
the same cores, and with no start-up time.
"""

import argparse
import os
import tempfile
from math import ceil, prod
from pathlib import Path

import cv2
import nibabel
import numpy as np
from archives import fastest, features, run, write_archive

from gpucad.bench.peers.texture import ovarian_features
from gpucad.bench.timing import best_seconds

SAMPLE_SLICES = 8


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gigavoxels", type=float, default=1.0)
    parser.add_argument("--shape", type=int, nargs=3, default=[64, 512, 512], metavar="N")
    parser.add_argument("--backend", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--repeats", type=int, default=2)
    options = parser.parse_args()
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    cases = ceil(options.gigavoxels * 1e9 / prod(options.shape))

    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        paths = write_archive(folder / "archive", cases, tuple(options.shape))
        backend = f"--backend={options.backend}"
        run(features(paths[0], folder / "compile.csv", backend))

        def timed(workers: int) -> float:
            return fastest(
                lambda repeat: features(
                    folder / "archive",
                    folder / f"{workers}-{repeat}.csv",
                    backend,
                    f"--workers={workers}",
                ),
                options.repeats,
            )

        counts = sorted({1, 2, cores}) if options.backend == "cpu" else [cores]
        seconds = {workers: timed(workers) for workers in counts}
        peer = cases * peer_seconds(paths[0]) / cores

    print(f"{cases} volumes, {cases * prod(options.shape) / 1e9:.2f} Gvoxel, {cores} cores")
    for workers, taken in seconds.items():
        print(f"gpucad {backend} --workers={workers}: {taken:.1f} s")
    print(f"peer, scaled from {SAMPLE_SLICES} slices: {peer:.0f} s")
    print(f"gpucad is {peer / seconds[cores]:.1f}× the peer")
    if options.backend == "cpu":
        print(f"two workers are {seconds[1] / seconds[2]:.2f}× one")


def peer_seconds(path: Path) -> float:
    """Return the peer's time for one volume on one core."""

    def read() -> np.ndarray:
        return np.asarray(nibabel.load(path).dataobj).T

    cv2.setNumThreads(1)
    volume = read()
    sample = volume[:SAMPLE_SLICES]
    measuring = best_seconds(lambda: [ovarian_features(image) for image in sample])
    return best_seconds(read) + measuring * len(volume) / len(sample)


if __name__ == "__main__":
    main()
