"""Accuracy of region auto: mean Dice with no prompt, and how often it answers no-lesion.

    python benchmarks/detection_accuracy.py [DETECTORS OUTLINERS] [--other MANIFEST]

DETECTORS and OUTLINERS are the folders from scripts/fit_detector.py --held-out and
scripts/fit_outline_network.py --held-out; without them only phantoms are scored. The shipped
networks have seen both breast sets, so they are scored only on phantoms and on MANIFEST.

The held-out boxes are left in DETECTORS as two manifests, for scoring a classifier on them:
detections.csv (patient unseen) and detections-other-hospital.csv (hospital unseen).
"""

import argparse
import json
import sys
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from examples import Example, load_examples, outlines
from gpucad.segmentation.detection.detect import MIN_CONFIDENCE, best_candidate, detect_lesions
from gpucad.segmentation.detection.network import load_network
from gpucad.segmentation.parameters import IMAGE, Parameters

from gpucad.archive.cases import Box, Case
from gpucad.archive.scans import Scan
from gpucad.arrays import Pixels
from gpucad.backend import select_backend
from gpucad.errors import CaseError
from gpucad.phantoms import phantom, speckle
from gpucad.segmentation.overlap import dice

sys.path.insert(0, str(Path(__file__).parents[1] / "scripts"))
from detector_examples import SETS, with_decoys

CORNERS = list(Box._fields[:4])


def outline_dice(case: Example, region: str, parameters: Parameters = IMAGE) -> float:
    """Outline a case without showing its mask, and compare. A miss counts 0."""
    (mask,) = outlines([case if region == "box" else replace(case, box=None)], parameters)
    return dice(mask, case.mask)


def load(image: Path, mask: Path | None) -> Example:
    return load_examples(Case(image.name, image, mask=mask))[0]


def held_out_detections(
    images: pd.DataFrame,
    detectors: list[Path],
    outliners: list[Path],
    alter: Callable[[Pixels], Pixels] = np.asarray,
) -> pd.DataFrame:
    """Add a box, confidence, status and Dice to each image, from networks that have not seen it.

    ``alter`` changes the image that is searched, but not the one that is outlined.
    """
    outliner = {
        name: path for path in outliners for name in json.loads(path.read_bytes())["unseen"]
    }
    rows = []
    for row, detector in zip(images.itertuples(), detectors, strict=True):
        case = load(Path(row.image), Path(row.mask) if row.mask else None)
        searched = alter(case.scan.pixels[0])
        found = best_candidate(searched[None], network=load_network(detector))
        result = {"status": "no-lesion", "confidence": found.confidence if found else 0, "dice": 0}
        if found and found.confidence >= MIN_CONFIDENCE:
            zoom = np.tile(np.divide(case.scan.pixels.shape[1:], searched.shape)[::-1], 2)
            corners = np.rint(zoom * found.box[:4]).astype(int).tolist()
            result |= {"status": "ok", **dict(zip(CORNERS, corners, strict=True))}
            if row.mask:
                parameters = replace(IMAGE, network=outliner[row.id])
                result["dice"] = outline_dice(replace(case, box=Box(*corners)), "box", parameters)
        rows.append(result)
    return images.join(pd.DataFrame(rows, images.index).astype(dict.fromkeys(CORNERS, "Int64")))


def report(title: str, table: pd.DataFrame) -> None:
    def refused(label: str) -> str:
        status = table.loc[table["label"] == label, "status"]
        return f"{(status == 'no-lesion').sum()}/{len(status)}"

    scores = [f"{table.loc[table['set'] == name, 'dice'].mean():.3f}" for name in SETS]
    line(title, *scores, refused("malignant"), refused("benign"), refused(""))


def report_auto(title: str, cases: Iterable[Example]) -> None:
    line(f"Dice, {title}", f"{np.mean([outline_dice(case, 'auto') for case in cases]):.3f}")


def line(title: str, *cells: str) -> None:
    print(f"{title:<34}" + "".join(f"{cell:>11}" for cell in cells), flush=True)


def score_images(detectors: Path, outliners: Path) -> None:
    images = pd.read_csv(detectors / "images.csv", keep_default_na=False)
    by_fold = partial(
        held_out_detections,
        images,
        [detectors / f"without-fold-{fold}.json" for fold in images["fold"]],
        sorted(outliners.glob("without-fold*.json")),
    )
    line("", "Dice", "", "no-lesion")
    line("", *SETS, "malignant", "benign", "normal")
    table = by_fold()
    table.to_csv(detectors / "detections.csv", index=False)
    report("patient unseen", table)
    unmarked = table[table["calipers"] == "no"]
    line("  only images without calipers", "", f"{unmarked['dice'].mean():.3f}")
    rng = np.random.default_rng(1)
    report("  decoy calipers and text added", by_fold(lambda image: with_decoys(image, rng)))
    report("  every second pixel", by_fold(lambda image: image[::2, ::2]))
    report("  grey levels to the power 1.5", by_fold(partial(bend, power=1.5)))
    report("  grey levels to the power 0.67", by_fold(partial(bend, power=0.67)))

    table = held_out_detections(
        images,
        [detectors / f"without-{name.removesuffix('-normal')}.json" for name in images["set"]],
        [outliners / f"without-{name}.json" for name in SETS],
    )
    table.to_csv(detectors / "detections-other-hospital.csv", index=False)
    report("fitted on the other set alone", table)


def bend(image: Pixels, power: float) -> Pixels:
    return np.rint(255 * (np.arange(256) / 255) ** power).astype(np.uint8)[image]


def score_other(manifest: Path) -> None:
    folder = manifest.parent.resolve()
    cases = (load(folder / r.image, folder / r.mask) for r in pd.read_csv(manifest).itertuples())
    report_auto(f"{folder.name}/{manifest.name}", cases)


def score_phantoms(count: int) -> None:
    for label, kind in (("benign", "lobulated"), ("malignant", "spiculated")):
        made = (phantom(label, 100 + k) for k in range(count))
        cases = (Example("", Scan(p.pixels, p.spacing), p.mask) for p in made)
        report_auto(f"{kind} 3D phantoms", cases)
    plain = [Scan(speckle((24, 96, 96), seed)) for seed in range(count)]
    refused = sum(isinstance(r, CaseError) for r in detect_lesions(plain, select_backend("auto")))
    line("no-lesion, speckle volumes", f"{refused}/{count}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("detectors", nargs="?", type=Path)
    parser.add_argument("outliners", nargs="?", type=Path)
    parser.add_argument("--other", type=Path, metavar="MANIFEST", help="another set, with masks")
    parser.add_argument("--phantoms", type=int, default=10, help="of each kind")
    arguments = parser.parse_args()
    if arguments.detectors and not arguments.outliners:
        parser.error("give both folders, or neither")
    if arguments.detectors:
        score_images(arguments.detectors, arguments.outliners)
    if arguments.other:
        score_other(arguments.other)
    score_phantoms(arguments.phantoms)


if __name__ == "__main__":
    main()
