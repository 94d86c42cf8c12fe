"""Applying a model to a features table."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from gpucad.arrays import Floats, Integers, Mask
from gpucad.choices import COMPUTED, BackendName
from gpucad.classifier.batches import SPACING, Batch, as_samples, first_rows, read_batches
from gpucad.classifier.findings import findings
from gpucad.classifier.model import OTHER_ORGAN, Model, probes_agree
from gpucad.classifier.pooling import pooling_weights, ranks, weighted_mean
from gpucad.classifier.repeatable_products import serial_blas
from gpucad.classifier.svm import Library, decider, svm_library
from gpucad.errors import BackendError, InputError
from gpucad.features.table import COLUMNS
from gpucad.outputs.tables import most_suspicious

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
    "findings": "str",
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
    decide, extent = decider(model.svm, library), model.familiar.extent
    rows_done = [0, 0]  # of first lesions and of the rest, whatever the chunks

    def score(batch: Batch) -> Scored:
        tables, slices, decisions, samples = [], [], [], 0
        batch = as_samples(batch, model.covariates, model.substantial)
        for stream, part in enumerate(filter(None, (batch, batch.rest))):
            _check_measured_alike(model, part.cases[part.counts > 0])
            with serial_blas():
                each = decide(part.columns(model.features), rows_done[stream])
                distances = extent.distances(part.columns(model.compared), rows_done[stream])
                table = _judged(model, part, each, distances)
            rows_done[stream] += len(each)
            table["first_sample"] += samples
            samples += len(each)
            tables.append(table)
            slices.append(part.slices)
            decisions.append(each)
        cases, lesions = _by_case(tables)
        extras = _clear_of(batch.cases.drop(columns=list(COLUMNS)), SCORE_COLUMNS)
        scores = pd.concat([_typed(cases[list(SCORE_COLUMNS)]), extras], axis=1)
        return Scored(scores, cases, lesions, np.concatenate(slices), np.concatenate(decisions))

    return score


def with_column(scores: pd.DataFrame, name: str, values: Integers | Mask) -> pd.DataFrame:
    """Add a column to a scores table, ahead of the manifest's own."""
    scores = _clear_of(scores, [name]).copy()
    scores.insert(len(SCORE_COLUMNS), name, values)
    return scores


def _typed(scores: pd.DataFrame) -> pd.DataFrame:
    """Give the columns their types. Most have them, and `astype` would copy each on its own."""
    wanted = zip(SCORE_COLUMNS.items(), scores.dtypes, strict=True)
    other = {name: dtype for (name, dtype), present in wanted if str(present) != dtype}
    return scores.astype(other) if other else scores


def _check_measured_alike(model: Model, cases: pd.DataFrame) -> None:
    regions = {*COMPUTED, "mask"} if model.region in COMPUTED else {model.region}
    for column, accepted in (("region", regions), ("axis", {model.axis})):
        if other := set(cases[column].unique()) - accepted:
            trained = getattr(model, column)
            raise InputError(
                f"the model was trained with {column} {trained}, but these features were measured "
                f"with {column} {min(map(str, other))}: measure them with --{column} {trained}"
            )


def _judged(model: Model, batch: Batch, decisions: Floats, distances: Floats) -> pd.DataFrame:
    """Return each row's description with its scores."""
    rows, measured = batch.cases, batch.counts > 0
    counts = batch.counts[measured]
    weights = pooling_weights(decisions, batch.pixels, counts, model.highest)
    decision = weighted_mean(decisions, weights, counts)
    malignant = decision >= model.threshold
    pooled = [weighted_mean(values, weights, counts) for values in batch.columns(model.features).T]
    said = findings(model.svm, model.features, model.covariates, np.column_stack(pooled), malignant)
    results = pd.DataFrame(
        {
            "decision": decision,
            "probability": model.calibration.probability(decision),
            "prediction": np.where(malignant, "malignant", "benign"),
            "findings": said,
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
        findings=results["findings"].where(measured & (reviews == ""), "").astype("str"),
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
    said = cases["findings"].mask(unfamiliar, "")
    return cases.assign(
        lesions=counts.astype(np.int64), unfamiliar=unfamiliar, findings=said
    ), lesions


def _clear_of(table: pd.DataFrame, names: Iterable[str]) -> pd.DataFrame:
    """Rename the user's columns that have one of our names, such as an earlier ``decision``."""
    for name in table.columns.intersection(list(names)):
        free = name
        while free in table:
            free = f"input_{free}"
        table = table.rename(columns={name: free})
    return table


def _doubts(model: Model, batch: Batch, distances: Floats) -> np.typing.NDArray[np.object_]:
    """Say why each measured case is unfamiliar, by the last rule that it breaks; "" if none."""
    familiar, measured = model.familiar, batch.counts > 0
    doubts = np.full(len(distances), "", object)
    names, compared = model.compared, batch.columns(model.compared)
    starts, counts = first_rows(batch.counts)[measured], batch.counts[measured]
    for case in np.flatnonzero(~(distances <= familiar.limit)):
        values = compared[starts[case] : starts[case] + counts[case]]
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
    if OTHER_ORGAN in model.needed:
        odds = weighted_mean(batch.columns([OTHER_ORGAN])[:, 0], batch.pixels, counts)
        doubts[odds > 0] = "unfamiliar: it does not look like a breast"
    if familiar.roughness is not None:
        roughness = batch.cases["roughness"].to_numpy(np.float64)[measured]
        doubts[roughness > familiar.roughness] = "unfamiliar: it looks like noise or print"
    return doubts
