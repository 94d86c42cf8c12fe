"""The report of a scored archive. Its size and memory are bounded, however many cases there are."""

from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gpucad.classifier.model import Model, facts
from gpucad.classifier.scoring import Scored
from gpucad.report.pages import write_page
from gpucad.report.plots import profile
from gpucad.report.thumbnails import Thumbnails, why_no_pictures

# For each section: how many cases get a card, and how many are named at all.
_SHOWN = {"ranked": (48, 1000), "review": (12, 200), "no-lesion": (0, 200), "error": (0, 200)}
_FIELDS = ["id", "message", "decision", "probability", "prediction", "worst_slice", "label"]
_BINS = 20
_CAUSES = 20


class ScoreReport:
    """Collects what the report shows while scores stream past.

    Give ``add`` to ``score_chunks`` as its ``watch``, and call ``write`` after the last chunk.
    """

    def __init__(self, model: Model) -> None:
        self._model = model
        self._outcomes: Counter[str] = Counter()
        self._causes: Counter[str] = Counter()
        self._histogram = {call: np.zeros(_BINS, np.int64) for call in ("benign", "malignant")}
        self._sections: dict[str, list[dict[str, Any]]] = {name: [] for name in _SHOWN}

    def add(self, scored: Scored) -> None:
        """Take in a batch of scores."""
        scores = scored.scores
        status, prediction = scores["status"], scores["prediction"]
        errors = scores[status == "error"]
        outcome = prediction.where(status == "ok", status)
        self._outcomes.update(outcome.tolist())
        self._causes.update(message.partition(":")[0] for message in errors["message"].tolist())
        for call, counts in self._histogram.items():
            counts += np.histogram(scores["probability"][prediction == call], _BINS, (0, 1))[0]

        self._rank("ranked", scores[prediction.isin(self._histogram)], scored)
        self._rank("review", scores[outcome == "review"], scored)
        for name, rows in (("no-lesion", scores[status == "no-lesion"]), ("error", errors)):
            room = _SHOWN[name][1] - len(self._sections[name])
            self._sections[name] += rows.head(room)[_FIELDS].to_dict("records")

    def write(self, path: Path, thumbnails: Thumbnails | None = None) -> None:
        """Write the report. Only the cases that get a card are read again."""
        no_pictures = why_no_pictures(thumbnails)
        cards = {name: self._sections[name][:count] for name, (count, _) in _SHOWN.items()}
        if thumbnails is not None and not no_pictures:
            for card in cards["ranked"] + cards["review"]:
                card["thumbnail"] = thumbnails.draw(card["id"], card["worst_slice"])
        write_page(
            "scores.html",
            path,
            facts=facts(self._model),
            threshold=float(self._model.calibration.probability(np.array(self._model.threshold))),
            total=self._outcomes.total(),
            outcomes=self._outcomes,
            causes=sorted(self._causes.items(), key=lambda cause: (-cause[1], cause[0]))[:_CAUSES],
            histogram=np.column_stack(list(self._histogram.values())).tolist(),
            sections=self._sections,
            cards=cards,
            no_pictures=no_pictures,
        )

    def _rank(self, name: str, rows: pd.DataFrame, scored: Scored) -> None:
        """Keep a section's highest decisions; a tie goes to the earlier case."""
        kept, (with_card, named) = self._sections[name], _SHOWN[name]
        if len(kept) == named:
            rows = rows[rows["decision"] > kept[-1]["decision"]]
        best = rows.sort_values("decision", ascending=False, kind="stable").head(named)
        fresh = best[_FIELDS].to_dict("records")
        for case, record in zip(best.index[:with_card], fresh, strict=False):
            record["profile"] = profile(*scored.profile(case), self._model.threshold)
        self._sections[name] = sorted(kept + fresh, key=lambda row: -row["decision"])[:named]
