"""Mean Dice of outlines from boxes, with baselines and with each step taken out.

    python benchmarks/segmentation_accuracy.py [DATA] [--held-out FOLDER] [--peers]

DATA holds busi/cases.csv and bus-uclm/cases.csv; without it only phantoms are scored. FOLDER holds
the networks from scripts/fit_outline_network.py --held-out. The shipped network has seen every
lesion in both sets, so it is never scored on them.
"""

import argparse
import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from examples import Example, load_examples, outlines
from gpucad.segmentation.parameters import IMAGE, VOLUME, Parameters

from gpucad.archive.cases import Box, Case
from gpucad.archive.scans import Scan
from gpucad.bench.peers.segmentation import chan_vese, ellipse, simpleitk_contour
from gpucad.phantoms import phantom
from gpucad.segmentation.overlap import dice
from gpucad.segmentation.prompts import box_around

SETS = ("busi", "bus-uclm")
UNFITTED = replace(IMAGE, network=None, blend_weight=0.5, box_weight=1.0)
ABLATIONS = {
    "all steps": {},
    "  without diffusion": {"diffusion_steps": 0},
    "  without sticks": {"stick_length": 1},
    "  without either": {"diffusion_steps": 0, "stick_length": 1},
    "  threshold alone, no blend": {"threshold_share": 1.0},
    "  stick image alone, no blend": {"threshold_share": 0.0},
    "  without the level set": {"level_set_steps": 0},
    "  without the pull to the box": {"box_weight": 0.0},
}


def ours(cases: list[Example], parameters: Parameters) -> list[float]:
    masks = outlines(cases, parameters, parameters)
    return [dice(mask, case.mask) for mask, case in zip(masks, cases, strict=True)]


def held_out(cases: list[Example], networks: list[Path], **changes: object) -> list[float]:
    """Score each case with the network, among these, that has not seen it."""
    scores = []
    for network in networks:
        unseen = set(json.loads(network.read_bytes())["unseen"])
        parameters = replace(IMAGE, network=network, **changes)
        scores += ours([case for case in cases if case.id in unseen], parameters)
    if len(scores) != len(cases):
        raise SystemExit("the held-out networks were fitted on other manifests")
    return scores


def baseline(cases: list[Example], outline) -> list[float]:
    scores = []
    for case in cases:
        box = 0, slice(case.box.y0, case.box.y1), slice(case.box.x0, case.box.x1)
        mask, crop = np.zeros_like(case.mask), case.scan.pixels[box]
        mask[box] = outline(crop, ellipse(*crop.shape))
        scores.append(dice(mask, case.mask))
    return scores


def reboxed(cases: list[Example], looseness: float) -> list[Example]:
    return [replace(case, box=box_around(case.mask, looseness=looseness)) for case in cases]


def read_set(manifest: Path) -> list[Example]:
    folder = manifest.parent.resolve()
    cases = (
        Case(r.id, folder / r.image, mask=folder / r.mask, box=Box(r.x0, r.y0, r.x1, r.y1))
        for r in pd.read_csv(manifest).itertuples()
    )
    return [lesion for case in cases for lesion in load_examples(case)]


def heading(title: str, columns) -> None:
    print(f"\n{title:<44}" + "".join(f"{column:>12}" for column in columns))


def row(name: str, groups: list[list[Example]], score, *arguments, **options) -> None:
    means = (np.mean(score(cases, *arguments, **options)) for cases in groups)
    print(f"{name:<44}" + "".join(f"{mean:12.3f}" for mean in means), flush=True)


def score_images(data: Path, networks: Path | None, peers: bool) -> None:
    sets = [read_set(data / name / "cases.csv") for name in SETS]
    heading("Baselines", SETS)
    row("an ellipse, ignoring the image", sets, baseline, lambda _, start: start)
    if peers:
        row("scikit-image Chan-Vese", sets, baseline, chan_vese)
        row("SimpleITK geodesic contour", sets, baseline, simpleitk_contour)
    heading("With no network", SETS)
    for name, changes in ABLATIONS.items():
        row(name, sets, ours, replace(UNFITTED, **changes))
    if networks is None:
        return
    folds = sorted(networks.glob("without-fold*.json"))
    heading("With a network that has not seen the patient", SETS)
    for name, changes in ABLATIONS.items():
        row(name, sets, held_out, folds, **changes)
    for looseness in (0, 0.15, 0.45):
        boxed = [reboxed(cases, looseness) for cases in sets]
        row(f"boxes loosened by {looseness:.0%} a side", boxed, held_out, folds)
    others = [networks / f"without-{name}.json" for name in SETS]
    row("fitted on the other set alone", sets, held_out, others)


def faint(case: Example, seed: int) -> Example:
    """Redraw a phantom's lesion at 60% of the tissue's echo, in uncompressed, white speckle."""
    echo = np.random.default_rng(seed).rayleigh(np.where(case.mask, 48, 80))
    return replace(case, scan=replace(case.scan, pixels=echo.clip(0, 255).astype(np.uint8)))


def score_phantoms(count: int) -> None:
    made = [[phantom(label, 100 + k) for k in range(count)] for label in ("benign", "malignant")]
    kinds = [[Example("", Scan(p.pixels, p.spacing), p.mask) for p in kind] for kind in made]
    kinds.append([faint(case, seed) for seed, case in enumerate(kinds[0])])
    heading("3D phantoms", ("lobulated", "spiculated", "faint"))
    for name, changes in ABLATIONS.items():
        row(name, kinds, ours, replace(VOLUME, **changes))
    for looseness in (0, 0.45):
        boxed = [reboxed(cases, looseness) for cases in kinds]
        row(f"boxes loosened by {looseness:.0%} a side", boxed, ours, VOLUME)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", nargs="?", type=Path)
    parser.add_argument("--held-out", type=Path)
    parser.add_argument("--peers", action="store_true", help="also score the peers: minutes")
    parser.add_argument("--phantoms", type=int, default=10, help="of each kind")
    arguments = parser.parse_args()
    if arguments.data:
        score_images(arguments.data, arguments.held_out, arguments.peers)
    score_phantoms(arguments.phantoms)


if __name__ == "__main__":
    main()
