"""Applying a model to a features table."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from gpucad.arrays import Floats, Integers, Mask
from gpucad.classifier.batches import SPACING, Batch, first_rows, read_batches
from gpucad.classifier.blocks import serial_blas
from gpucad.classifier.model import Model, probes_agree
from gpucad.classifier.pooling import pool, ranks, weighted_mean
from gpucad.classifier.svm import Library, decider, svm_library
from gpucad.errors import BackendError, InputError
from gpucad.features.foreign import UNFAMILIAR
from gpucad.features.recipes import feature_names
from gpucad.features.table import COLUMNS
from gpucad.words import COMPUTED, BackendName

SCORE_COLUMNS: dict[str, str] = {
    "id": "str",
    "status": "str",
    "message": "str",
    "decision": "float64",
    "probability": "float64",
    "prediction": "str",  # benign, malignant, review, or "" for no answer
    "worst_slice": "Int64",
    "unfamiliar": "bool",
    "label": "str",
    "group": "str",
    "region": "str",
    "samples": "int64",
    "volume_mm3": "float64",
    "confidence": "float64",
    "grey_mapping": "str",
    "overlay_share": "float64",
}


@dataclass(frozen=True, eq=False)
class Scored:
    """A batch's scores, a row a case, and the decisions of their samples."""

    scores: pd.DataFrame
    slices: Integers
    decisions: Floats

    def profile(self, case: int) -> tuple[Integers, Floats]:
        """Return one case's slice numbers and their decisions."""
        counts = self.scores["samples"].to_numpy()
        start = counts[:case].sum()
        rows = slice(start, start + counts[case])
        return self.slices[rows].copy(), self.decisions[rows].copy()


def score_chunks(
    model: Model,
    chunks: Iterable[pd.DataFrame],
    backend: BackendName = "auto",
    watch: Callable[[Scored], object] | None = None,
) -> Iterator[pd.DataFrame]:
    """Score a features table. Where it is cut into chunks changes no bit of the result.

    Parameters
    ----------
    watch
        Called with each batch of scores and its samples' decisions.

    Yields
    ------
    DataFrame
        A row a case, in the table's order: ``SCORE_COLUMNS``, then the manifest's other columns.

    Raises
    ------
    InputError
        If the table lacks a feature, or was measured on another kind of region or axis.
    """
    score = scorer(model, svm_library(backend))
    for batch in read_batches(chunks, model.recipe):
        scored = score(batch)
        if watch is not None:
            watch(scored)
        yield scored.scores


def applied_by(backend: BackendName) -> str:
    """Say what computes the decisions."""
    if svm_library(backend) == "cuML":
        return "cuML, on the GPU"
    return "scikit-learn's decision function, in NumPy on the CPU"


def scorer(model: Model, library: Library) -> Callable[[Batch], Scored]:
    """Return a function that scores the batches of one table, given in order."""
    if library == "cuML" and not probes_agree(model, library):
        raise BackendError("cuML does not give the model's probe rows their stored decisions")
    decide = decider(model.svm, library)
    columns = [feature_names(model.recipe).index(name) for name in model.features]
    first_row = 0

    def score(batch: Batch) -> Scored:
        nonlocal first_row
        _check_measured_alike(model, batch.cases[batch.counts > 0])
        with serial_blas():
            decisions = decide(batch.values[:, columns], first_row)
            distances = model.familiar.extent.distances(batch.values, first_row)
        first_row += len(decisions)
        return Scored(_table(model, batch, decisions, distances), batch.slices, decisions)

    return score


def with_column(scores: pd.DataFrame, name: str, values: Integers | Mask) -> pd.DataFrame:
    """Add a column to a scores table, ahead of the manifest's own."""
    scores = _clear_of(scores, [name]).copy()
    scores.insert(len(SCORE_COLUMNS), name, values)
    return scores


def _check_measured_alike(model: Model, cases: pd.DataFrame) -> None:
    regions = set(COMPUTED) if model.region in COMPUTED else {model.region}
    for column, accepted in (("region", regions), ("axis", {model.axis})):
        if other := set(cases[column].unique()) - accepted:
            trained = getattr(model, column)
            raise InputError(
                f"the model was trained with {column} {trained}, but these features were measured "
                f"with {column} {min(map(str, other))}: measure them with --{column} {trained}"
            )


def _table(model: Model, batch: Batch, decisions: Floats, distances: Floats) -> pd.DataFrame:
    cases, measured = batch.cases, batch.counts > 0
    counts = batch.counts[measured]
    decision = pool(decisions, batch.pixels, counts, model.highest)
    doubts = _doubts(model, batch, weighted_mean(distances, batch.pixels, counts))
    call = np.where(decision >= model.threshold, "malignant", "benign")
    results = pd.DataFrame(
        {
            "decision": decision,
            "probability": model.calibration.probability(decision),
            "prediction": np.where(doubts != "", "review", call),
            "worst_slice": batch.slices[ranks(decisions, counts) == 0],
        },
        index=cases.index[measured],
    ).reindex(cases.index)
    foreign = (cases["status"] == "no-lesion") & cases["message"].str.startswith(UNFAMILIAR)
    results["prediction"] = results["prediction"].fillna("").mask(foreign, "review")
    results["unfamiliar"] = results["prediction"] == "review"
    results["samples"] = batch.counts
    message = cases["message"].to_numpy(object, copy=True)
    message[results["unfamiliar"] & measured] = doubts[doubts != ""]
    results["message"] = message

    scores = pd.DataFrame(
        {name: (results if name in results else cases)[name] for name in SCORE_COLUMNS}
    ).astype(SCORE_COLUMNS)
    extras = cases.drop(columns=list(COLUMNS))
    return pd.concat([scores, _clear_of(extras, SCORE_COLUMNS)], axis=1)


def _clear_of(table: pd.DataFrame, names: Iterable[str]) -> pd.DataFrame:
    """Rename the user's columns that have one of our names, such as an earlier ``decision``."""
    for name in table.columns.intersection(list(names)):
        free = name
        while free in table:
            free = f"input_{free}"
        table = table.rename(columns={name: free})
    return table


def _doubts(model: Model, batch: Batch, distances: Floats) -> np.typing.NDArray[np.object_]:
    """Say why each measured case is unfamiliar; "" if it is not."""
    familiar, measured = model.familiar, batch.counts > 0
    doubts = np.full(len(distances), "", object)
    names = feature_names(model.recipe)
    starts, counts = first_rows(batch.counts)[measured], batch.counts[measured]
    for case in np.flatnonzero(~(distances <= familiar.limit)):
        values = batch.values[starts[case] : starts[case] + counts[case]]
        oddest = names[np.abs(familiar.extent.standardise(values)).mean(axis=0).argmax()]
        doubts[case] = f"{UNFAMILIAR}: features lie far from the training data, above all {oddest}"
    if familiar.spacing is not None:
        low, high = familiar.spacing
        spacings = batch.cases.loc[measured, SPACING[1:]].to_numpy(np.float64)
        for case, side in np.argwhere((spacings < low) | (spacings > high)):
            doubts[case] = (
                f"{UNFAMILIAR}: pixels of {spacings[case, side]:.3g} mm, where the model knows "
                f"{low:.3g} to {high:.3g} mm"
            )
    return doubts
