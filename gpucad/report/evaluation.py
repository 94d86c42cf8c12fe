"""The report of an evaluation."""

import json
from pathlib import Path
from typing import Any

import pandas as pd

from gpucad.atomic import atomic_path
from gpucad.classifier.figures import FIGURES, Evaluation, judged, show, show_difference
from gpucad.report.pages import write_page
from gpucad.report.plots import calibration_bins, roc_points
from gpucad.report.thumbnails import Thumbnails, why_no_pictures

_MISTAKES = 8  # of each kind
_LISTED = 200


def write_evaluation(
    evaluation: Evaluation, folder: Path, thumbnails: Thumbnails | None = None
) -> None:
    """Write ``metrics.json`` and ``report.html`` into a folder."""
    with atomic_path(folder / "metrics.json") as draft:
        text = json.dumps(evaluation.metrics, indent=2, allow_nan=False)
        draft.write_text(f"{text}\n", encoding="utf-8", newline="\n")

    scores = evaluation.counted
    rows = judged(scores)
    probability, malignant = rows["probability"].to_numpy(), rows["malignant"].to_numpy(bool)
    wrong = rows[rows["called"] & (rows["positive"] != rows["malignant"])]
    missed = wrong[wrong["malignant"]].nsmallest(_MISTAKES, "probability")
    alarms = wrong[~wrong["malignant"]].nlargest(_MISTAKES, "probability")
    uncalled = scores[
        (scores["label"] != "") & ((scores["status"] != "ok") | (scores["prediction"] == "review"))
    ]
    no_pictures = why_no_pictures(thumbnails)
    drawn = None if no_pictures else thumbnails
    write_page(
        "evaluation.html",
        folder / "report.html",
        method=evaluation.method(),
        metrics=evaluation.metrics,
        figures=FIGURES,
        tables=evaluation.tables(),
        show_difference=show_difference,
        show=show,
        roc=roc_points(probability, malignant),
        bins=calibration_bins(probability, malignant),
        features=evaluation.features.sort_values("p_value", kind="stable").to_dict("records"),
        missed=_cards(missed, drawn),
        alarms=_cards(alarms, drawn),
        no_pictures=no_pictures,
        uncalled=uncalled.head(_LISTED).to_dict("records"),
        uncalled_count=len(uncalled),
    )


def _cards(rows: pd.DataFrame, thumbnails: Thumbnails | None) -> list[dict[str, Any]]:
    cards = rows.to_dict("records")
    for card in cards:
        if thumbnails is not None and card["status"] == "ok":
            card["thumbnail"] = thumbnails.draw(card["id"], card["worst_slice"])
    return cards
