"""A model in words, for `gpucad info`, the end of training and the reports."""

import numpy as np

from gpucad.classifier.model import Model, Site, SiteFigure, Training


def describe(model: Model) -> str:
    """Summarise a model in a few lines of text."""
    return listed(facts(model))


def listed(texts: dict[str, str]) -> str:
    """Lay facts out, a heading a line."""
    return "\n".join(f"{name + ':':<13}{text}" for name, text in texts.items())


def facts(model: Model) -> dict[str, str]:
    """Return what there is to know about a model, by heading."""
    training, svm = model.training, model.svm
    gamma = "" if svm.kernel == "linear" else f", gamma {svm.gamma:.3g}"
    kept = {
        "portable": "that hold across gain and zoom",
        "t-test": "kept by the t-test",
        "all": "kept without selection",
    }[training.selection]
    focus = ", favouring slices that stand out from their volume" if training.focused else ""
    folds = f"with each {training.hold_out} left out" if training.hold_out else "out of fold"
    probability = model.calibration.probability(np.array(model.threshold))
    return {
        "Model": f"{model.digest[:12]}, from gpucad {training.gpucad}",
        "Measures": f"recipe {model.recipe}, region {model.region}, slices along axis {model.axis}",
        "Cases": f"{training.benign:,} benign and {training.malignant:,} malignant, in "
        f"{training.groups:,} groups by {training.grouped_by}",
        "Left out": f"{training.unlabelled:,} with no label, {training.no_lesion:,} with no lesion "
        f"found, {training.errors:,} with errors",
        "Samples": f"{training.fitted_samples:,} of {training.samples:,}{focus}; "
        f"seed {training.seed}",
        "Features": f"{len(model.features)} {kept}: " + ", ".join(model.features),
        "SVM": f"{svm.kernel} kernel, C {training.cost:g}{gamma}, {len(svm.coefficients):,} "
        f"support vectors, trained by {training.library}",
        "Pooling": "mean of the slices, weighted by counted pixels"
        if model.highest is None
        else f"mean of the {model.highest} highest slices",
        "Threshold": f"decision {model.threshold:.3f}, probability {probability:.2f}"
        + ("" if model.site else _aim(training)),
        "AUC": f"{training.out_of_fold_auc:.3f} {folds}, on the cases that tuned the model; "
        "quote the figure from `gpucad evaluate`",
    } | (site_facts(model.site) if model.site else {})


def site_facts(site: Site) -> dict[str, str]:
    """Return what calibration used and what it achieved, by heading."""
    aim = f"; set for sensitivity {site.target_sensitivity:g}" if site.target_sensitivity else ""
    seen = f"; {site.left_out:,} left out, as training saw their patients" if site.left_out else ""

    def change(figure: SiteFigure, style: str) -> str:
        interval = f"{figure.low:{style}} to {figure.high:{style}}"
        return f"{figure.value:{style}} ({interval}) out of fold, from {figure.before:{style}}"

    return {
        "Site": f"calibrated on {site.benign:,} benign and {site.malignant:,} malignant cases in "
        f"{site.groups:,} groups, with AUC {site.auc:.3f}{seen}",
        "Holds at": f"prevalence {site.prevalence:.3g}{aim}",
        "Sensitivity": change(site.sensitivity, ".1%"),
        "Specificity": change(site.specificity, ".1%"),
        "Brier score": change(site.brier, ".3f"),
    }


def _aim(training: Training) -> str:
    if training.sensitivity is None:
        return ""
    aim = f", set for sensitivity {training.sensitivity:g}"
    # A new malignant case scores below all n of training with probability 1 / (n + 1).
    reach = training.malignant / (training.malignant + 1)
    if training.sensitivity <= reach:
        return aim
    return f"{aim}, but {training.malignant:,} malignant cases can promise only {reach:.3g}"
