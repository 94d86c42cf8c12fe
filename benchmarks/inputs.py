"""Time each Python function on inputs of many shapes, beside the peer that does the same job.

python benchmarks/inputs.py [--backend cuda]
"""

import argparse
from functools import partial

import cv2
import numpy as np

import gpucad
from gpucad.bench.peers.texture import ovarian_features
from gpucad.bench.timing import best_seconds
from gpucad.phantoms import phantom, speckle, wide_phantom
from gpucad.segmentation.prompts import box_around


def milliseconds(call, repeats: int = 5) -> float:
    call()
    return 1e3 * best_seconds(call, repeats)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--backend", default="cpu")
    backend = parser.parse_args().backend
    cv2.setNumThreads(1)

    volume = np.tile(speckle((8, 512, 512)), (64, 1, 1))
    sparse = np.zeros(volume.shape, bool)
    sparse[100:130, 200:260, 300:380] = sparse[400:410, 20:60, 30:70] = True
    texture = {
        "64² image": (speckle((1, 64, 64)), None),
        "1024² image": (speckle((1, 1024, 1024)), None),
        "512³ volume": (volume, None),
        "512³, sparse mask": (volume, sparse),
        "512³, 88% padding": (
            np.pad(volume[:256, :250, :250], [(128, 128), *[(131, 131)] * 2]),
            None,
        ),
    }
    print("extract_features, recipe ovarian; the peer is scaled from the middle slice")
    for name, (pixels, mask) in texture.items():
        ours = milliseconds(partial(gpucad.extract_features, pixels, mask, backend=backend), 3)
        peer = len(pixels) * milliseconds(partial(ovarian_features, pixels[len(pixels) // 2]), 2)
        print(f"  {name:<20}{ours:10.2f} ms{peer / ours:8.0f}×")

    print("One lesion, in ms")
    for shape in [(1, 64, 64), (1, 1024, 1024), (96, 256, 256)]:
        made = phantom("malignant", 0, shape, size=(8 if shape[0] == 1 else 0.4, 0.4, 0.4))
        box, measure = box_around(made.mask), partial(gpucad.extract_features, made.pixels)
        calls = {
            "segment, box": partial(gpucad.segment, made.pixels, box),
            "segment, auto": partial(gpucad.segment, made.pixels),
            "breast": partial(measure, made.mask, "breast"),
            "full": partial(measure, made.mask, "full"),
            "lbp": partial(gpucad.lbp, made.pixels),
            "laws_energy": partial(gpucad.laws_energy, made.pixels),
        }
        times = (f"{k} {milliseconds(partial(f, backend=backend)):.2f}" for k, f in calls.items())
        print(f"  {'×'.join(map(str, shape)):<14}", ", ".join(times))

    print("score, model breast, with no prompt")
    still = phantom("benign", 0, (1, 480, 640), size=(8, 0.3, 0.3)).pixels
    normal = wide_phantom(0, (330, 682, 865), (0.475, 0.073, 0.2), diameters=())
    scans = {
        "64² image": speckle((1, 64, 64)),
        "480 × 640 still": still,
        "cine of 1,000 of them": gpucad.Scan(still.repeat(1000, axis=0), is_cine=True),
        "194 Mvoxel, no lesion": gpucad.Scan(normal.pixels, normal.spacing),
    }
    for name, scan in scans.items():
        call = partial(gpucad.score, scan, model="breast", backend=backend, quiet=True)
        print(f"  {name:<24}{milliseconds(call, 2):10.1f} ms")


if __name__ == "__main__":
    main()
