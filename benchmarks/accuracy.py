"""Every figure in docs/accuracy.md, through the product's own commands.

    python benchmarks/accuracy.py DATA FITS

DATA holds the public sets. FITS is the folder that scripts/fit_networks.py and
scripts/build_breast_model.py wrote.
"""

import argparse
import tempfile
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
from calibration import half_splits
from held_out import CORNERS, RUN, read_images, without
from PIL import Image, ImageDraw, ImageFont
from sklearn.metrics import roc_auc_score

import gpucad
from gpucad.classifier import copies

# Where a set's own masks may be measured, and where a search was fitted without it.
REGIONS = {
    "busi": ("box", "auto"),
    "bus-uclm": ("box", "mask"),
    "oasbud": ("box", "mask"),
    "multirez": ("auto",),
}
PROMPTS = {"box": CORNERS, "mask": ["mask"], "auto": []}


def show(title: str, evaluation: gpucad.Evaluation) -> gpucad.Evaluation:
    metrics, counts = evaluation.metrics, evaluation.metrics["counts"]
    auc = "{value:.3f} ({low:.2f}-{high:.2f})".format(**metrics["auc"])
    rates = [
        f"{metrics[name]['value']:6.1%}" for name in ("accuracy", "sensitivity", "specificity")
    ]
    apart = [f"{sum(counts[kind].values()):3d} {kind}" for kind in ("review", "no_lesion", "error")]
    print(f"{title:<42}", auc, *rates, *apart, sep="  ", flush=True)
    return evaluation


def left_out(fits: Path) -> None:
    """Score each hospital with networks and an SVM that were all fitted without it."""
    images, pooled = read_images(fits).query("label in ['benign', 'malignant']"), []
    for hospital, regions in REGIONS.items():
        cases = images.query("hospital == @hospital")
        readers = cases.filter(like="reader_").dropna(axis=1).columns.tolist()
        # The list of images that the shipped networks saw does not apply to these.
        with without(fits, hospital) as model, tempfile.NamedTemporaryFile() as empty:
            for region in regions:
                manifest = cases[["id", "image", "label", "patient", *PROMPTS[region], *readers]]
                with mock.patch.object(copies, "FITTED_ON", Path(empty.name)):
                    result = gpucad.evaluate(manifest, model=model, region=region, **RUN)
                scores = show(f"{hospital}, {region}", result).predictions
                if region == regions[0]:
                    pooled.append(scores)
                    sensitivity = half_splits(scores, 0.95, 200)["sensitivity"].mean()
                    print(f"  calibrated for 95% on half its patients: {sensitivity:.1%}")
                for reader in readers:
                    auc = roc_auc_score(cases["label"] == "malignant", cases[reader] == "malignant")
                    print(f"  {reader}: {auc:.3f}")
    scores = pd.concat(pooled)
    bands = pd.cut(scores["probability"], [0, 0.1, 0.3, 0.5, 0.7, 0.9, 1])
    print((scores["label"] == "malignant").groupby(bands).agg(["mean", "size"]).round(2))


def papers(fits: Path) -> None:
    """Cross-validate the papers' recipes within a set, on contours of networks new to it."""
    for hospital in ("busi", "bus-uclm"):
        cases = read_images(fits).query("hospital == @hospital and mask != ''")
        with without(fits, hospital):
            manifest = cases[["id", "image", "label", "patient", *CORNERS]]
            table = gpucad.feature_table(manifest, recipe="full", **RUN)
            for recipe in ("ovarian", "breast"):
                show(f"{hospital}, box, {recipe}", gpucad.evaluate(table, recipe=recipe, **RUN))


def sweep(path: Path) -> None:
    """Score each frame of a real benign sweep alone."""
    frames = gpucad.read(path).pixels
    scores = pd.concat(gpucad.score(frame, model="breast", **RUN) for frame in frames)
    print("benign sweep", (scores["status"] + " " + scores["prediction"]).value_counts().to_dict())


def ovarian(folder: Path) -> None:
    model = gpucad.train(folder / "train.csv", recipe="ovarian", **RUN)
    show("mmotu, masks, ovarian", gpucad.evaluate(folder / "test.csv", model=model, **RUN))


def middle_third(volume: Path) -> dict[str, object]:
    sides = zip("zyx", gpucad.read(volume).pixels.shape, strict=True)
    box = {f"{axis}{end}": (1 + end) * size // 3 for axis, size in sides for end in (0, 1)}
    return {"image": volume.resolve(), **box}


def strangers(volumes: Path, ovaries: Path) -> None:
    """What the shipped model says of images that show no breast."""
    rng = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as scratch:
        for n in range(10):
            noise = rng.normal(110, 10 + 10 * n, (480, 600)).clip(0, 255).astype(np.uint8)
            Image.fromarray(noise).save(Path(scratch, f"noise{n}.png"))
            page = Image.new("L", (600, 480), 255 * (n % 2))
            lines = ("".join(rng.choice(list("etaoinshrdlu   "), 110)) for _ in range(35))
            ink, font = 255 * (1 - n % 2), ImageFont.load_default(10 + n)
            ImageDraw.Draw(page).multiline_text((20, 20), "\n".join(lines), ink, font)
            page.save(Path(scratch, f"text{n}.png"))
        brains = Path(scratch, "brains.csv")
        pd.DataFrame(map(middle_third, sorted(volumes.glob("*.nii*")))).to_csv(brains, index=False)
        inputs = {"ovaries, boxes": ovaries, "ovaries, no prompt": ovaries}
        inputs |= {"brain volumes, boxes": brains, "brain volumes, no prompt": volumes}
        for kind in ("noise", "text"):
            cases = pd.DataFrame({"image": [f"{kind}{n}.png" for n in range(10)]})
            boxed = cases.assign(x0=150, y0=120, x1=400, y1=300)
            for prompt, table in (("boxes", boxed), ("no prompt", cases)):
                inputs[f"{kind}, {prompt}"] = Path(scratch, f"{kind} {prompt}.csv")
                table.to_csv(inputs[f"{kind}, {prompt}"], index=False)
        for title, source in inputs.items():
            region = "auto" if "no prompt" in title else "box"
            scores = gpucad.score(source, model="breast", region=region, **RUN)
            answers = scores["status"] + " " + scores["prediction"]
            print(f"{title:<40}", answers.value_counts().to_dict())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("fits", type=Path)
    arguments = parser.parse_args()
    print("Columns: AUC (95% interval), accuracy, sensitivity, specificity\n\nLeft out")
    left_out(arguments.fits)
    print("\nThe papers' recipes")
    papers(arguments.fits)
    ovarian(arguments.data / "mmotu")
    print("\nThe shipped model on other images")
    sweep(arguments.data / "breast-3d" / "benign_sweep.nii.gz")
    strangers(arguments.data / "resect", arguments.data / "mmotu" / "test.csv")


if __name__ == "__main__":
    main()
