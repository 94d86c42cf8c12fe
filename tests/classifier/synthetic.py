"""Features tables drawn from known distributions."""

import numpy as np
import pandas as pd

from gpucad.features.recipes import DEFINITIONS_VERSION, feature_names
from gpucad.features.table import COLUMNS

NAMES = list(feature_names("ovarian"))


def table(values, ids, malignant, names=NAMES, **columns):
    """Wrap feature values, a row a sample, in the other columns of a features table."""
    ids = pd.Series(ids, dtype="str")
    described = {
        "id": ids,
        "slice": ids.groupby(ids).cumcount(),
        "status": "ok",
        "message": "",
        "label": np.where(malignant, "malignant", "benign"),
        "group": ids,
        "grouped_by": "patient",
        "region": "mask",
        "pixels": 1000,
        "axis": 0,
        "definitions": DEFINITIONS_VERSION,
        "digest": "pixels of " + ids,
        "grey_mapping": "8-bit",
    }
    frame = pd.DataFrame(described | columns).reindex(columns=list(COLUMNS)).astype(COLUMNS)
    return pd.concat([frame, pd.DataFrame(values, columns=names)], axis=1)


def cases(count=60, slices=1, shift=2.0, seed=0, share=0.5, names=NAMES, **columns):
    """Draw unit normal features. The first two are higher by ``shift`` in malignant cases."""
    rng = np.random.default_rng(seed)
    malignant = np.repeat(rng.permutation(count) < share * count, slices)
    values = rng.standard_normal((count * slices, len(names)))
    values[:, :2] += shift * malignant[:, None]
    ids = np.repeat([f"s{seed}-{case:05}" for case in range(count)], slices)
    return table(values, ids, malignant, names, **columns)


def failed(id, label="", status="error", message="truncated file: 12 bytes"):
    """Make the one row of a case that was not measured."""
    row = table(np.full((1, len(NAMES)), np.nan), [id], [False], status=status, message=message)
    return row.assign(label=label, slice=pd.NA, pixels=pd.NA, digest="").astype(COLUMNS)


def join(*tables):
    return pd.concat(tables, ignore_index=True)


def chunked(frame, size):
    return [frame.iloc[start : start + size] for start in range(0, len(frame), size)]


def scores_table(decisions, malignant, **columns):
    """Make the scores of a model whose decisions are log odds, with its threshold at 0."""
    described = {
        "id": np.arange(len(decisions)).astype(str),
        "status": "ok",
        "decision": decisions,
        "probability": 1 / (1 + np.exp(-decisions)),
        "prediction": np.where(decisions >= 0, "malignant", "benign"),
        "worst_slice": 0,
        "label": np.where(malignant, "malignant", "benign"),
    }
    return pd.DataFrame(described | columns)
