"""How training's time and memory grow with a features table, up to 50,000 volumes of 200 slices.

    python benchmarks/training_scale.py [--volumes 500 5000 50000] [--recipe ovarian]

The table is drawn at random as it is read, and the time for that is included.
"""

import argparse
import resource
from functools import partial

import numpy as np
import pandas as pd

from gpucad.bench.timing import best_seconds
from gpucad.classifier.training import fit_model
from gpucad.features.recipes import DEFINITIONS_VERSION, RECIPES, feature_names
from gpucad.features.table import COLUMNS

SLICES, VOLUMES_A_CHUNK = 200, 100


def chunks(volumes, names):
    """Yield volumes of noise; every other one is malignant, in a twentieth of its slices."""
    for first in range(0, volumes, VOLUMES_A_CHUNK):
        last = min(first + VOLUMES_A_CHUNK, volumes)
        case, depth = np.divmod(np.arange(first * SLICES, last * SLICES), SLICES)
        values = np.random.default_rng(first).standard_normal((len(case), len(names)))
        values[(case % 2 == 1) & (depth < SLICES // 20), :6] += 1
        label = np.where(case % 2, "malignant", "benign")
        rows = pd.DataFrame({"id": case.astype(str), "slice": depth, "label": label}).assign(
            status="ok", message="", group="", grouped_by="scan", region="field", digest="",
            pixels=10_000, axis=0, definitions=DEFINITIONS_VERSION,
        )  # fmt: skip
        described = rows.reindex(columns=list(COLUMNS)).astype(COLUMNS)
        yield pd.concat([described, pd.DataFrame(values, columns=names)], axis=1)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--volumes", type=int, nargs="+", default=[500, 5000, 50_000])
    parser.add_argument("--recipe", choices=RECIPES, default="ovarian")
    arguments = parser.parse_args()
    names, smallest = feature_names(arguments.recipe), None
    for volumes in sorted(arguments.volumes):
        train = partial(fit_model, partial(chunks, volumes, names), arguments.recipe)
        seconds = best_seconds(train, repeats=1)
        smallest = smallest or seconds
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10
        print(
            f"{volumes * SLICES:>12,} rows: {seconds:6.1f} s, {seconds / smallest:4.1f}× the "
            f"smallest; peak {peak} MiB"
        )


if __name__ == "__main__":
    main()
