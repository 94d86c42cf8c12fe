"""The report of an evaluation."""

import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd

from gpucad.atomic import atomic_path
from gpucad.classifier.figures import FIGURES, Evaluation, judged, show, show_difference
from gpucad.lesions import Result
from gpucad.report.pages import write_page
from gpucad.report.plots import calibration_bins, roc_points

Draw: TypeAlias = Callable[[set[str]], Mapping[str, list[Result]]]

_MISTAKES = 8  # of each kind
_LISTED = 200


def write_evaluation(
    evaluation: Evaluation, folder: Path, draw: Draw | None = None, no_pictures: str = ""
) -> None:
    """Write ``metrics.json`` and ``report.html`` into a folder.

    Parameters
    ----------
    draw
        Gives the results of the cases with some ids, with their pictures.
    no_pictures
        Why there is none to give.
    """
    with atomic_path(folder / "metrics.json") as draft:
        text = json.dumps(evaluation.metrics, indent=2, allow_nan=False)
        draft.write_text(f"{text}\n", encoding="utf-8", newline="\n")

    scores = evaluation.counted
    rows = judged(scores)
    probability, malignant = rows["probability"].to_numpy(), rows["malignant"].to_numpy(bool)
    wrong = rows[rows["called"] & (rows["positive"] != rows["malignant"])]
    wrong = wrong.merge(scores[["id", "confidence"]], on="id")
    missed = wrong[wrong["malignant"]].nsmallest(_MISTAKES, "probability")
    alarms = wrong[~wrong["malignant"]].nlargest(_MISTAKES, "probability")
    uncalled = scores[
        (scores["label"] != "") & ((scores["status"] != "ok") | (scores["prediction"] == "review"))
    ]
    ids = {*missed["id"], *alarms["id"]}
    drawn = draw(ids) if draw and ids else {}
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


def _cards(rows: pd.DataFrame, drawn: Mapping[str, list[Result]]) -> list[dict[str, Any]]:
    cards = rows.to_dict("records")
    for card in cards:
        # Of a search's several lesions, the row has the confidence of the one that was called.
        results = drawn.get(card["id"], [])
        called = [one for one in results if one.facts.get("confidence") == card["confidence"]]
        picture = (called or results)[0].picture if results else b""
        card["picture"] = json.loads(picture) if picture else None
    return cards
