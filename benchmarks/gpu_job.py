"""On a GPU: the main job against the CPU's bits and the clock, and each network against PyTorch.

It fails if a mask, a size or a feature differs. PyTorch runs in float16, with channels last.
"""

import sys
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from gpucad.archive.cases import LoadedCase
from gpucad.archive.scans import Scan
from gpucad.backend import Backend, select_backend
from gpucad.bench import main_job
from gpucad.bench.peers.networks import in_pytorch
from gpucad.bench.timing import best_seconds
from gpucad.networks.runtime import path_of
from gpucad.phantoms import speckle, wide_phantom

# About what each network is shown of one volume.
BATCHES = {"search": (110, 160, 576), "lesion": (256, 128, 128), "overview": (48, 96, 96)}


def check_job(cuda: Backend) -> None:
    made = wide_phantom(0, main_job.SHAPE, main_job.SPACING, main_job.DIAMETERS)
    loaded = LoadedCase(Scan(made.pixels, made.spacing))
    job, on_cpu = (main_job.MainJob(Path(), backend) for backend in (cuda, select_backend("cpu")))
    expected = on_cpu.analyse(loaded)
    if not any(result.status == "ok" for result in expected):
        sys.exit("the CPU finds no lesion in the phantom, so there is nothing to compare")
    # A race between streams would show only now and then.
    if not all(main_job.are_identical(job.analyse(loaded), expected) for _ in range(10)):
        sys.exit("the GPU's results differ from the CPU's")
    print(f"{len(expected)} lesions in {made.pixels.size / 1e6:.0f} Mvoxel equal the CPU's")
    print(f"from host memory {1e3 * best_seconds(partial(job.analyse, loaded), 10):8.1f} ms")
    for name, stage in job.stages(loaded):
        if name != "read":
            print(f"  {name:<15}{1e3 * best_seconds(stage, 5):8.1f} ms")


def time_networks(cuda: Backend) -> None:
    torch = import_module("torch")
    torch.backends.cudnn.benchmark = True

    def milliseconds(run, images) -> float:
        def to_the_end() -> None:
            run(images)
            torch.cuda.synchronize()

        return 1e3 * best_seconds(to_the_end, 10)

    for network, (count, *sides) in BATCHES.items():
        images = np.repeat(speckle((1, *sides)), count, axis=0)
        ours = milliseconds(partial(cuda.run_network, path_of(network)), cuda.to_device(images))
        theirs = milliseconds(in_pytorch(network, "cuda"), torch.from_numpy(images).cuda())
        print(f"network {network}: {ours:.2f} ms, {theirs / ours:.2f}× as fast as PyTorch")


def main() -> None:
    cuda = select_backend("cuda")
    check_job(cuda)
    if find_spec("torch") and import_module("torch").cuda.is_available():
        time_networks(cuda)
    else:
        print("networks against PyTorch: skipped, as no CUDA build of it is installed")


if __name__ == "__main__":
    main()
