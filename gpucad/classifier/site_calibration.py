"""A model's probability and threshold, fitted again on one site's own labelled cases."""

from collections.abc import Iterable
from dataclasses import replace
from math import ceil

import numpy as np
import pandas as pd

from gpucad.arrays import Integers, Mask
from gpucad.choices import BackendName
from gpucad.classifier.calibration import OperatingPoint, operating_point
from gpucad.classifier.evaluation import score_labelled, seen_in_training
from gpucad.classifier.figures import FEW_GROUPS, figures
from gpucad.classifier.folds import deal_folds
from gpucad.classifier.model import Calibration, Model, Site, SiteFigure, image_marks
from gpucad.classifier.svm import svm_library
from gpucad.errors import InputError

_FOLDS = 10
_ROUNDING = 1e-9


def check_aims(sensitivity: float | None, prevalence: float | None) -> None:
    """Refuse a sensitivity or a prevalence that is no share."""
    for name, share, example in (
        ("sensitivity", sensitivity, 0.95),
        ("prevalence", prevalence, 0.1),
    ):
        if share is not None and not 0 < share < 1:
            raise InputError(f"{name} must be above 0 and below 1, such as {example}, not {share}")


def calibrate_model(
    model: Model,
    chunks: Iterable[pd.DataFrame],
    backend: BackendName = "auto",
    *,
    sensitivity: float | None = None,
    prevalence: float | None = None,
    seed: int = 0,
) -> Model:
    """Return a model with the same SVM, and the probability and threshold of a table's cases.

    Raises
    ------
    InputError
        If too few labelled cases remain once those seen in training are left out.
    """
    check_aims(sensitivity, prevalence)
    scores, cases, groups, _ = score_labelled(model, chunks, svm_library(backend))
    # The model is too sure of what it has seen, so those decisions would misplace the threshold.
    seen = np.isin(groups, groups[seen_in_training(model, cases)])
    scores, cases, groups = scores[~seen], cases[~seen], groups[~seen]
    try:
        require_enough(scores, groups, sensitivity)
    except InputError as error:
        if not seen.any():
            raise
        raise InputError(
            f"{error}, after leaving out {seen.sum():,} cases of patients seen in training"
        ) from None

    point = site_point(scores, sensitivity, prevalence)
    before = figures(scores, groups, seed)
    after = figures(rescored_out_of_fold(scores, groups, sensitivity, seed), groups, seed)
    called, malignant = _called(scores), _malignant(scores)
    site = Site(
        int((called & ~malignant).sum()),
        int((called & malignant).sum()),
        len(np.unique(groups[called])),
        int(seen.sum()),
        sensitivity,
        prevalence or float(malignant[called].mean()),
        SiteFigure(before["sensitivity"]["value"], **after["sensitivity"]),
        SiteFigure(before["specificity"]["value"], **after["specificity"]),
        SiteFigure(before["brier"]["value"], **after["brier"]),
        before["auc"]["value"],
        *image_marks(cases[called]),
    )
    calibration = Calibration(point.slope, point.intercept)
    return replace(model, threshold=point.threshold, calibration=calibration, site=site)


def require_enough(scores: pd.DataFrame, groups: Integers, sensitivity: float | None) -> None:
    """Refuse scores that are too few to fit a probability on, or to promise the sensitivity."""
    called, malignant = _called(scores), _malignant(scores)
    benign, cancers = (len(np.unique(groups[called & side])) for side in (~malignant, malignant))
    if min(benign, cancers) < FEW_GROUPS:
        raise InputError(
            f"too few cases: calibration needs {FEW_GROUPS} separate patients or scans with a call "
            f"in each class, but there are {benign:,} benign and {cancers:,} malignant"
        )
    if sensitivity is None:
        return
    found = _share_found(scores)
    if found <= sensitivity:
        raise InputError(
            f"no threshold reaches sensitivity {sensitivity:g}: a lesion was found in only "
            f"{found:.1%} of the malignant cases. Give them boxes, or ask for less"
        )
    # A new malignant case scores below all n of these with probability 1 / (n + 1).
    needed = ceil(sensitivity / (found - sensitivity) - _ROUNDING)
    if cancers < needed:
        raise InputError(
            f"too few cases: sensitivity {sensitivity:g} needs {needed:,} separate malignant "
            f"patients or scans with a call, but there are {cancers:,}"
            + ("" if found == 1 else f", and no lesion was found in {1 - found:.1%}")
        )


def site_point(
    scores: pd.DataFrame, sensitivity: float | None, prevalence: float | None = None
) -> OperatingPoint:
    """Fit the probability and the threshold to a scores table's decisions and labels."""
    called = _called(scores)
    decisions, malignant = scores["decision"].to_numpy()[called], _malignant(scores)[called]
    share = prevalence or float(malignant.mean())
    return operating_point(decisions, malignant, share, sensitivity, _share_found(scores))


def rescored(scores: pd.DataFrame, point: OperatingPoint) -> pd.DataFrame:
    """Return a scores table with the probabilities and calls of another operating point."""
    decisions = scores["decision"].to_numpy()
    calls = np.where(decisions >= point.threshold, "malignant", "benign")
    with np.errstate(invalid="ignore"):  # a case with no decision gets no probability
        probability = Calibration(point.slope, point.intercept).probability(decisions)
    return scores.assign(
        probability=probability,
        prediction=scores["prediction"].mask(_called(scores), calls),
    )


def rescored_out_of_fold(
    scores: pd.DataFrame, groups: Integers, sensitivity: float | None, seed: int
) -> pd.DataFrame:
    """Give each case the probability and call that were fitted without its group."""
    rng = np.random.default_rng(seed)
    fold = deal_folds(groups, _malignant(scores), _called(scores), _FOLDS, rng)
    parts = [
        rescored(scores[fold == out], site_point(scores[fold != out], sensitivity))
        for out in np.unique(fold)
    ]
    return pd.concat(parts).loc[scores.index]


def _called(scores: pd.DataFrame) -> Mask:
    has_call = scores["prediction"].isin(["benign", "malignant"])
    return (has_call & (scores["label"] != "")).to_numpy(bool)


def _malignant(scores: pd.DataFrame) -> Mask:
    return (scores["label"] == "malignant").to_numpy(bool)


def _share_found(scores: pd.DataFrame) -> float:
    """Return the share of malignant cases with a lesion, of those that count in a sensitivity."""
    malignant = _malignant(scores)
    found = int((malignant & _called(scores)).sum())
    return found / (found + int((malignant & (scores["status"] == "no-lesion")).sum()))
