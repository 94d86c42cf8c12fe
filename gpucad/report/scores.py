"""The report of a scored archive."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from gpucad.classifier.description import facts
from gpucad.classifier.model import Model
from gpucad.classifier.scoring import Scored
from gpucad.report.plots import profile
from gpucad.report.review import Draw, Review

_BINS = 20
_TILES = {
    "malignant": "called malignant",
    "benign": "called benign",
    "review": "to review",
    "no-lesion": "no lesion found",
    "dismissed": "marked as not a lesion",
    "error": "errors",
}


class ScoreReport:
    """Turns scores into a review's cards. Give ``add`` to ``score_chunks`` as its ``watch``."""

    def __init__(self, model: Model, review: Review) -> None:
        self._model, self._review = model, review
        self._threshold = float(model.calibration.probability(np.array(model.threshold)))
        self._cases = 0
        self._histogram = {call: np.zeros(_BINS, np.int64) for call in ("benign", "malignant")}

    def add(self, scored: Scored) -> None:
        """Take in a batch of scores."""
        lesions, threshold = scored.lesions, self._model.threshold
        self._cases += len(scored.cases)
        for call, counts in self._histogram.items():
            called = lesions["probability"][lesions["prediction"] == call]
            counts += np.histogram(called, _BINS, (0, 1))[0]

        rows = lesions.assign(margin=(lesions["decision"] - threshold).abs()).round(
            {"margin": 4, "probability": 4, "confidence": 4, "volume_mm3": 2}
        )
        for row in rows.to_dict("records"):
            if row["status"] == "error":
                self._review.add_error(row["id"], row["cause"] or row["message"], row["message"])
                # An outline that could not be measured can still be looked at, and marked.
                if not pd.isna(row["lesion"]):
                    self._review.add(row, "review")
                continue
            samples = slice(row["first_sample"], row["first_sample"] + row["samples"])
            bars = profile(scored.slices[samples], scored.decisions[samples], threshold)
            kind = row["prediction"] or "no-lesion"
            self._review.add(row, kind, -row["decision"], bars and vars(bars))

    def write(
        self, manifest: Mapping[str, Sequence[str]] | None, draw: Draw | None, no_pictures: str
    ) -> None:
        """Write the report. See `Review.write`."""
        self._review.write(
            "scores.html",
            _TILES,
            "Most suspicious first",
            manifest,
            draw,
            no_pictures,
            facts=facts(self._model),
            threshold=self._threshold,
            total=self._cases,
            histogram=np.column_stack(list(self._histogram.values())).tolist(),
        )
