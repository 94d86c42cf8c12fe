"""Fitting a model: search, calibrate out of fold, then fit once more on all the cases."""

from collections.abc import Callable

import numpy as np

from gpucad.arrays import Floats, Mask
from gpucad.classifier.batches import SPACING
from gpucad.classifier.blocks import serial_blas
from gpucad.classifier.cohort import Chunks, Cohort, gather
from gpucad.classifier.familiar import Familiar, fit_extent, spacing_limits
from gpucad.classifier.folds import grouped_by
from gpucad.classifier.model import Calibration, Model, Probes, Training, fingerprint
from gpucad.classifier.options import DEFAULT_OPTIONS, TrainingOptions
from gpucad.classifier.rehearsal import rehearse
from gpucad.classifier.search import search
from gpucad.classifier.solver import TIGHT
from gpucad.classifier.splits import split
from gpucad.classifier.svm import Library, Svm, decider, svm_library
from gpucad.errors import InputError
from gpucad.features.recipes import DEFINITIONS_VERSION
from gpucad.version import __version__
from gpucad.words import BackendName, Recipe

STEPS = 100

_SEARCH_SHARE = 0.7
_PROBES = 8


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
        Returns the table's chunks, and is called twice. Cases with no label or no features are
        left out and counted.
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
        rehearsal = rehearse(cohort, given, choice, options, library)
        final = split(cohort, among, options.samples, options.features)
        svm = final.fit(choice, library, TIGHT)
        extent = fit_extent(cohort.values[final.rows], cohort.names)
        columns = final.columns[choice.selection]
        probes = _probes(svm, cohort.values[np.ix_(final.rows, columns)])
    advance(1 - _SEARCH_SHARE)

    cases = cohort.cases[among]
    spacing = spacing_limits(cases[SPACING[1:]].to_numpy(np.float64))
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
        out_of_fold_auc=rehearsal.auc,
        images=tuple(
            sorted({fingerprint(digest) for digest in cases["digest"].tolist() if digest})
        ),
    )
    return Model(
        recipe=cohort.recipe,
        region=cases["region"].iloc[0],
        axis=int(cases["axis"].iloc[0]),
        definitions=DEFINITIONS_VERSION,
        features=tuple(cohort.names[column] for column in columns),
        highest=choice.highest,
        threshold=rehearsal.threshold,
        calibration=Calibration(rehearsal.slope, rehearsal.intercept),
        training=training,
        familiar=Familiar(extent, rehearsal.distance_limit, spacing),
        probes=probes,
        svm=svm,
    )


def require_groups(cohort: Cohort, among: Mask, fewest: int, purpose: str) -> None:
    """Refuse cases among which a class has too few groups to be split into folds."""
    for label, side in (("benign", ~cohort.malignant), ("malignant", cohort.malignant)):
        count = len(np.unique(cohort.groups[among & side]))
        if count < fewest:
            raise InputError(
                f"{purpose} needs at least {fewest} separate patients or scans in each class, but "
                f"the {label} cases come from {count} (identical images count as one)"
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


def _probes(svm: Svm, values: Floats) -> Probes:
    rows = values[np.linspace(0, len(values) - 1, _PROBES).astype(int)]
    return Probes(rows, decider(svm, "scikit-learn")(rows, 0))
