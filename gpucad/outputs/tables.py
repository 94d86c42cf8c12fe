"""The tables that a run writes: results joined with what the user said about their cases."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from gpucad.archive.cases import Case
from gpucad.archive.finding.manifest import scan_columns
from gpucad.archive.patients import with_one_pseudonym_each
from gpucad.arrays import Floats
from gpucad.features.recipes import DEFINITIONS_VERSION, columns_of, versions_of
from gpucad.features.table import BOUNDS, CENTRE, COLUMNS, SIZES
from gpucad.lesions import Plan, Result, lesion_id

CHUNK_ROWS = 1 << 15
LESION_COLUMNS = [
    *("id", "lesion", *BOUNDS, *CENTRE, *SIZES, "volume_mm3", "confidence"),
    *("decision", "probability", "prediction", "findings", "worst_slice", "status", "message"),
    "reader_mark",
]
_MASK_COLUMNS = {
    **dict.fromkeys(("id", "image", "mask", "status", "message", "region"), "str"),
    **dict.fromkeys(("dice", "confidence", "volume_mm3"), "float64"),
    "label": "str",
    "patient": "str",
    "lesions": "Int64",
    "mask_stem": "str",
    "cause": "str",
}

Row: TypeAlias = tuple[Case, Result]


def feature_chunks(
    analysed: Iterable[tuple[Case, list[Result]]], plan: Plan
) -> Iterator[pd.DataFrame]:
    """Yield the features table in chunks of whole cases."""
    lesions: list[Row] = []
    rows = 0
    for case, results in analysed:
        for result in results:
            result.mask = result.picture = b""  # A chunk's worth would fill the memory.
            lesions.append((case, result))
            rows += len(result.slices) or 1
        if rows >= CHUNK_ROWS:
            yield _feature_chunk(lesions, plan)
            lesions, rows = [], 0
    if lesions:
        yield _feature_chunk(lesions, plan)


def mask_table(rows: Sequence[Row], paths: dict[str, list[str]], plan: Plan) -> pd.DataFrame:
    """Return the manifest of written masks, given how it spells each row's paths."""
    known = _described(rows, plan) | paths
    columns = {name: _column(rows, known, name, dtype) for name, dtype in _MASK_COLUMNS.items()}
    reading = pd.DataFrame(scan_columns([case for case, _ in rows]), dtype="str")
    return pd.concat([pd.DataFrame(columns), reading, _extras(rows)], axis=1)


def lesion_table(lesions: pd.DataFrame) -> pd.DataFrame:
    """Return the lesions table, from scored rows that include the cases with no lesion."""
    return lesions.loc[lesions["lesion"].notna(), LESION_COLUMNS].reset_index(drop=True)


def patient_table(cases: pd.DataFrame) -> pd.DataFrame:
    """Return a row a patient, from scored cases. A scan of no known patient stands for its own."""
    cases = cases.assign(group=with_one_pseudonym_each(cases["group"]))
    counted = cases.assign(
        scans=cases["digest"].where(cases["digest"] != "", cases["group"] + "/" + cases["id"]),
        review=cases["prediction"] == "review",
        errors=cases["status"] == "error",
    )
    sums = dict.fromkeys(("lesions", "review", "errors"), "sum")
    counts = counted.groupby("group", sort=False).agg({"scans": "nunique"} | sums)
    worst = most_suspicious(cases, "group")
    shown = [
        "grouped_by",
        "id",
        "lesion",
        "long_mm",
        "volume_mm3",
        "decision",
        "probability",
        "prediction",
    ]
    table = worst.set_index("group")[shown].join(counts)
    return table.rename_axis("patient").reset_index()


def most_suspicious(scored: pd.DataFrame, key: str) -> pd.DataFrame:
    """Keep each ``key``'s row of highest decision, in the order in which the keys first occur.

    It is not called benign, or left with no call, while another of the key's rows needs review or
    could not be measured.
    """
    if scored[key].is_unique:
        return scored
    owners = pd.factorize(scored[key])[0]
    is_error = scored["status"] == "error"
    ranked = scored.iloc[np.lexsort((is_error, -scored["decision"].fillna(-np.inf), owners))]
    worst = ranked.drop_duplicates(key).copy()
    is_open = (ranked["prediction"] == "review") | (ranked["status"] == "error")
    doubts = ranked.loc[is_open, [key, "message"]].drop_duplicates(key)
    if doubts.empty:
        return worst
    reasons = worst[key].map(doubts.set_index(key)["message"])
    is_doubted = reasons.notna() & worst["prediction"].isin(["benign", ""])
    is_doubted &= worst["status"] != "error"
    worst.loc[is_doubted, "prediction"] = "review"
    worst.loc[is_doubted, "message"] = [f"{why} (in another lesion)" for why in reasons[is_doubted]]
    return worst


def _group(patient: object, row: Row) -> tuple[object, str]:
    """Return what folds keep a case together with, and what kind of thing that is."""
    case, result = row
    if patient or case.patient_folder:
        return (patient, "patient") if patient else (case.patient_folder, "folder")
    # The digest names a scan wherever it is mounted, and keeps its copies in one fold.
    return result.facts.get("digest") or case.id, "scan"


def _feature_chunk(lesions: Sequence[Row], plan: Plan) -> pd.DataFrame:
    """Each column is built once, in its final type: every step on a DataFrame has a fixed cost."""
    known = _described(lesions, plan)
    groups = list(map(_group, known["patient"], lesions))
    known |= {
        "group": [group for group, _ in groups],
        "grouped_by": [kind for _, kind in groups],
        "axis": [plan.axis] * len(lesions),
        "definitions": [DEFINITIONS_VERSION] * len(lesions),
        "versions": [versions_of(plan.groups, plan.region)] * len(lesions),
    }
    counts = np.array([len(result.slices) for _, result in lesions])
    lesion_of_row = np.repeat(np.arange(len(lesions)), np.maximum(counts, 1))
    features = list(columns_of(plan.groups))
    values = np.full((len(lesion_of_row), 2 + len(features)), np.nan)
    if measured := [result for _, result in lesions if len(result.slices)]:
        parts = zip(*((one.slices, one.pixels, one.values) for one in measured), strict=True)
        values[counts[lesion_of_row] > 0] = np.column_stack([np.concatenate(p) for p in parts])
    sampled = {"slice": values[:, 0], "pixels": values[:, 1]}
    columns = {
        name: _numbers(sampled[name], dtype)
        if name in sampled
        else _column(lesions, known, name, dtype).take(lesion_of_row)
        for name, dtype in COLUMNS.items()
    }
    extras = _extras(lesions).take(lesion_of_row).reset_index(drop=True)
    tables = [pd.DataFrame(columns), pd.DataFrame(values[:, 2:], columns=features), extras]
    return pd.concat(tables, axis=1)


def _described(rows: Sequence[Row], plan: Plan) -> dict[str, list[Any]]:
    """The columns that are not simply a result's fact of the same name."""
    words = ("status", "message", "cause", "review")
    return {
        "id": [lesion_id(case.id, result.name) for case, result in rows],
        "lesion": [result.number for _, result in rows],
        **{word: [getattr(result, word) for _, result in rows] for word in words},
        "label": [
            case.lesion_labels.get(lesion_id("", result.name), case.label) or ""
            for case, result in rows
        ],
        "patient": [case.patient or result.facts.get("patient", "") for case, result in rows],
        "region": [plan.region] * len(rows),
    }


def _column(rows: Sequence[Row], known: dict[str, list[Any]], name: str, dtype: str) -> Any:
    missing = "" if dtype == "str" else None
    cells = known.get(name) or [result.facts.get(name, missing) for _, result in rows]
    return pd.Series(cells, dtype=dtype).array if dtype == "str" else _numbers(cells, dtype)


def _numbers(cells: Sequence[float | None] | Floats, dtype: str) -> Any:
    """None and NaN are missing. pandas would spend long on finding the type by its name."""
    values = np.array(cells, float)
    if dtype == "float64":
        return values
    is_missing = np.isnan(values)
    return pd.arrays.IntegerArray(np.where(is_missing, 0, values).astype(np.int64), is_missing)


def _extras(rows: Sequence[Row]) -> pd.DataFrame:
    columns = {name: [case.extra[name] for case, _ in rows] for name in rows[0][0].extra}
    return pd.DataFrame(columns, index=range(len(rows)), dtype="str")
