"""Applying a model to a features table."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from gpucad.arrays import Floats, Integers, Mask
from gpucad.classifier.batches import SPACING, Batch, first_rows, read_batches
from gpucad.classifier.blocks import serial_blas
from gpucad.classifier.model import Model, probes_agree
from gpucad.classifier.pooling import pool, ranks, weighted_mean
from gpucad.classifier.svm import Library, decider, svm_library
from gpucad.errors import BackendError, InputError
from gpucad.features.table import COLUMNS
from gpucad.outputs.tables import most_suspicious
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
    "lesions": "int64",
    "probe": "str",
}


@dataclass(frozen=True, eq=False)
class Scored:
    """A batch's scores, and the decisions of its samples.

    Attributes
    ----------
    scores
        The scores table: a row a case, with the values of its most suspicious lesion.
    cases, lesions
        A row a case, and a row a lesion or a case that has none. They hold the scores beside every
        column that describes a row of the features table, and where its ``first_sample`` is.
    """

    scores: pd.DataFrame
    cases: pd.DataFrame
    lesions: pd.DataFrame
    slices: Integers
    decisions: Floats

    def profile(self, case: int) -> tuple[Integers, Floats]:
        """Return the slice numbers of one case's most suspicious lesion, and their decisions."""
        start, count = (self.cases[name].iloc[case] for name in ("first_sample", "samples"))
        rows = slice(start, start + count)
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
    for batch in read_batches(chunks, model.recipe, model.needed):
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
    rows_done = [0, 0]  # of first lesions and of the rest, whatever the chunks

    def score(batch: Batch) -> Scored:
        tables, slices, decisions, samples = [], [], [], 0
        for stream, part in enumerate(filter(None, (batch, batch.rest))):
            _check_measured_alike(model, part.cases[part.counts > 0])
            part = _narrowed(part, model.needed)
            taken = part.values[:, [part.names.index(name) for name in model.features]]
            with serial_blas():
                each = decide(taken, rows_done[stream])
                distances = model.familiar.extent.distances(part.values, rows_done[stream])
            rows_done[stream] += len(each)
            table = _judged(model, part, each, distances)
            table["first_sample"] += samples
            samples += len(each)
            tables.append(table)
            slices.append(part.slices)
            decisions.append(each)
        cases, lesions = _by_case(tables)
        extras = _clear_of(batch.cases.drop(columns=list(COLUMNS)), SCORE_COLUMNS)
        scores = pd.concat([cases[list(SCORE_COLUMNS)].astype(SCORE_COLUMNS), extras], axis=1)
        return Scored(scores, cases, lesions, np.concatenate(slices), np.concatenate(decisions))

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


def _narrowed(batch: Batch, names: tuple[str, ...]) -> Batch:
    if batch.names == names:
        return batch
    columns = [batch.names.index(name) for name in names]
    return replace(batch, values=np.ascontiguousarray(batch.values[:, columns]), names=names)


def _judged(model: Model, batch: Batch, decisions: Floats, distances: Floats) -> pd.DataFrame:
    """Return each row's description with its scores."""
    rows, measured = batch.cases, batch.counts > 0
    counts = batch.counts[measured]
    decision = pool(decisions, batch.pixels, counts, model.highest)
    results = pd.DataFrame(
        {
            "decision": decision,
            "probability": model.calibration.probability(decision),
            "prediction": np.where(decision >= model.threshold, "malignant", "benign"),
            "worst_slice": pd.array(batch.slices[ranks(decisions, counts) == 0], "Int64"),
        },
        index=rows.index[measured],
    ).reindex(rows.index)
    reviews = (
        rows["review"].fillna("").mask(rows["status"] == "error", "").to_numpy(object, copy=True)
    )
    doubts = _doubts(model, batch, weighted_mean(distances, batch.pixels, counts))
    reviews[measured] = np.where(reviews[measured] != "", reviews[measured], doubts)
    return pd.concat([rows[list(COLUMNS)], results], axis=1).assign(
        prediction=results["prediction"].fillna("").mask(reviews != "", "review").astype("str"),
        message=rows["message"].mask(reviews != "", reviews),
        samples=batch.counts,
        first_sample=first_rows(batch.counts),
    )


def _by_case(tables: list[pd.DataFrame]) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return a row a case and a row a lesion, given the cases' first lesions and then the rest."""
    lesions = tables[0]
    if tables[1:]:
        lesions = pd.concat(tables, ignore_index=True)
        order = np.lexsort((lesions["lesion"].fillna(1), pd.factorize(lesions["id"])[0]))
        lesions = lesions.iloc[order].reset_index(drop=True)
    cases = most_suspicious(lesions, "id").reset_index(drop=True)
    counts = np.bincount(pd.factorize(lesions["id"])[0], lesions["lesion"].notna())
    unfamiliar = cases["prediction"] == "review"
    return cases.assign(lesions=counts.astype(np.int64), unfamiliar=unfamiliar), lesions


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
    names = batch.names
    starts, counts = first_rows(batch.counts)[measured], batch.counts[measured]
    for case in np.flatnonzero(~(distances <= familiar.limit)):
        values = batch.values[starts[case] : starts[case] + counts[case]]
        oddest = names[np.abs(familiar.extent.standardise(values)).mean(axis=0).argmax()]
        doubts[case] = f"unfamiliar: features lie far from the training data, above all {oddest}"
    if familiar.spacing is not None:
        low, high = familiar.spacing
        spacings = batch.cases.loc[measured, SPACING[1:]].to_numpy(np.float64)
        for case, side in np.argwhere((spacings < low) | (spacings > high)):
            doubts[case] = (
                f"unfamiliar: pixels of {spacings[case, side]:.3g} mm, where the model knows "
                f"{low:.3g} to {high:.3g} mm"
            )
    return doubts
