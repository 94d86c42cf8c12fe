"""Time outlining from a box against scikit-image, SimpleITK and, on a GPU, cuCIM.

    python benchmarks/segmentation_speed.py [MANIFEST] [--lesions 256] [--peer-lesions 16]

Without a manifest of images and boxes, the lesions are slices of phantoms. Our times run from host
pixels to full-size host masks. The peers are given their crops and first contours ready made, and
cuCIM's are already on the GPU. CPU times are for one core.
"""

import argparse
from importlib.util import find_spec
from itertools import cycle, islice
from pathlib import Path

import numpy as np
import pandas as pd

from gpucad.archive.cases import Box
from gpucad.archive.reader import read
from gpucad.archive.scans import Scan
from gpucad.backend import gpu_count, select_backend
from gpucad.bench.peers.segmentation import chan_vese, ellipse, simpleitk_contour
from gpucad.bench.timing import best_seconds
from gpucad.phantoms import phantom
from gpucad.segmentation.outline import Prompt, outline_lesions
from gpucad.segmentation.prompts import box_around


def listed_cases(manifest: Path, count: int) -> list[Prompt]:
    table = pd.read_csv(manifest).sample(frac=1, random_state=0).head(count)
    return [
        Prompt(read(manifest.parent / row.image), box=Box(row.x0, row.y0, row.x1, row.y1))
        for row in table.itertuples()
    ]


def phantom_cases(shape: tuple[int, int, int], size: tuple[float, ...]) -> list[Prompt]:
    made = [phantom(("benign", "malignant")[seed % 2], seed, shape, size=size) for seed in range(8)]
    return [Prompt(Scan(p.pixels, p.spacing), box=box_around(p.mask)) for p in made]


def report(name: str, seconds: float, ours: float | None = None) -> None:
    ratio = f"   gpucad is {seconds / ours:.1f}× as fast" if ours else ""
    print(f"{name:<44}{1e3 * seconds:9.3f} ms a lesion{ratio}")


def time_ours(name: str, cases: list[Prompt], backend_name: str, batch: int) -> float:
    backend = select_backend(backend_name)

    def run() -> None:
        for start in range(0, len(cases), batch):
            outline_lesions(cases[start : start + batch], backend)

    run()
    seconds = best_seconds(run) / len(cases)
    report(f"gpucad {backend_name}, {name}", seconds)
    return seconds


def time_peer(name: str, outline, inputs: list[tuple], ours: float) -> None:
    outline(*inputs[0])
    seconds = best_seconds(lambda: [outline(*arguments) for arguments in inputs], repeats=2)
    report(name, seconds / len(inputs), ours)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("manifest", nargs="?", type=Path)
    parser.add_argument("--lesions", type=int, default=256, help="in the GPU's batch")
    parser.add_argument("--peer-lesions", type=int, default=16, help="distinct lesions timed")
    arguments = parser.parse_args()

    if arguments.manifest:
        cases = listed_cases(arguments.manifest, arguments.peer_lesions)
    else:
        cases = phantom_cases((1, 480, 560), (1, 0.3, 0.38))[: arguments.peer_lesions]
    crops = [c.scan.pixels[0, c.box.y0 : c.box.y1, c.box.x0 : c.box.x1] for c in cases]
    inputs = [(crop, ellipse(*crop.shape)) for crop in crops]
    volumes = phantom_cases((48, 128, 128), (0.5, 0.5, 0.5))
    print(
        f"{len(cases)} lesions, boxes of {np.mean([c.size for c in crops]):,.0f} pixels on average"
    )

    time_ours("all at once", cases, "cpu", len(cases))
    ours = time_ours("one at a time", cases, "cpu", 1)
    time_peer("scikit-image Chan-Vese", chan_vese, inputs, ours)
    if find_spec("SimpleITK"):
        time_peer("SimpleITK diffusion + geodesic contour", simpleitk_contour, inputs, ours)
    time_ours("volumes", volumes, "cpu", len(volumes))
    if not gpu_count():
        return

    cuda = select_backend("cuda")
    many = list(islice(cycle(cases), arguments.lesions))
    time_ours("one at a time", cases, "cuda", 1)
    ours = time_ours(f"{len(many)} at once", many, "cuda", len(many))
    # cuCIM takes one lesion at a time, so its time a lesion does not depend on their number.
    time_peer(
        "cuCIM Chan-Vese",
        lambda crop, start: cuda.to_host(chan_vese(crop, start, "cucim.skimage")),
        [(cuda.to_device(crop), cuda.to_device(start)) for crop, start in inputs],
        ours,
    )
    time_ours("volumes", volumes, "cuda", len(volumes))


if __name__ == "__main__":
    main()
