"""The columns of a features table, and the reading of a version-1 table as today's.

A row is a sample: one slice of a lesion. A case's rows are adjacent, by lesion and then by slice. A
case or lesion that could not be measured has one row, with no slice and no feature values. These
columns come first, then the features, then the manifest's other columns as text. Missing text
is "".
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING

from gpucad.choices import Recipe
from gpucad.errors import InputError
from gpucad.features.recipes import EVERY_FEATURE, feature_names, first_released_names

if TYPE_CHECKING:
    import pandas as pd

BOUNDS = ("x0", "y0", "x1", "y1", "z0", "z1")
CENTRE = ("centre_x_mm", "centre_y_mm", "centre_z_mm")
SIZES = ("depth_mm", "long_mm", "middle_mm", "short_mm")

_VERSION_1_COLUMNS: dict[str, str] = {
    "id": "str",
    "slice": "Int64",
    "status": "str",  # ok, error or no-lesion
    "message": "str",
    "label": "str",  # benign, malignant or ""
    "group": "str",  # the patient if known, else the source scan
    "grouped_by": "str",  # patient or scan
    "region": "str",
    "pixels": "Int64",  # counted pixels
    "spacing_z": "float64",
    "spacing_y": "float64",
    "spacing_x": "float64",
    "axis": "Int64",  # the axis of (slices, rows, cols) that was sliced
    "definitions": "Int64",  # DEFINITIONS_VERSION
    "digest": "str",  # of the scan's pixels: equal for identical images under different names
    "grey_mapping": "str",
    "overlay_share": "float64",
    "volume_mm3": "float64",  # of the case's region, where all three spacings are known
    "confidence": "float64",  # of region auto
}
_ADDED_COLUMNS: dict[str, str] = {
    "lesion": "Int64",  # from 1 within its case; missing for the field, or if there is no lesion
    "cause": "str",  # the fixed words with which the message of a failure begins
    "review": "str",  # why a person must look, whatever a model says
    "reader_mark": "str",  # a person's verdict on the lesion
    "probe": "str",
    "versions": "str",  # of each feature group and of the outliner
    "fingerprint": "str",  # alike for near copies of an image
    "roughness": "float64",  # of the scan: over 1 in noise and print
    **dict.fromkeys(BOUNDS, "Int64"),
    **dict.fromkeys((*CENTRE, *SIZES), "float64"),
}
COLUMNS = _VERSION_1_COLUMNS | _ADDED_COLUMNS


def is_features_table(names: Collection[str]) -> bool:
    """Whether a table with these columns holds features, rather than a manifest's cases."""
    return "image" not in names and not set(EVERY_FEATURE).isdisjoint(names)


def recipe_columns(recipe: Recipe, names: Collection[str]) -> tuple[str, ...]:
    """Return a recipe's features in a table that has ``names``, and may predate some groups."""
    first = first_released_names(recipe)
    return tuple(name for name in feature_names(recipe) if name in first or name in names)


def table_dtypes(names: Sequence[str], features: Sequence[str], recipe: Recipe) -> dict[str, str]:
    """Return the types of the columns to read, for some features, of a table that has ``names``."""
    wanted = _VERSION_1_COLUMNS | dict.fromkeys(features, "float64")
    if missing := [name for name in wanted if name not in names]:
        more = f" and {len(missing) - 3} more" if len(missing) > 3 else ""
        raise InputError(
            f"the features table lacks {', '.join(missing[:3])}{more}: "
            f"make it with `gpucad features --recipe {recipe}`"
        )
    added = {} if _is_version_1(names) else _ADDED_COLUMNS
    known = first_released_names("full") if _is_version_1(names) else EVERY_FEATURE
    others = (name for name in names if name and name not in (*wanted, *known))
    return wanted | {name: added.get(name, "str") for name in others}


def with_every_column(rows: pd.DataFrame) -> pd.DataFrame:
    """Add the columns that a table lacks, because it is of version 1 or they were deleted."""
    import pandas as pd

    is_old = _is_version_1(rows.columns)
    if is_old:
        # They came from a manifest, before these names had a meaning.
        as_text = rows.select_dtypes(exclude="number").columns.intersection(EVERY_FEATURE)
        taken = {*_ADDED_COLUMNS, *as_text} - set(first_released_names("full"))
        rows = rows.rename(columns={name: f"manifest_{name}" for name in taken})
    added = {
        name: pd.Series("" if dtype == "str" else None, rows.index, dtype)
        for name, dtype in _ADDED_COLUMNS.items()
        if name not in rows
    }
    if is_old:
        added["lesion"][(rows["status"] == "ok") & (rows["region"] != "field")] = 1
        added["cause"] = rows["message"].str.replace(r"(?s): .*", "", regex=True)
        is_doubted = (rows["status"] == "no-lesion") & (added["cause"] == "unfamiliar")
        added["review"] = rows["message"].where(is_doubted, "")
    return pd.concat([rows, pd.DataFrame(added)], axis=1) if added else rows


def _is_version_1(names: Collection[str]) -> bool:
    """One such name may be a column of the user's manifest. Two are not."""
    return sum(name in names for name in ("versions", "fingerprint", "centre_x_mm")) < 2
