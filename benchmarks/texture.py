"""Time `extract_features(recipe="ovarian")` against scikit-image + OpenCV, and on a GPU `cupyx`.

python benchmarks/texture.py
"""

from functools import partial

import cv2
import numpy as np

import gpucad
from gpucad.backend import gpu_count, select_backend
from gpucad.bench.peers.texture import cupyx_features, ovarian_features
from gpucad.bench.timing import best_seconds
from gpucad.phantoms import speckle


def rate(call, voxels: int, repeats: int = 7) -> float:
    call()
    return voxels / best_seconds(call, repeats)


def ours(stack, backend: str, mask=None) -> float:
    return rate(partial(gpucad.extract_features, stack, mask, backend=backend), stack.size)


def main() -> None:
    cv2.setNumThreads(1)
    stack = speckle((32, 512, 512))
    peer = rate(lambda: [ovarian_features(image) for image in stack[:4]], stack[:4].size, 3)
    cpu = ours(stack, "cpu")
    print(f"scikit-image + OpenCV, one core  {peer / 1e6:9.2f} Mvoxel/s")
    print(f"gpucad, one core                 {cpu / 1e6:9.2f} Mvoxel/s  {cpu / peer:.0f}×")
    if not gpu_count():
        return

    cuda = select_backend("cuda")
    large = np.tile(stack, (128, 1, 1))
    on_device = cuda.to_device(large)
    peer = rate(partial(cupyx_features, on_device[:128]), large[:128].size, 3)
    print(f"cupyx composition                {peer / 1e9:9.2f} Gvoxel/s")
    for name, speed in {
        "gpucad, on the device": ours(on_device, "cuda"),
        "gpucad, on the device, mask": ours(on_device, "cuda", on_device > 0),
        "gpucad, from host memory": ours(large, "cuda"),
    }.items():
        print(f"{name:<33}{speed / 1e9:9.2f} Gvoxel/s  {speed / peer:.0f}×")


if __name__ == "__main__":
    main()
