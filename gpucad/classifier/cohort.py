"""The part of a features table that training holds in memory.

The table is read twice. The first pass keeps a row a case. The second keeps every sample of some
cases, to try poolings and calibrate on, and a few samples of many more, to fit on. Cases are
sorted by id before any random draw, so the table's order and chunks change nothing.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import chain
from typing import TypeAlias, get_args

import numpy as np
import pandas as pd

from gpucad.arrays import Floats, Integers, Mask
from gpucad.choices import Recipe, Region
from gpucad.classifier.batches import SPACING, Batch, as_samples, first_rows, owners, read_batches
from gpucad.classifier.columns import cell_texts, find_column, own_columns
from gpucad.classifier.covariates import Covariate, covariate_features, define_covariates
from gpucad.classifier.folds import link_groups
from gpucad.classifier.model import APPEARANCE
from gpucad.classifier.options import TrainingOptions
from gpucad.classifier.pooling import weighted_mean
from gpucad.errors import InputError
from gpucad.reader_marks import FACT, WRONG_OUTLINE

Chunks: TypeAlias = Callable[[], Iterable[pd.DataFrame]]

_DESCRIPTION = [
    "id",
    "status",
    "label",
    "group",
    "grouped_by",
    "region",
    "axis",
    "digest",
    "fingerprint",
    "roughness",
    FACT,
    *SPACING,
]
_OUTLIERS = 3
LONG_CASE = 4 * _OUTLIERS  # a shorter case has too few ordinary slices to differ from

_WHOLE_SAMPLES = 200_000  # 100 MB at 64 features
_FEWEST_WHOLE_CASES = 40
_CASE_OVERHEAD = 10  # in samples: 20,000 images calibrate as well as 200,000


@dataclass(frozen=True, eq=False)
class Cohort:
    """Every case of a table, and a budget of their samples.

    Attributes
    ----------
    names
        The columns of ``means`` and ``values``: the recipe's, less any that the table predates,
        then the covariates'.
    substantial
        Whether a lesion's samples are only its substantial cross-sections.
    cases, samples, means
        A row a case, by id: its description, its number of samples in the table, their mean.
    usable
        The cases that were measured and have a label, unless a reader rejected their outline.
    groups
        Cases of one number are never split between training and testing.
    hospitals
        Each case's number in the column that folds are to hold out; all 0 if there is none.
    case_order
        The usable cases, so that any first few are spread over classes and groups.
    counts, pixels, values
        The samples that are held, case after case.
    outliers
        The samples that differ most from their case's others, where all of those are held.
    sample_order
        The held samples, so that any first few are spread over classes, groups and cases.
    """

    recipe: Recipe
    names: tuple[str, ...]
    covariates: tuple[Covariate, ...]
    substantial: bool
    cases: pd.DataFrame
    samples: Integers
    means: Floats
    usable: Mask
    malignant: Mask
    groups: Integers
    hospitals: Integers
    case_order: Integers
    counts: Integers
    pixels: Floats
    values: Floats
    outliers: Mask
    sample_order: Integers

    def draw(self, among: Mask, budget: int, only: Mask | bool = True) -> Integers:
        """Return up to ``budget`` held samples of the given cases, out of those marked ``only``."""
        eligible = np.repeat(among, self.counts) & only
        return np.sort(self.sample_order[eligible[self.sample_order]][:budget])

    def whole(self, among: Mask, budget: int = _WHOLE_SAMPLES) -> Mask:
        """Mark given cases whose samples are all held, up to about ``budget`` samples."""
        order = self.case_order[(among & (self.counts == self.samples))[self.case_order]]
        chosen = np.zeros(len(among), bool)
        chosen[_within(order, self.samples, budget)] = True
        return chosen

    def apart_from(self, held_out: Mask) -> Mask:
        """Mark the cases that share no group with the held-out ones."""
        return ~np.isin(self.groups, self.groups[held_out])

    def hospital_folds(self, among: Mask) -> list[Mask]:
        """Split cases by hospital; no folds unless each leaves both classes to train on."""
        folds = [among & (self.hospitals == number) for number in np.unique(self.hospitals[among])]
        rests = (self.malignant[among & self.usable & self.apart_from(fold)] for fold in folds)
        return folds if all(rest.any() and not rest.all() for rest in rests) else []

    def rows(self, cases: Mask) -> Integers:
        """Return every held sample of the given cases."""
        return np.flatnonzero(np.repeat(cases, self.counts))


def gather(chunks: Chunks, recipe: Recipe, options: TrainingOptions) -> Cohort:
    """Read a features table into a cohort.

    Raises
    ------
    InputError
        If a label is unknown, a class is missing, or the cases were not measured alike.
    """
    covariates = define_covariates(chunks(), options.covariates) if options.covariates else ()
    batches = read_batches(chunks(), recipe)
    if (first := next(batches, None)) is None:
        raise InputError("there is no case to train on")
    names = first.names + covariate_features(covariates)
    substantial = APPEARANCE in (options.features or names)

    def prepared(batches: Iterable[Batch]) -> Iterable[Batch]:
        return (as_samples(batch, covariates, substantial) for batch in batches)

    cases, samples, means = _census(prepared(chain([first], batches)), options.hold_out)
    check_labels(cases)
    usable = (samples > 0) & (cases["label"] != "").to_numpy(bool)
    usable &= (cases[FACT].fillna("") != WRONG_OUTLINE).to_numpy(bool)
    malignant = (cases["label"] == "malignant").to_numpy(bool)
    _check_trainable(cases, usable)
    groups = link_groups(cases)
    rng = np.random.default_rng(options.seed)

    eligible = np.flatnonzero(usable)
    draws = rng.random(len(eligible))
    case_order = eligible[_spread(malignant[eligible], groups[eligible], draws)]
    # Twice the budget, so that a fold's training side can still fill it.
    wanted = 2 * max(options.samples, options.search_samples)
    counts = np.zeros_like(samples)
    for side in (~malignant, malignant):
        sampled = case_order[side[case_order]][:wanted]
        counts[sampled] = np.minimum(samples[sampled], -(-wanted // len(sampled)))
    whole = _within(case_order, samples, _WHOLE_SAMPLES)
    counts[whole] = samples[whole]

    case = owners(counts)
    place = np.arange(len(case)) - first_rows(counts)[case]
    phase = np.zeros_like(samples)
    phase[eligible] = rng.integers(samples[eligible])
    picks = (place * samples[case] + phase[case]) // counts[case]  # evenly along the volume
    pixels, values = _collect(
        prepared(read_batches(chunks(), recipe)), len(names), cases, samples, counts, picks
    )

    outliers = _outlier_slices(values, counts) & (counts == samples)[case]
    draws = rng.random(len(case))
    turns = _turns(case, draws) + draws
    sample_order = _spread(malignant[case], groups[case], turns)
    cohort = Cohort(
        recipe, names, covariates, substantial, cases, samples, means, usable, malignant, groups,
        pd.factorize(cases["hospital"], sort=True)[0], case_order,
        counts, pixels, values, outliers, sample_order,
    )  # fmt: skip
    if options.hold_out is not None:
        _check_hospitals(cohort, options.hold_out)
    return cohort


def check_labels(cases: pd.DataFrame) -> None:
    """Refuse any label but benign, malignant or none."""
    unknown = cases[~cases["label"].isin(["benign", "malignant", ""])]
    if len(unknown):
        case = unknown.iloc[0]
        raise InputError(
            f"unknown label {case['label']!r} for case {case['id']!r}: use benign or malignant"
        )


def case_means(batch: Batch) -> Floats:
    """Return each case's mean features, weighted by counted pixels; 0 if it has no sample."""
    return np.column_stack(
        [weighted_mean(column, batch.pixels, batch.counts) for column in batch.values.T]
    )


def _census(
    batches: Iterable[Batch], hold_out: str | None
) -> tuple[pd.DataFrame, Integers, Floats]:
    def describe(cases: pd.DataFrame) -> pd.DataFrame:
        hospital = ""
        if hold_out is not None:
            column = find_column(hold_out, own_columns(cases.columns), "--hold-out")
            hospital = cell_texts(cases[column])
        return cases[_DESCRIPTION].assign(hospital=hospital)

    parts = [(describe(batch.cases), batch.counts, case_means(batch)) for batch in batches]
    described, counts, means = zip(*parts, strict=True)
    cases = pd.concat(described, ignore_index=True).sort_values("id")
    # Unlabelled cases go last, so that they change no random draw.
    cases = cases.sort_values("label", key=lambda labels: labels == "", kind="stable")
    order = cases.index.to_numpy()
    return cases.reset_index(drop=True), np.concatenate(counts)[order], np.vstack(means)[order]


def _check_trainable(cases: pd.DataFrame, usable: Mask) -> None:
    labels = cases["label"][usable]
    if labels.nunique() < 2:
        unlabelled = int((cases["label"] == "").sum())
        raise InputError(
            f"training needs both classes, but the labels give {(labels == 'benign').sum()} benign "
            f"and {(labels == 'malignant').sum()} malignant cases; {unlabelled} have no label "
            f"and {len(cases) - len(labels) - unlabelled} could not be measured"
        )
    for column, known in (("region", get_args(Region)), ("axis", range(3))):
        kinds = cases[column][usable].value_counts(dropna=False)
        if unknown := set(kinds.index) - set(known):
            raise InputError(f"the features table has an unknown {column} {unknown.pop()!r}")
        if len(kinds) > 1:
            counts = ", ".join(f"{count} with {column} {kind}" for kind, count in kinds.items())
            raise InputError(
                f"the cases were not measured alike ({counts}), which an SVM would learn: "
                f"measure them all with one --{column}"
            )


def _check_hospitals(cohort: Cohort, column: str) -> None:
    blank = cohort.cases["id"][cohort.usable & (cohort.cases["hospital"] == "")]
    if len(blank):
        raise InputError(f"--hold-out {column}: case {blank.iloc[0]!r} has no value in that column")
    if not cohort.hospital_folds(cohort.usable):
        raise InputError(
            f"--hold-out {column}: leaving out any one of its values must leave other patients of "
            "both classes to train on"
        )


def _collect(
    batches: Iterable[Batch],
    width: int,
    cases: pd.DataFrame,
    samples: Integers,
    counts: Integers,
    picks: Integers,
) -> tuple[Floats, Floats]:
    """Copy out the held samples; ``picks`` gives each one's place in its case."""
    numbers = {name: number for number, name in enumerate(cases["id"].tolist())}
    starts = first_rows(counts)
    pixels, values = np.zeros(len(picks)), np.empty((len(picks), width))
    for batch in batches:
        case = np.array([numbers.get(name, -1) for name in batch.cases["id"].tolist()])
        if (case < 0).any() or (samples[case] != batch.counts).any():
            raise InputError("the features table changed while it was being read")
        local = owners(counts[case])
        targets = starts[case][local] + np.arange(len(local)) - first_rows(counts[case])[local]
        sources = first_rows(batch.counts)[local] + picks[targets]
        pixels[targets], values[targets] = batch.pixels[sources], batch.values[sources]
    if not pixels.all():
        raise InputError("the features table changed while it was being read")
    return pixels, values


def _outlier_slices(values: Floats, counts: Integers) -> Mask:
    """Mark the few samples that lie farthest from a long case's median, and all of a short one.

    Where a lesion fills few slices, most samples of a malignant volume are ordinary tissue with a
    malignant label, and an SVM fitted on them all learns little. The label plays no part here.
    """
    marked = np.repeat(counts < LONG_CASE, counts)
    long = counts >= LONG_CASE
    for start, count in zip(first_rows(counts)[long], counts[long], strict=True):
        offsets = values[start : start + count] - np.median(values[start : start + count], axis=0)
        spread = np.median(np.abs(offsets), axis=0)
        offsets /= np.where(spread > 0, spread, np.inf)
        # A lesion carries on into the next slice, and speckle does not.
        padded = np.pad(offsets, ((1, 1), (0, 0)))
        smoothed = padded[:-2] + 2 * offsets + padded[2:]
        farthest = np.argsort(-(smoothed**2).sum(axis=1), kind="stable")[:_OUTLIERS]
        marked[start + farthest] = True
    return marked


def _within(order: Integers, samples: Integers, budget: int) -> Integers:
    spent = np.cumsum(np.maximum(samples[order], _CASE_OVERHEAD))
    return order[: max(int((spent <= budget).sum()), _FEWEST_WHOLE_CASES)]


def _spread(malignant: Mask, groups: Integers, keys: Floats) -> Integers:
    """Order items so that the classes alternate, and within a class the groups take turns."""
    in_group = _turns(2 * groups + malignant, keys)
    in_class = _turns(malignant.astype(np.int64), in_group + keys % 1)
    return np.lexsort((malignant, in_class))


def _turns(sets: Integers, keys: Floats) -> Integers:
    """Rank each item by its key, among those of its set."""
    order = np.lexsort((keys, sets))
    turns = np.empty(len(sets), np.int64)
    turns[order] = np.arange(len(sets)) - np.searchsorted(sets[order], sets[order])
    return turns
