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
    table = _lesion_table(lesions).assign(
        image=[str(case.image) for case, _ in lesions],
        mask=[str(mask or "") for mask in masks],
        region=settings.region,
    )
    columns = "id image mask status message region dice confidence volume_mm3 label patient"
    return pd.concat([table[columns.split()], _extras(lesions)], axis=1)


def _feature_chunk(
    lesions: Sequence[tuple[Case, Lesion]], samples: bytes, settings: Settings
) -> pd.DataFrame:
    table = _lesion_table(lesions)
    known = table.patient != ""
    # The digest names a scan wherever it is mounted, and keeps its copies in one fold.
    scan = table.digest.where(table.digest != "", table.id)
    table = table.assign(
        group=table.patient.where(known, scan),
        grouped_by=np.where(known, "patient", "scan"),
        region=settings.region,
        axis=settings.axis,
        definitions=DEFINITIONS_VERSION,
    )
    counts = table.samples.to_numpy()
    lesion_of_row = np.repeat(np.arange(len(table)), np.maximum(counts, 1))

    names = ["slice", "pixels", *feature_names(settings.recipe)]
    values = np.full((len(lesion_of_row), len(names)), np.nan)
    values[counts[lesion_of_row] > 0] = np.frombuffer(samples, "<f8").reshape(-1, len(names))
    measured = pd.DataFrame(values, columns=names, copy=False)

    facts = table[[name for name in COLUMNS if name not in names]]
    extras = _extras(lesions)
    repeated = pd.concat([facts, extras], axis=1).take(lesion_of_row).reset_index(drop=True)
    chunk = pd.concat([repeated, measured], axis=1)
    return chunk[[*COLUMNS, *names[2:], *extras.columns]].astype(COLUMNS)


def _lesion_table(lesions: Sequence[tuple[Case, Lesion]]) -> pd.DataFrame:
    return pd.DataFrame([lesion for _, lesion in lesions], columns=Lesion._fields).assign(
        id=[case.id + lesion.part for case, lesion in lesions],
        label=[case.lesion_labels.get(lesion.part, case.label) or "" for case, lesion in lesions],
        patient=[case.patient or lesion.patient for case, lesion in lesions],
    )


def _extras(lesions: Sequence[tuple[Case, Lesion]]) -> pd.DataFrame:
    columns = {name: [case.extra[name] for case, _ in lesions] for name in lesions[0][0].extra}
    return pd.DataFrame(columns, index=range(len(lesions)), dtype="str")
