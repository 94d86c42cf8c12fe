"""Testing a recipe by nested cross-validation, or a model on cases from elsewhere."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, get_args

import numpy as np
import pandas as pd

from gpucad.arrays import Integers, Mask
from gpucad.choices import BackendName, Recipe, SvmKernel
from gpucad.classifier import comparisons
from gpucad.classifier.batches import Batch, as_samples, read_batches
from gpucad.classifier.cohort import Chunks, Cohort, case_means, check_labels, gather
from gpucad.classifier.columns import ColumnNames, find_columns, own_columns
from gpucad.classifier.copies import has_copy, read_fitted_on
from gpucad.classifier.figures import Evaluation, assess, can_be_judged, figures
from gpucad.classifier.folds import check_folds, deal_folds, link_groups
from gpucad.classifier.model import APPEARANCE, Model, short_digest
from gpucad.classifier.options import DEFAULT_OPTIONS, TrainingOptions
from gpucad.classifier.scoring import SCORE_COLUMNS, scorer, with_column
from gpucad.classifier.svm import Library, svm_library
from gpucad.classifier.training import fit_cases, in_steps, require_groups
from gpucad.errors import InputError
from gpucad.features.recipes import GROUPS, RECIPES

_IDENTITY = ["label", "group", "grouped_by", "digest", "fingerprint"]


class Tested(NamedTuple):
    """A row a case: its scores, what identifies it, its group, and its mean features."""

    scores: pd.DataFrame
    cases: pd.DataFrame
    groups: Integers
    means: pd.DataFrame


def cross_validate(
    chunks: Chunks,
    recipe: Recipe,
    options: TrainingOptions = DEFAULT_OPTIONS,
    backend: BackendName = "auto",
    *,
    folds: int = 5,
    compare_kernels: bool = False,
    compare_groups: bool = False,
    against: ColumnNames = (),
    by: ColumnNames = (),
    fitted_on: Sequence[str] | None = None,
    advance: Callable[[int], object] | None = None,
) -> Evaluation:
    """Score every labelled case with a model that was fitted without its patient or its image.

    Each fold runs the whole of training: selection, scaling, search, calibration and threshold.

    Parameters
    ----------
    chunks
        Returns the features table's chunks, and is called several times.
    compare_kernels, compare_groups
        Also run each kernel, or each group of the recipe's features alone, on the same folds.
    against, by
        The manifest's columns to compare the model with, and to split the cases by.
    fitted_on
        The fingerprints of the images whose diagnoses the appearance network learnt from; by
        default the shipped network's. Their patients are scored without its features.
    advance
        Called with each further hundredth of the training that is done.

    Raises
    ------
    InputError
        If the table cannot be trained on, or a class has under three groups.
    """
    check_folds(folds)
    library = svm_library(backend)
    cohort = gather(chunks, recipe, options)
    fold = _outer_folds(cohort, options, folds)
    folds = int(fold.max()) + 1
    takes_network = APPEARANCE in (options.features or cohort.names)
    if fitted_on is None:
        fitted_on = read_fitted_on() if takes_network else []
    seen = has_copy(cohort.cases["fingerprint"].tolist(), fitted_on) & takes_network
    tainted = ~cohort.apart_from(seen)

    compared: dict[str, dict[str, TrainingOptions]] = {}
    if compare_kernels:
        compared["kernels"] = {name: replace(options, kernel=name) for name in get_args(SvmKernel)}
    if compare_groups:
        compared["feature_groups"] = {
            name: replace(options, features=GROUPS[name])
            for name in RECIPES[recipe]
            if set(GROUPS[name]) <= set(cohort.names)
            and not (APPEARANCE in GROUPS[name] and seen.any())
        } | {"all": options}
    variants = dict.fromkeys([options, *(v for table in compared.values() for v in table.values())])

    # A case's scorer is its fold's model, or that fold's model without the network's features.
    kinds, scored_by = np.unique(2 * fold + tainted, return_inverse=True)
    fits = {
        variant: [
            (kind // 2, _without_network(variant, cohort.names) if kind % 2 else variant)
            for kind in kinds.tolist()
        ]
        for variant in variants
    }
    distinct = dict.fromkeys(fit for each in fits.values() for fit in each)
    step = in_steps(advance)
    models = {
        (out, variant): fit_cases(
            cohort,
            cohort.apart_from(fold == out),
            variant,
            library,
            lambda part: step(part / len(distinct)),
        )
        for out, variant in distinct
    }
    by_variant = {variant: [models[fit] for fit in each] for variant, each in fits.items()}
    place = {name: at for at, name in enumerate(cohort.cases["id"].tolist())}
    batches = (
        (batch, scored_by[[place[name] for name in batch.cases["id"].tolist()]])
        for batch in read_batches(chunks(), recipe)
    )
    tables = _held_out_scores(batches, list(by_variant.values()), library)
    scores = dict(zip(variants, tables, strict=True))

    order = np.array([place[name] for name in scores[options]["id"].tolist()])
    groups, predictions = cohort.groups[order], scores[options]
    setting: dict[str, Any] = {
        "method": "cross-validation",
        "folds": folds,
        "hold_out": options.hold_out,
        "library": library,
        "seed": options.seed,
        "comparisons": {
            title: {name: figures(scores[v], groups, options.seed) for name, v in table.items()}
            for title, table in compared.items()
        }
        | _by_columns(predictions, groups, against, by, options.seed),
    }
    if takes_network:
        predictions = with_column(predictions, "in_training", seen[order])
        setting["in_training"] = int(seen.sum())
    predictions = with_column(predictions, "fold", fold[order])
    cases, means = cohort.cases.iloc[order], pd.DataFrame(cohort.means[order], columns=cohort.names)
    return assess(predictions, cases, groups, means, by_variant[options], setting)


def external_test(
    model: Model,
    chunks: Iterable[pd.DataFrame],
    backend: BackendName = "auto",
    *,
    seed: int = 0,
    against: ColumnNames = (),
    by: ColumnNames = (),
) -> Evaluation:
    """Test a trained model, at its stored threshold, on labelled cases.

    Cases whose image the model has seen are marked. The figures leave out them and their patients,
    unless too few would remain.

    Raises
    ------
    InputError
        If no case has a label, or the table was not measured as the model needs.
    """
    library = svm_library(backend)
    scores, cases, groups, means = score_labelled(model, chunks, library)
    seen = seen_in_training(model, cases)
    if model.site:
        seen |= _is_among(cases, model.site.images, model.site.fingerprints)
    unseen = ~np.isin(groups, groups[seen])
    overlap = {}
    if seen.any() and unseen.any():
        overlap["overlap"] = {
            "not in training": figures(scores[unseen], groups[unseen], seed),
            "all cases": figures(scores, groups, seed),
        }
    counted = unseen if can_be_judged(scores[unseen], groups[unseen]) else np.ones_like(unseen)
    setting = {
        "method": "external test",
        "model": model.digest,
        "library": library,
        "seed": seed,
        "in_training": int((seen & (scores["label"] != "")).sum()),
        "left_out": int((~counted & (scores["label"] != "")).sum()),
        "comparisons": overlap | _by_columns(scores[counted], groups[counted], against, by, seed),
    }
    evaluation = assess(
        scores[counted], cases[counted], groups[counted], means[counted], [model], setting
    )
    return replace(evaluation, predictions=with_column(scores, "in_training", seen))


def score_labelled(model: Model, chunks: Iterable[pd.DataFrame], library: Library) -> Tested:
    """Score a features table that has labels, and group its cases."""
    score, parts = scorer(model, library), []
    for batch in read_batches(chunks, model.recipe, model.needed):
        samples = as_samples(batch, model.covariates, model.substantial)
        means = pd.DataFrame(case_means(samples), columns=samples.names)
        parts.append((score(batch).scores, batch.cases[_IDENTITY], means))
    if not any((scores["label"] != "").any() for scores, _, _ in parts):
        raise InputError("no case has a label to test against: add a label column, or --labels")
    scores, cases, means = (pd.concat(each, ignore_index=True) for each in zip(*parts, strict=True))
    check_labels(scores)

    groups = np.empty(len(cases), np.int64)
    by_id = scores["id"].argsort().to_numpy()  # so that the bootstrap ignores the table's order
    groups[by_id] = link_groups(cases.iloc[by_id])
    return Tested(scores, cases, groups, means)


def seen_in_training(model: Model, cases: pd.DataFrame) -> Mask:
    """Mark the copies of images whose diagnoses the SVM, or a network that it uses, learnt from."""
    by_network = read_fitted_on() if APPEARANCE in model.features else []
    return _is_among(cases, model.training.images, [*model.training.fingerprints, *by_network])


def _is_among(cases: pd.DataFrame, images: Sequence[str], fingerprints: Sequence[str]) -> Mask:
    known = set(images)
    identical = np.array([short_digest(digest) in known for digest in cases["digest"].tolist()])
    return identical | has_copy(cases["fingerprint"].tolist(), fingerprints)


def _outer_folds(cohort: Cohort, options: TrainingOptions, folds: int) -> Integers:
    """Return each case's fold: its hospital, or one dealt at random by group."""
    # Every fold must leave two groups of a class, for the search's own folds.
    require_groups(cohort, cohort.usable, 4 if folds == 2 else 3, "cross-validation")
    if options.hold_out is not None:
        return cohort.hospitals
    rng = np.random.default_rng((options.seed, 2))
    return deal_folds(cohort.groups, cohort.malignant, cohort.usable, folds, rng)


def _without_network(options: TrainingOptions, names: Sequence[str]) -> TrainingOptions:
    allowed = options.features or names
    return replace(options, features=tuple(n for n in allowed if n != APPEARANCE))


def _by_columns(
    scores: pd.DataFrame, groups: Integers, against: ColumnNames, by: ColumnNames, seed: int
) -> dict[str, Any]:
    """Return the comparisons that the manifest's columns give."""
    labelled = (scores["label"] != "").to_numpy(bool)
    scores, groups = scores[labelled], groups[labelled]
    columns = own_columns(scores.columns, SCORE_COLUMNS)
    asked = {"against": (against, comparisons.against), "by": (by, comparisons.by_subgroup)}
    return {
        title: {
            name: compare(scores, name, scores[column], groups, seed)
            for name, column in find_columns(names, columns, f"--{title}").items()
        }
        for title, (names, compare) in asked.items()
        if names
    }


def _held_out_scores(
    batches: Iterable[tuple[Batch, Integers]], variants: Sequence[Sequence[Model]], library: Library
) -> list[pd.DataFrame]:
    """Score each case with its fold's model of every variant, in one pass over the table."""
    scorers = [[scorer(model, library) for model in models] for models in variants]
    tables: list[list[pd.DataFrame]] = [[] for _ in variants]
    for batch, fold in batches:
        parts = {number: batch.subset(fold == number) for number in np.unique(fold)}
        order = np.argsort(np.argsort(fold, kind="stable"))
        for table, by_fold in zip(tables, scorers, strict=True):
            scores = [by_fold[number](part).scores for number, part in parts.items()]
            table.append(pd.concat(scores).iloc[order])
    return [pd.concat(table, ignore_index=True) for table in tables]
