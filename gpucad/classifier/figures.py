"""What an evaluation found, from the scores of labelled cases. Every case is accounted for."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from gpucad.arrays import Integers
from gpucad.classifier.folds import grouped_by
from gpucad.classifier.metrics import RESAMPLES, Difference, Estimate, confusion, estimates
from gpucad.classifier.model import Model
from gpucad.classifier.selection import contrast
from gpucad.version import __version__

METRICS_VERSION = 1

FIGURES = {
    "auc": "AUC",
    "accuracy": "Accuracy",
    "sensitivity": "Sensitivity",
    "specificity": "Specificity",
    "ppv": "PPV",
    "npv": "NPV",
    "brier": "Brier score",
}
COMPARISONS = {
    "kernels": "SVM kernels",
    "feature_groups": "Feature groups",
    "overlap": "With and without the cases seen in training, and their patients",
}

FEW_GROUPS = 10


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation:
    """The result of a cross-validation or an external test.

    Attributes
    ----------
    metrics
        What ``metrics.json`` holds. Each of ``FIGURES`` has a ``value``, a ``low`` and a ``high``.
    predictions
        A row a case: the columns of a scores table, and ``fold`` or ``in_training``.
    features
        A row a feature: its mean and SD in each class, Welch's p-value, and the share of the
        models that use it.
    counted
        The rows of ``predictions`` that the figures come from.
    """

    metrics: dict[str, Any]
    predictions: pd.DataFrame
    features: pd.DataFrame
    counted: pd.DataFrame

    def method(self) -> str:
        """Say in a sentence how the figures were made."""
        metrics = self.metrics
        how = (
            f"Nested {metrics['folds']}-fold cross-validation"
            + (f", a fold for each {metrics['hold_out']}" if metrics["hold_out"] else "")
            if "folds" in metrics
            else f"External test of model {metrics['model'][:12]}"
        )
        counts = metrics["counts"]["total"]
        return (
            f"{how} (recipe {metrics['recipe']}, region {metrics['region']}, {metrics['kernel']} "
            f"SVM by {metrics['library']}) on {counts['benign']:,} benign and "
            f"{counts['malignant']:,} malignant cases, in {metrics['groups']:,} groups by "
            f"{metrics['grouped_by']}."
        )

    def summary(self) -> str:
        """Give the method, the figures with their 95% intervals, and the notes, as text."""
        lines = [self.method()]
        lines += [f"  {FIGURES[name]:<13}{show(name, self.metrics[name])}" for name in FIGURES]
        calls = self.metrics["confusion"]
        lines.append(f"  {'Calls':<13}" + ", ".join(f"{k.upper()} {n:,}" for k, n in calls.items()))
        for title, rows in self.tables().items():
            lines.append(f"{title}:")
            lines += [f"  {name:<16} AUC {show('auc', row['auc'])}" for name, row in rows.items()]
        for name, other in self.metrics["comparisons"].get("against", {}).items():
            cases = sum(other["counts"]["total"].values())
            lines.append(f"Against {name} ({other['kind']}), on {cases:,} cases:")
            lines += [
                f"  {FIGURES[each]:<13}{show(each, other[each])}; model minus {name} "
                + show_difference(each, other["difference"][each])
                for each in ("auc", "sensitivity", "specificity")
                if other[each]["value"] is not None
            ]
        return "\n".join(lines + self.metrics["notes"])

    def tables(self) -> dict[str, dict[str, Any]]:
        """Return the comparisons that are rows of the model's own figures, by heading."""
        found = self.metrics["comparisons"]
        tables = {title: found[key] for key, title in COMPARISONS.items() if key in found}
        return tables | {f"By {name}": rows for name, rows in found.get("by", {}).items()}

    def __repr__(self) -> str:
        return self.summary()


def show(name: str, estimate: Estimate, sign: str = "") -> str:
    """Format a figure with its interval."""
    value, low, high = estimate["value"], estimate["low"], estimate["high"]
    if value is None:
        return "undefined"
    style = sign + (".3f" if name in ("auc", "brier") else ".2%")
    interval = "" if low is None else f" ({low:{style}} to {high:{style}})"
    return f"{value:{style}}{interval}"


def show_difference(name: str, difference: Difference) -> str:
    """Format a difference with its interval and its p-value."""
    text, p_value = show(name, difference, "+"), difference["p_value"]
    if p_value is None:
        return text
    return f"{text}, p < 0.001" if p_value < 0.001 else f"{text}, p = {p_value:.3f}"


def can_be_judged(scores: pd.DataFrame, groups: Integers) -> bool:
    """Whether each class has enough groups for its figures to mean something."""
    return _fewest_groups(scores["label"], groups) >= FEW_GROUPS


def judged(scores: pd.DataFrame) -> pd.DataFrame:
    """Keep the cases that can be right or wrong: those with a label and no error.

    Adds ``malignant``, ``positive`` and ``called``. A case with no lesion found is a negative call
    of probability 0, however odd its image; a scored one marked for review has no call.
    """
    rows = scores[(scores["label"] != "") & (scores["status"] != "error")]
    return rows[["id", "status", "label", "prediction", "worst_slice"]].assign(
        probability=rows["probability"].fillna(0.0),
        malignant=rows["label"] == "malignant",
        positive=rows["prediction"] == "malignant",
        called=~_in_review(rows),
    )


def figures(scores: pd.DataFrame, groups: Integers, seed: int) -> dict[str, Any]:
    """Return ``FIGURES``, the confusion table, and each class's cases counted by outcome."""
    scores = scores.reset_index(drop=True)
    rows = judged(scores)
    malignant, positive, called = (
        rows[name].to_numpy(bool) for name in ("malignant", "positive", "called")
    )
    probability = rows["probability"].to_numpy()
    outcomes = {
        "total": scores["label"] != "",
        "no_lesion": scores["status"] == "no-lesion",
        "review": _in_review(scores),
        "error": scores["status"] == "error",
    }
    return {
        **estimates(malignant, probability, positive, called, groups[rows.index], seed),
        "confusion": confusion(malignant[called], positive[called])._asdict(),
        "counts": {
            outcome: {
                label: int((these & (scores["label"] == label)).sum())
                for label in ("benign", "malignant")
            }
            for outcome, these in outcomes.items()
        },
    }


def assess(
    scores: pd.DataFrame,
    cases: pd.DataFrame,
    groups: Integers,
    means: pd.DataFrame,
    models: Sequence[Model],
    setting: dict[str, Any],
) -> Evaluation:
    """Put an evaluation together. The first four arguments have a row a case, in one order."""
    model, labelled = models[0], (scores["label"] != "").to_numpy(bool)
    metrics = {
        **figures(scores, groups, setting["seed"]),
        "unlabelled": int((~labelled).sum()),
        "groups": len(np.unique(groups[labelled])),
        "grouped_by": grouped_by(cases[labelled]),
        "recipe": model.recipe,
        # A model of computed contours may be tested on boxes, searches or drawn masks.
        "region": " and ".join(sorted(set(scores["region"]) - {""})),
        "kernel": model.svm.kernel,
        "target_sensitivity": model.target_sensitivity,
        "resamples": RESAMPLES,
        "covariates": [covariate.name for covariate in model.covariates],
        **setting,
        "gpucad": __version__,
        "version": METRICS_VERSION,
    }
    metrics["notes"] = _notes(metrics, groups[labelled], scores["label"][labelled])

    used = labelled & (scores["status"] == "ok").to_numpy(bool)
    tested = contrast(
        means.to_numpy()[used], (scores["label"] == "malignant").to_numpy(bool)[used], groups[used]
    )
    names = list(means)
    features = pd.DataFrame(
        {
            "feature": names,
            "benign_mean": tested.means[0],
            "benign_sd": tested.deviations[0],
            "malignant_mean": tested.means[1],
            "malignant_sd": tested.deviations[1],
            "p_value": tested.p_values,
            "used": [np.mean([name in each.features for each in models]) for name in names],
        }
    )
    return Evaluation(metrics, scores, features, scores)


def _in_review(scores: pd.DataFrame) -> pd.Series:
    return (scores["status"] == "ok") & (scores["prediction"] == "review")


def _notes(metrics: dict[str, Any], groups: Integers, labels: pd.Series) -> list[str]:
    notes = []
    if (seen := metrics.get("in_training")) and "folds" in metrics:
        notes.append(
            f"The appearance network learnt from the diagnoses of {seen:,} of {len(labels):,} "
            "cases, marked in_training. They and their patients were scored without that group of "
            "features, so these figures owe nothing to what it remembers."
        )
    elif seen and metrics["left_out"]:
        notes.append(
            f"{seen:,} of {len(labels) + metrics['left_out']:,} cases were in the model's training "
            f"data. These figures leave out them and their patients: {metrics['left_out']:,} cases."
        )
    elif seen:
        notes.append(
            f"Not a fair external test: {seen:,} of {len(labels):,} cases were in the model's "
            "training data, so these figures are too good."
        )
    treatments = {
        "no_lesion": "No lesion found in {}: counted as negative calls.",
        "review": "Marked for review, as unfamiliar: {}. They count in the AUC and the Brier "
        "score, but get no call.",
        "error": "Errors in {}: they count in no figure.",
    }
    for outcome, text in treatments.items():
        counts = metrics["counts"][outcome]
        if any(counts.values()):
            notes.append(
                text.format("{benign:,} benign and {malignant:,} malignant cases".format(**counts))
            )
    notes += [
        f"Left out of the comparison with {name}, which has no answer for them: {count:,}."
        for name, other in metrics["comparisons"].get("against", {}).items()
        if (count := other["unanswered"])
    ]
    if metrics["unlabelled"]:
        notes.append(f"Cases left out for having no label: {metrics['unlabelled']:,}.")
    if "folder" in metrics["grouped_by"]:
        notes.append("Scans with no patient id that share a folder are taken to be of one patient.")
    if "scan" in metrics["grouped_by"]:
        notes.append(
            "Scans with no patient id are taken to be of different patients. If they are not, "
            "these figures are too good or too certain: add a patient column."
        )
    if (fewest := _fewest_groups(labels, groups)) < FEW_GROUPS:
        notes.append(f"Groups in the smaller class: only {fewest}. Read the intervals with care.")
    if exact := [title for name, title in FIGURES.items() if _has_no_width(metrics[name])]:
        notes.append(
            f"Every resample gave the same {', '.join(exact)}. An interval of no width is not "
            "certainty: with n groups and no mistake, the true rate of mistakes may be 3/n."
        )
    return notes


def _fewest_groups(labels: pd.Series, groups: Integers) -> int:
    return min(len(np.unique(groups[labels == label])) for label in ("benign", "malignant"))


def _has_no_width(estimate: Estimate) -> bool:
    return estimate["low"] is not None and estimate["low"] == estimate["high"]
