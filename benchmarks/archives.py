"""Synthetic archives, and whole-process runs over them, for the engine's benchmarks."""

import os
import shutil
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import nibabel
import numpy as np
from PIL import Image

from gpucad.bench.timing import best_seconds
from gpucad.phantoms import speckle

DISTINCT = 4


@dataclass(frozen=True)
class Cost:
    """A command's wall time, and the peak memory of its largest process."""

    seconds: float
    megabytes: float


def write_archive(folder: Path, cases: int, shape: tuple[int, int, int]) -> list[Path]:
    """Fill a folder with copies of a few speckle scans: PNG if they have one slice, else NIfTI."""
    folder.mkdir(parents=True)
    suffix = ".png" if shape[0] == 1 else ".nii.gz"
    paths = [folder / f"{number:06}{suffix}" for number in range(cases)]
    for number, path in enumerate(paths):
        if number >= DISTINCT:
            shutil.copyfile(paths[number % DISTINCT], path)
        elif shape[0] == 1:
            Image.fromarray(speckle(shape, number)[0]).save(path)
        else:
            nibabel.save(nibabel.Nifti1Image(speckle(shape, number).T, np.eye(4)), path)
    return paths


def gpucad(*arguments: object) -> list[str]:
    """Return a gpucad command line."""
    return [sys.executable, "-m", "gpucad", *map(str, arguments)]


def features(archive: Path, output: Path, *options: object) -> list[str]:
    """Return the command that measures the ovarian recipe."""
    return gpucad("features", archive, "-o", output, "--recipe", "ovarian", *options)


def run(command: list[str]) -> Cost:
    """Run a command to its end, and stop with its messages if it fails."""
    peak = 0

    def once() -> None:
        nonlocal peak
        with subprocess.Popen(
            command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
        ) as process:
            messages = process.stderr.read() if process.stderr else ""
            _, status, usage = os.wait4(process.pid, 0)
        if status:
            sys.exit(f"{' '.join(command)} failed:\n{messages}")
        peak = usage.ru_maxrss

    seconds = best_seconds(once, repeats=1)
    return Cost(seconds, peak / (1e6 if sys.platform == "darwin" else 1e3))


def fastest(command: Callable[[int], list[str]], repeats: int) -> float:
    """Return the shortest time of a command, which is given each repeat's number."""
    return min(run(command(repeat)).seconds for repeat in range(repeats))
