"""Testing a recipe by nested cross-validation, or a model on cases from elsewhere."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import get_args

import numpy as np
import pandas as pd

from gpucad.arrays import Integers
from gpucad.classifier.batches import Batch, read_batches
from gpucad.classifier.cohort import Chunks, case_means, check_labels, gather
from gpucad.classifier.findings import Evaluation, assess, figures
from gpucad.classifier.folds import check_folds, deal_folds, link_groups
from gpucad.classifier.model import Model, fingerprint
from gpucad.classifier.options import DEFAULT_OPTIONS, TrainingOptions
from gpucad.classifier.scoring import scorer, with_column
from gpucad.classifier.svm import Library, svm_library
from gpucad.classifier.training import fit_cases, in_steps, require_groups
from gpucad.errors import InputError
from gpucad.features.recipes import GROUPS, RECIPES
from gpucad.words import BackendName, Recipe, SvmKernel


def cross_validate(
    chunks: Chunks,
    recipe: Recipe,
    options: TrainingOptions = DEFAULT_OPTIONS,
    backend: BackendName = "auto",
    *,
    folds: int = 5,
    compare_kernels: bool = False,
    compare_groups: bool = False,
    advance: Callable[[int], object] | None = None,
) -> Evaluation:
    """Score every labelled case with a model that was fitted without its patient or its image.

    Each fold runs the whole of training: selection, scaling, search, calibration and threshold.

    Parameters
    ----------
    chunks
        Returns the features table's chunks, and is called three times.
    compare_kernels, compare_groups
        Also run each kernel, or each group of the recipe's features alone, on the same folds.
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
    # Every fold must leave two groups of a class, for the search's own folds.
    require_groups(cohort, cohort.usable, 4 if folds == 2 else 3, "cross-validation")
    rng = np.random.default_rng((options.seed, 2))
    fold = deal_folds(cohort.groups, cohort.malignant, cohort.usable, folds, rng)
    folds = int(fold.max()) + 1

    compared: dict[str, dict[str, TrainingOptions]] = {}
    if compare_kernels:
        compared["kernels"] = {name: replace(options, kernel=name) for name in get_args(SvmKernel)}
    if compare_groups:
        compared["feature_groups"] = {
            name: replace(options, features=GROUPS[name]) for name in RECIPES[recipe]
        } | {"all": options}
    variants = dict.fromkeys([options, *(v for table in compared.values() for v in table.values())])

    step, fits = in_steps(advance), len(variants) * folds
    models = {
        variant: [
            fit_cases(cohort, fold != out, variant, library, lambda part: step(part / fits))
            for out in range(folds)
        ]
        for variant in variants
    }
    place = {name: at for at, name in enumerate(cohort.cases["id"].tolist())}
    batches = (
        (batch, fold[[place[name] for name in batch.cases["id"].tolist()]])
        for batch in read_batches(chunks(), recipe)
    )
    scores = dict(
        zip(models, _held_out_scores(batches, list(models.values()), library), strict=True)
    )

    order = np.array([place[name] for name in scores[options]["id"].tolist()])
    predictions = with_column(scores[options], "fold", fold[order])
    groups = cohort.groups[order]
    setting = {
        "method": "cross-validation",
        "folds": folds,
        "library": library,
        "seed": options.seed,
        "comparisons": {
            title: {name: figures(scores[v], groups, options.seed) for name, v in table.items()}
            for title, table in compared.items()
        },
    }
    cases, means = cohort.cases.iloc[order], cohort.means[order]
    return assess(predictions, cases, groups, means, models[options], setting)


def external_test(
    model: Model, chunks: Iterable[pd.DataFrame], backend: BackendName = "auto", *, seed: int = 0
) -> Evaluation:
    """Test a trained model, at its stored threshold, on labelled cases.

    Cases whose image the model was trained on are marked, and the figures are also given without
    them and their patients.

    Raises
    ------
    InputError
        If no case has a label, or the table was not measured as the model needs.
    """
    library = svm_library(backend)
    score = scorer(model, library)
    parts = [
        (
            score(batch).scores,
            batch.cases[["label", "group", "grouped_by", "digest"]],
            case_means(batch),
        )
        for batch in read_batches(chunks, model.recipe)
    ]
    if not any((scores["label"] != "").any() for scores, _, _ in parts):
        raise InputError("no case has a label to test against: add a label column, or --labels")
    scores = pd.concat([part[0] for part in parts], ignore_index=True)
    cases = pd.concat([part[1] for part in parts], ignore_index=True)
    check_labels(scores)

    groups = np.empty(len(cases), np.int64)
    by_id = scores["id"].argsort().to_numpy()  # so that the bootstrap ignores the table's order
    groups[by_id] = link_groups(cases.iloc[by_id])
    trained_on = set(model.training.images)
    seen = np.array([fingerprint(digest) in trained_on for digest in cases["digest"].tolist()])
    scores = with_column(scores, "in_training", seen)
    unseen = ~np.isin(groups, groups[seen])
    setting = {
        "method": "external test",
        "model": model.digest,
        "library": library,
        "seed": seed,
        "in_training": int((seen & (scores["label"] != "")).sum()),
        "comparisons": {},
    }
    if seen.any() and unseen.any():
        setting["comparisons"] = {
            "overlap": {"not in training": figures(scores[unseen], groups[unseen], seed)}
        }
    means = np.vstack([part[2] for part in parts])
    return assess(scores, cases, groups, means, [model], setting)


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
