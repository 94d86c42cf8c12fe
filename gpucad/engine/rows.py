"""Joining the journal's outcomes with the manifest's words into table rows."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from gpucad.archive.cases import Case
from gpucad.engine.outcomes import Lesion, Outcome, lesions_of
from gpucad.engine.settings import Settings
from gpucad.features.recipes import DEFINITIONS_VERSION, feature_names
from gpucad.features.table import COLUMNS

CHUNK_ROWS = 1 << 15


def feature_chunks(
    cases: Sequence[Case], outcomes: Iterable[Outcome], settings: Settings
) -> Iterator[pd.DataFrame]:
    """Yield the features table in chunks of whole cases."""
    lesions: list[tuple[Case, Lesion]] = []
    blocks: list[bytes] = []
    rows = 0
    for case, outcome in zip(cases, outcomes, strict=True):
        blocks.append(outcome.samples)
        for lesion in lesions_of(outcome):
            lesions.append((case, lesion))
            rows += lesion.samples or 1
        if rows >= CHUNK_ROWS:
            yield _feature_chunk(lesions, b"".join(blocks), settings)
            lesions, blocks, rows = [], [], 0
    if lesions:
        yield _feature_chunk(lesions, b"".join(blocks), settings)


def mask_table(
    lesions: Sequence[tuple[Case, Lesion]], masks: Sequence[Path | None], settings: Settings
) -> pd.DataFrame:
    """Return a manifest of written masks, a row a lesion."""
    columns = _lesion_columns(lesions) | {
        "image": [str(case.image) for case, _ in lesions],
        "mask": [str(mask or "") for mask in masks],
        "region": [settings.region] * len(lesions),
    }
    names = "id image mask status message region dice confidence volume_mm3 label patient"
    table = pd.DataFrame({name: columns[name] for name in names.split()})
    return pd.concat([table, _extras(lesions)], axis=1)


def _feature_chunk(
    lesions: Sequence[tuple[Case, Lesion]], samples: bytes, settings: Settings
) -> pd.DataFrame:
    """Each column is built once, in its final type: every step on a DataFrame has a fixed cost."""
    facts = _lesion_columns(lesions)
    # The digest names a scan wherever it is mounted, and keeps its copies in one fold.
    sources = zip(facts["patient"], facts["digest"], facts["id"], strict=True)
    facts |= {
        "group": [patient or digest or name for patient, digest, name in sources],
        "grouped_by": ["patient" if patient else "scan" for patient in facts["patient"]],
        "region": [settings.region] * len(lesions),
        "axis": [settings.axis] * len(lesions),
        "definitions": [DEFINITIONS_VERSION] * len(lesions),
    }
    counts = np.array(facts["samples"])
    lesion_of_row = np.repeat(np.arange(len(lesions)), np.maximum(counts, 1))

    features = list(feature_names(settings.recipe))
    values = np.full((len(lesion_of_row), 2 + len(features)), np.nan)
    values[counts[lesion_of_row] > 0] = np.frombuffer(samples, "<f8").reshape(-1, values.shape[1])
    measured = {"slice": values[:, 0], "pixels": values[:, 1]}

    columns = {
        name: pd.array(measured[name], dtype)
        if name in measured
        else pd.Series(facts[name], dtype=dtype).array.take(lesion_of_row)
        for name, dtype in COLUMNS.items()
    }
    extras = _extras(lesions).take(lesion_of_row).reset_index(drop=True)
    parts = [pd.DataFrame(columns), pd.DataFrame(values[:, 2:], columns=features), extras]
    return pd.concat(parts, axis=1)


def _lesion_columns(lesions: Sequence[tuple[Case, Lesion]]) -> dict[str, Sequence[object]]:
    fields = zip(*(lesion for _, lesion in lesions), strict=True)
    return {
        **dict(zip(Lesion._fields, fields, strict=True)),
        "id": [case.id + lesion.part for case, lesion in lesions],
        "label": [
            case.lesion_labels.get(lesion.part, case.label) or "" for case, lesion in lesions
        ],
        "patient": [case.patient or lesion.patient for case, lesion in lesions],
    }


def _extras(lesions: Sequence[tuple[Case, Lesion]]) -> pd.DataFrame:
    columns = {name: [case.extra[name] for case, _ in lesions] for name in lesions[0][0].extra}
    return pd.DataFrame(columns, index=range(len(lesions)), dtype="str")
