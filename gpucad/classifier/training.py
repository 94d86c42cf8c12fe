"""Fitting a model: search, calibrate out of fold, then fit once more on all the cases."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gpucad.arrays import Floats, Integers, Mask
from gpucad.choices import BackendName, Recipe
from gpucad.classifier.batches import SPACING
from gpucad.classifier.calibration import operating_point
from gpucad.classifier.cohort import Chunks, Cohort, gather
from gpucad.classifier.covariates import compared_features, covariate_features
from gpucad.classifier.familiar import (
    Extent,
    Familiar,
    distance_limit,
    fit_extent,
    roughness_limit,
    spacing_limits,
)
from gpucad.classifier.folds import grouped_by
from gpucad.classifier.metrics import auc
from gpucad.classifier.model import (
    APPEARANCE,
    OTHER_ORGAN,
    Calibration,
    Model,
    Probes,
    Training,
    image_marks,
)
from gpucad.classifier.options import DEFAULT_OPTIONS, TrainingOptions
from gpucad.classifier.pooling import pool, weighted_mean
from gpucad.classifier.repeatable_products import serial_blas
from gpucad.classifier.solver import TIGHT
from gpucad.classifier.svm import Library, Svm, decider, svm_library
from gpucad.classifier.tuning import Choice, Split, inner_folds, out_of_fold, search, split
from gpucad.errors import InputError
from gpucad.features.recipes import DEFINITIONS_VERSION, groups_of, versions_of
from gpucad.version import __version__

STEPS = 100

_SEARCH_SHARE = 0.7
_PROBES = 8
_DEALS = 4  # for a small cohort, where one deal of the folds is noisy and more are cheap


class _Limits(NamedTuple):
    """The model's calibration, threshold and limit of familiarity, and the AUC they came with."""

    slope: float
    intercept: float
    threshold: float
    distance_limit: float
    auc: float


def fit_model(
    chunks: Chunks,
    recipe: Recipe,
    options: TrainingOptions = DEFAULT_OPTIONS,
    backend: BackendName = "auto",
    advance: Callable[[int], object] | None = None,
) -> Model:
    """Train a model on a features table.

    Parameters
    ----------
    chunks
        Returns the table's chunks, and is called more than once. Cases with no label or no
        features are left out and counted.
    advance
        Called with each further number of ``STEPS`` that is done.

    Raises
    ------
    InputError
        If the table cannot be trained on, for instance because it has one class.
    """
    library = svm_library(backend)
    cohort = gather(chunks, recipe, options)
    everyone = np.ones(len(cohort.cases), bool)
    return fit_cases(cohort, everyone, options, library, in_steps(advance))


def fit_cases(
    cohort: Cohort,
    given: Mask,
    options: TrainingOptions,
    library: Library,
    advance: Callable[[float], object],
) -> Model:
    """Train a model that knows nothing of the cohort but the given cases.

    Parameters
    ----------
    advance
        Called with each further share of the work that is done.
    """
    among = given & cohort.usable
    require_groups(cohort, among, 2, "training")
    if unknown := set(options.features or ()) - set(cohort.names):
        raise InputError(f"recipe {cohort.recipe} has no feature {min(unknown)!r}")

    with serial_blas():
        choice = search(cohort, among, options, library, lambda part: advance(_SEARCH_SHARE * part))
        limits = _calibrate(cohort, given, choice, options, library)
        final = split(cohort, among, options.samples, options)
        svm = final.fit(choice, library, TIGHT)
        extent, _ = _extent(final, choice)
        columns = final.columns[choice.selection]
        probes = _probes(svm, cohort.values[np.ix_(final.rows, columns)])
    advance(1 - _SEARCH_SHARE)

    cases = cohort.cases[among]
    region, features = cases["region"].iloc[0], final.features(choice)
    measured = _measured_columns(cohort, among, features)
    familiar = Familiar(
        extent,
        limits.distance_limit,
        spacing_limits(cases[SPACING[1:]].to_numpy(np.float64), features),
        roughness_limit(cases["roughness"].to_numpy(np.float64)),
    )
    images, fingerprints = image_marks(cases)
    statuses = cohort.cases["status"][given & (cohort.cases["label"] != "")]
    training = Training(
        gpucad=__version__,
        library=library,
        seed=options.seed,
        benign=int((among & ~cohort.malignant).sum()),
        malignant=int((among & cohort.malignant).sum()),
        unlabelled=int(given.sum()) - len(statuses),
        no_lesion=int((statuses == "no-lesion").sum()),
        errors=int((statuses == "error").sum()),
        grouped_by=grouped_by(cases),
        groups=len(np.unique(cohort.groups[among])),
        samples=int(cohort.samples[among].sum()),
        fitted_samples=len(final.rows_for(choice)),
        cost=choice.parameters.cost,
        selection=choice.selection,
        focused=choice.focused,
        sensitivity=options.sensitivity,
        out_of_fold_auc=limits.auc,
        images=images,
        fingerprints=fingerprints,
        hold_out=options.hold_out if cohort.hospital_folds(among) else None,
    )
    return Model(
        recipe=cohort.recipe,
        region=region,
        axis=int(cases["axis"].iloc[0]),
        definitions=DEFINITIONS_VERSION,
        features=features,
        highest=choice.highest,
        threshold=limits.threshold,
        calibration=Calibration(limits.slope, limits.intercept),
        training=training,
        familiar=familiar,
        probes=probes,
        svm=svm,
        columns=measured,
        versions=versions_of(groups_of(measured), region),
        covariates=cohort.covariates,
        substantial=cohort.substantial and region != "field",
    )


def require_groups(cohort: Cohort, among: Mask, fewest: int, purpose: str) -> None:
    """Refuse cases among which a class has too few groups to be split into folds."""
    for label, side in (("benign", ~cohort.malignant), ("malignant", cohort.malignant)):
        count = len(np.unique(cohort.groups[among & side]))
        if count < fewest:
            raise InputError(
                f"{purpose} needs at least {fewest} separate patients or scans in each class, but "
                f"the {label} cases come from {count} (copies and identical images count as one)"
            )


def in_steps(advance: Callable[[int], object] | None) -> Callable[[float], None]:
    """Turn shares of some work, which add up to 1, into whole ``STEPS``."""
    done = 0.0

    def step(share: float) -> None:
        nonlocal done
        before, done = done, done + share
        if advance is not None:
            advance(round(STEPS * done) - round(STEPS * before))

    return step


def _calibrate(
    cohort: Cohort, given: Mask, choice: Choice, options: TrainingOptions, library: Library
) -> _Limits:
    """Run the chosen SVM out of fold, to learn what its numbers mean on cases it has not seen.

    The folds are new, as those of the search flatter the choice that won on them.
    """
    is_small = cohort.samples[given & cohort.usable].sum() <= options.search_samples
    is_random = not cohort.hospital_folds(given & cohort.usable)
    deals = range(1, 1 + (_DEALS if is_small and is_random else 1))
    results = [_calibrate_once(cohort, given, choice, options, library, deal) for deal in deals]
    return _Limits(*np.mean(results, axis=0).tolist())


def _calibrate_once(
    cohort: Cohort,
    given: Mask,
    choice: Choice,
    options: TrainingOptions,
    library: Library,
    deal: int,
) -> _Limits:
    among = given & cohort.usable
    judged = cohort.whole(among)
    folds = inner_folds(cohort, among, judged, (options.seed, deal))
    splits = [
        split(cohort, among & cohort.apart_from(fold), options.samples, options) for fold in folds
    ]
    held_out = [fold & judged for fold in folds]
    (each,) = out_of_fold(splits, held_out, [choice], library)
    decisions = pool(
        each, cohort.pixels[cohort.rows(judged)], cohort.counts[judged], choice.highest
    )
    malignant = cohort.malignant[judged]

    positives = (among & cohort.malignant).sum()
    missed = (given & cohort.malignant & (cohort.cases["status"] == "no-lesion")).sum()
    found = positives / (positives + missed)
    point = operating_point(
        decisions, malignant, positives / among.sum(), options.sensitivity, found
    )
    distances = [
        _distances(side, choice, cases) for side, cases in zip(splits, held_out, strict=True)
    ]
    return _Limits(*point, distance_limit(np.concatenate(distances)), auc(decisions, malignant))


def _extent(training: Split, choice: Choice) -> tuple[Extent, Integers]:
    """Fit where the samples lie in the SVM's own features, and return those columns too."""
    cohort = training.cohort
    names = compared_features(training.features(choice), cohort.covariates)
    columns = np.array([cohort.names.index(name) for name in names])
    return fit_extent(cohort.values[np.ix_(training.rows, columns)], names), columns


def _distances(training: Split, choice: Choice, cases: Mask) -> Floats:
    cohort, (extent, columns) = training.cohort, _extent(training, choice)
    rows = cohort.rows(cases)
    each = extent.distances(cohort.values[np.ix_(rows, columns)])
    return weighted_mean(each, cohort.pixels[rows], cohort.counts[cases])


def _measured_columns(cohort: Cohort, among: Mask, features: tuple[str, ...]) -> tuple[str, ...]:
    """Return the image's features, and the check of the organ if the model learnt from breasts."""
    added = covariate_features(cohort.covariates)
    columns = tuple(name for name in features if name not in added)
    if APPEARANCE not in columns or OTHER_ORGAN not in cohort.names:
        return columns
    is_breast = np.median(cohort.means[among, cohort.names.index(OTHER_ORGAN)]) < 0
    return (*columns, OTHER_ORGAN) if is_breast else columns


def _probes(svm: Svm, values: Floats) -> Probes:
    rows = values[np.linspace(0, len(values) - 1, _PROBES).astype(int)]
    return Probes(rows, decider(svm, "scikit-learn")(rows, 0))
