"""Running the chosen SVM out of fold, to learn what its numbers mean on cases it has not seen."""

from math import log
from typing import NamedTuple

import numpy as np

from gpucad.arrays import Floats, Mask
from gpucad.classifier.calibration import even_threshold, fit_sigmoid, sensitive_threshold
from gpucad.classifier.cohort import Cohort
from gpucad.classifier.familiar import distance_limit, fit_extent
from gpucad.classifier.metrics import auc
from gpucad.classifier.options import TrainingOptions
from gpucad.classifier.pooling import pool, weighted_mean
from gpucad.classifier.splits import Choice, Split, inner_folds, out_of_fold, split
from gpucad.classifier.svm import Library

_DEALS = 4  # for a small cohort, where one deal of the folds is noisy and more are cheap


class Rehearsal(NamedTuple):
    """The model's calibration, threshold and limit of familiarity, and the AUC they came with."""

    slope: float
    intercept: float
    threshold: float
    distance_limit: float
    auc: float


def rehearse(
    cohort: Cohort, given: Mask, choice: Choice, options: TrainingOptions, library: Library
) -> Rehearsal:
    """Rehearse on new folds, as those of the search flatter the choice that won on them."""
    is_small = cohort.samples[given & cohort.usable].sum() <= options.search_samples
    deals = range(1, 1 + (_DEALS if is_small else 1))
    results = [_rehearse_once(cohort, given, choice, options, library, deal) for deal in deals]
    return Rehearsal(*np.mean(results, axis=0).tolist())


def _rehearse_once(
    cohort: Cohort,
    given: Mask,
    choice: Choice,
    options: TrainingOptions,
    library: Library,
    deal: int,
) -> Rehearsal:
    among = given & cohort.usable
    judged = cohort.whole(among)
    folds = inner_folds(cohort, among, judged, (options.seed, deal))
    splits = [split(cohort, among & ~fold, options.samples, options.features) for fold in folds]
    held_out = [fold & judged for fold in folds]
    (each,) = out_of_fold(splits, held_out, [choice], library)
    decisions = pool(
        each, cohort.pixels[cohort.rows(judged)], cohort.counts[judged], choice.highest
    )
    malignant = cohort.malignant[judged]

    slope, intercept = fit_sigmoid(decisions, malignant)
    positives, negatives = (among & cohort.malignant).sum(), (among & ~cohort.malignant).sum()
    if options.sensitivity is None:
        threshold = even_threshold(decisions, malignant, slope, intercept)
    else:
        # A malignant case with no lesion found is a miss too, which the rest must make up for.
        missed = (given & cohort.malignant & (cohort.cases["status"] == "no-lesion")).sum()
        wanted = options.sensitivity * (positives + missed) / positives
        threshold = sensitive_threshold(decisions, malignant, wanted)

    distances = [_distances(side, cases) for side, cases in zip(splits, held_out, strict=True)]
    return Rehearsal(
        slope,
        intercept + log(positives / negatives),
        threshold,
        distance_limit(np.concatenate(distances)),
        auc(decisions, malignant),
    )


def _distances(training: Split, cases: Mask) -> Floats:
    cohort = training.cohort
    rows = cohort.rows(cases)
    each = fit_extent(cohort.values[training.rows], cohort.names).distances(cohort.values[rows])
    return weighted_mean(each, cohort.pixels[rows], cohort.counts[cases])
