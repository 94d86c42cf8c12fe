"""Every figure in docs/accuracy.md, through the product's own train and evaluate.

    python benchmarks/accuracy.py DATA --outlines FOLDER [--detections TABLE]

DATA holds busi/, bus-uclm/, mmotu/ and resect/. The shipped outline network and detector have seen
both breast sets, so only rows that say so use them on those. FOLDER holds the networks from
scripts/fit_outline_network.py --held-out, and TABLE the boxes that held-out detectors found, from
benchmarks/detection_accuracy.py.
"""

import argparse
import json
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from examples import Example, outlines
from gpucad.segmentation.parameters import IMAGE
from PIL import Image, ImageDraw, ImageFont
from sklearn.metrics import roc_auc_score

import gpucad
from gpucad.archive.cases import Box
from gpucad.features.recipes import RADIOLOGY

SETS = ("busi", "bus-uclm")
CORNERS = ["x0", "y0", "x1", "y1"]
RUN = {"backend": "cpu", "workers": 1, "quiet": True}
SEEDS = 5


def read_cases(folder: Path) -> pd.DataFrame:
    cases = pd.read_csv(folder / "cases.csv").drop(columns="mask")
    return cases.assign(image=[folder.resolve() / image for image in cases["image"]])


def unseen_by(networks: list[Path], cases: pd.DataFrame) -> pd.Series:
    """For each case, the network among these that was fitted without it."""
    chosen = {case: path for path in networks for case in json.loads(path.read_bytes())["unseen"]}
    return cases["id"].map(chosen.__getitem__)


def measure(cases: pd.DataFrame, networks: pd.Series | Path) -> pd.DataFrame:
    """Recipe full on contours from the given networks. A case with no box is ``no-lesion``."""
    with tempfile.TemporaryDirectory() as scratch:
        masks = [Path(scratch, f"{number}.png") for number in range(len(cases))]
        for case, mask in zip(cases.assign(network=networks).itertuples(), masks, strict=True):
            Image.fromarray(contour(case)).save(mask, compress_level=1)
        manifest = Path(scratch, "cases.csv")
        cases.drop(columns=CORNERS).assign(mask=masks, region="box").to_csv(manifest, index=False)
        table = gpucad.feature_table(manifest, recipe="full", region="box", **RUN)
    missed = table["id"].isin(cases["id"][cases["x0"].isna()])
    table.loc[missed, ["status", "message"]] = "no-lesion", "no lesion found"
    return table


def contour(case) -> np.ndarray:
    """A case's computed mask: empty where it has no box, or the contour vanished."""
    scan = gpucad.read(case.image)
    empty = np.zeros(scan.pixels.shape[1:], bool)
    if pd.isna(case.x0):
        return empty
    prompted = Example(case.id, scan, box=Box(*(int(getattr(case, c)) for c in CORNERS)))
    parameters = replace(IMAGE, network=case.network)
    return outlines([prompted], parameters)[0][0]


def show(title: str, evaluation: gpucad.Evaluation) -> gpucad.Evaluation:
    metrics, counts = evaluation.metrics, evaluation.metrics["counts"]
    auc = "{value:.3f} ({low:.2f}-{high:.2f})".format(**metrics["auc"])
    rates = [
        f"{metrics[name]['value']:6.1%}" for name in ("accuracy", "sensitivity", "specificity")
    ]
    apart = [f"{sum(counts[kind].values()):3d} {kind}" for kind in ("review", "no_lesion", "error")]
    print(f"{title:<42}", auc, *rates, *apart, sep="  ", flush=True)
    return evaluation


def cross_validate(title: str, table: pd.DataFrame, recipe: str = "full") -> gpucad.Evaluation:
    return show(f"{title}, {recipe}", gpucad.evaluate(table, recipe=recipe, **RUN))


def show_seeds(table: pd.DataFrame, recipe: str = "full") -> None:
    runs = (gpucad.evaluate(table, recipe=recipe, seed=seed, **RUN) for seed in range(SEEDS))
    aucs = [run.metrics["auc"]["value"] for run in runs]
    print(f"  {recipe}, {SEEDS} seeds: mean {np.mean(aucs):.3f}, {min(aucs):.3f}-{max(aucs):.3f}")


def show_calipers(evaluation: gpucad.Evaluation, cases: pd.DataFrame) -> None:
    scored = evaluation.predictions.query("status != 'error'")
    for marked, part in scored.groupby(scored["id"].map(cases.set_index("id")["calipers"])):
        auc = roc_auc_score(part["label"] == "malignant", part["probability"].fillna(0))
        print(f"  calipers {marked}: {auc:.3f} on {len(part)} cases")


def within_sets(data: Path, folds: list[Path], detections: Path | None) -> None:
    alone, boxed = {}, []
    for name in SETS:
        cases = read_cases(data / name)
        networks = unseen_by(folds, cases)
        tables = {"boxes": measure(cases, networks)}
        if name != "busi":  # the style of its drawn masks gives the label away
            tables["masks"] = gpucad.feature_table(data / name / "cases.csv", recipe="full", **RUN)
        for region, table in tables.items():
            cross_validate(f"{name}, {region}", table, "ovarian")
            cross_validate(f"{name}, {region}", table, "breast")
            if region == "masks":
                show_seeds(table, "breast")
        if detections:
            found = pd.read_csv(detections).set_index("id").reindex(cases["id"])
            tables["no prompt"] = measure(
                cases.assign(**{c: found[c].to_numpy() for c in CORNERS}), networks
            )
        for region, table in tables.items():
            evaluation = cross_validate(f"{name}, {region}", table)
            show_seeds(table)
            if "calipers" in cases:
                show_calipers(evaluation, cases)
        plain = gpucad.feature_table(data / name / "cases.csv", recipe="full", region="box", **RUN)
        cross_validate(f"{name}, boxes, shipped network", plain)
        show_seeds(plain)
        boxed.append(tables["boxes"])
        measured = tables["boxes"].query("status == 'ok'")
        malignant = measured["label"] == "malignant"
        alone[name] = {
            feature: roc_auc_score(malignant, measured[feature]) for feature in RADIOLOGY
        }
    cross_validate("both sets, boxes", pd.concat(boxed, join="inner", ignore_index=True))
    print("\nEach feature alone, from boxes", pd.DataFrame(alone).round(2), sep="\n")


def across_sets(data: Path, outlines: Path) -> None:
    """Fit the outline network and the SVM on one hospital, and test both on the other."""
    for trained, tested in (SETS, SETS[::-1]):
        network = outlines / f"without-{tested}.json"
        training, test = (measure(read_cases(data / name), network) for name in (trained, tested))
        for recipe in ("ovarian", "breast", "full"):
            model = gpucad.train(training, recipe=recipe, **RUN)
            show(f"{trained} to {tested}, {recipe}", gpucad.evaluate(test, model=model, **RUN))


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
        inputs = {"ovaries, boxes": ovaries}
        inputs |= {"brain volumes, boxes": brains, "brain volumes, no prompt": volumes}
        for kind in ("noise", "text"):
            cases = pd.DataFrame({"image": [f"{kind}{n}.png" for n in range(10)]})
            boxed = cases.assign(x0=150, y0=120, x1=400, y1=300)
            for prompt, table in (("boxes", boxed), ("no prompt", cases)):
                inputs[f"{kind}, {prompt}"] = Path(scratch, f"{kind} {prompt}.csv")
                table.to_csv(inputs[f"{kind}, {prompt}"], index=False)
        for title, source in inputs.items():
            scores = gpucad.score(source, model="breast", **RUN)
            answers = scores["status"] + " " + scores["prediction"]
            print(f"{title:<40}", answers.value_counts().to_dict())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--outlines", type=Path, required=True, metavar="FOLDER")
    parser.add_argument("--detections", type=Path, metavar="TABLE")
    arguments = parser.parse_args()
    folds = sorted(arguments.outlines.glob("without-fold*.json"))
    print("Columns: AUC (95% interval), accuracy, sensitivity, specificity\n\nWithin a set")
    within_sets(arguments.data, folds, arguments.detections)
    print("\nOn a separate test set")
    across_sets(arguments.data, arguments.outlines)
    ovarian(arguments.data / "mmotu")
    print("\nThe shipped model on other images")
    strangers(arguments.data / "resect", arguments.data / "mmotu" / "test.csv")


if __name__ == "__main__":
    main()
