"""Score a gzipped whole-breast volume, from the command line and from Python, against nibabel.

Also gives the peak memory, and how much of the time after decoding lies inside backend calls.
`gpucad bench` has the stages and the peer pipelines.
"""

import argparse
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress
from functools import partial
from pathlib import Path

import nibabel
import numpy as np
import psutil
from archives import fastest, gpucad, run
from threadpoolctl import threadpool_limits

from gpucad import score
from gpucad.backend import select_backend
from gpucad.bench import main_job
from gpucad.bench.peers.reading import nibabel_volume
from gpucad.bench.timing import best_seconds

READ = "import sys, nibabel, numpy; numpy.asarray(nibabel.load(sys.argv[1]).dataobj)"


class TimedBackend:
    """The CPU backend, with the seconds spent in each of its calls."""

    def __init__(self) -> None:
        self.backend, self.seconds = select_backend("cpu"), Counter()

    def __getattr__(self, name: str):
        member = getattr(self.backend, name)
        if name == "map_batches" or not callable(member):  # It only calls its caller back.
            return member

        def timed(*arguments, **options):
            start = time.perf_counter()
            result = member(*arguments, **options)
            self.seconds[name] += time.perf_counter() - start
            return result

        return timed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--backend", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--shape", type=int, nargs=3, default=main_job.SHAPE, metavar="N")
    parser.add_argument("--volumes", type=int, default=6, help="in the archive")
    parser.add_argument("--repeats", type=int, default=2)
    options = parser.parse_args()
    main_job.SHAPE, repeats = tuple(options.shape), options.repeats
    command = partial(gpucad, "score", "--model=breast", f"--backend={options.backend}")

    with tempfile.TemporaryDirectory() as scratch, threadpool_limits(1):
        archive, coronal = Path(scratch, "archive"), Path(scratch, "coronal.nii.gz")
        archive.mkdir()
        pixels = main_job.write_phantom(path := archive / "0.nii.gz").pixels
        z, y, x = main_job.SPACING
        nibabel.Nifti1Image(pixels.transpose(0, 2, 1), np.diag([z, x, y, 1])).to_filename(coronal)
        for number in range(1, options.volumes):
            shutil.copyfile(path, archive / f"{number}.nii.gz")

        print(f"Peak memory of the command's processes: {peak_megabytes(command(path)):.0f} MB")
        reading = best_seconds(partial(nibabel_volume, path), repeats)
        print(f"nibabel reads {pixels.size / 1e6:.0f} Mvoxel in {reading:.2f} s")
        for name, file in ("gpucad.score", path), ("gpucad.score, stored coronally", coronal):
            call = partial(score, file, model="breast", backend=options.backend, quiet=True)
            (lesions,), seconds = call()["lesions"], best_seconds(call, repeats)
            print(f"{name}: {seconds:.2f} s, {seconds / reading:.2f}× that; {lesions} lesions")

        seconds = fastest(lambda _: command(path), repeats)
        script = fastest(lambda _: [sys.executable, "-c", READ, str(path)], repeats)
        print(f"gpucad score, whole process: {seconds:.2f} s, {seconds / script:.2f}× a script")
        print(f"  that reads it with nibabel, and {seconds / reading:.2f}× the read alone")
        for workers in ["--workers=1"], []:
            rate = options.volumes / run(command(archive, *workers)).seconds
            print(f"{options.volumes} volumes, {' '.join(workers) or 'all workers'}: {rate:.2f} /s")
        if options.backend == "cpu":
            print_backend_share(path)


def peak_megabytes(command: list[str]) -> float:
    """Sample the resident memory of a command and its children. Shared pages count for each."""
    peak = 0
    with psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        while process.poll() is None:
            with suppress(psutil.NoSuchProcess):
                family = [process, *process.children(recursive=True)]
                peak = max(peak, sum(member.memory_info().rss for member in family))
            time.sleep(0.01)
    return peak / 1e6


def print_backend_share(path: Path) -> None:
    backend = TimedBackend()
    job = main_job.MainJob(path, backend)
    loaded = job.read()
    seconds = best_seconds(lambda: job.score(job.analyse(loaded)), repeats=1)
    calls = ", ".join(f"{name} {own / seconds:.1%}" for name, own in backend.seconds.most_common(5))
    print(
        f"After decoding: {seconds:.2f} s, {backend.seconds.total() / seconds:.1%} in the backend"
    )
    print(f"  {calls}")


if __name__ == "__main__":
    main()
