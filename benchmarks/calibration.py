"""Whether a sensitivity that is set on half of a site's patients holds on the other half.

    python benchmarks/calibration.py SCORES [--sensitivity 0.95] [--splits 500]

SCORES is a scores table or a predictions.csv, of labelled cases that the model has not seen.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

from gpucad.classifier.figures import judged
from gpucad.classifier.folds import deal_folds
from gpucad.classifier.metrics import confusion
from gpucad.classifier.site_calibration import require_enough, rescored, site_point
from gpucad.errors import InputError


def half_splits(scores: pd.DataFrame, sensitivity: float, splits: int) -> pd.DataFrame:
    """Return the rates on the other half, for each split that `gpucad calibrate` would accept."""
    groups = scores["group"].factorize()[0]
    malignant, labelled = (scores["label"] == "malignant").to_numpy(), scores["label"] != ""
    rates = []
    for seed in range(splits):
        rng = np.random.default_rng(seed)
        first = deal_folds(groups, malignant, labelled.to_numpy(), 2, rng) == seed % 2
        try:
            require_enough(scores[first], groups[first], sensitivity)
        except InputError:
            continue
        rows = judged(rescored(scores[~first], site_point(scores[first], sensitivity)))
        rows = rows[rows["called"]]
        rates.append(confusion(rows["malignant"].to_numpy(), rows["positive"].to_numpy()).rates())
    return pd.DataFrame(rates, columns=["sensitivity", "specificity"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("scores", type=Path)
    parser.add_argument("--sensitivity", type=float, default=0.95)
    parser.add_argument("--splits", type=int, default=500)
    arguments = parser.parse_args()
    scores = pd.read_csv(arguments.scores).fillna({"label": "", "prediction": ""})
    rates = half_splits(scores, arguments.sensitivity, arguments.splits)
    print(f"{len(rates)} of {arguments.splits} splits had enough cases")
    for name, rate in rates.items():
        low, high = rate.quantile([0.1, 0.9])
        print(f"{name}: mean {rate.mean():.1%}, and {low:.1%} to {high:.1%} in 8 splits of 10")


if __name__ == "__main__":
    main()
