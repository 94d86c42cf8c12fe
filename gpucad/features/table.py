"""The columns of a features table.

A row is a sample: one slice of a case. A case's rows are adjacent and in slice order. A case that
could not be measured has one row, with no slice and no feature values. These columns come first,
then the recipe's features, then the manifest's other columns as text. Missing text is "".
"""

from collections.abc import Collection, Sequence

from gpucad.errors import InputError
from gpucad.features.recipes import feature_names
from gpucad.words import Recipe

COLUMNS: dict[str, str] = {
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


def is_features_table(names: Collection[str]) -> bool:
    """Whether a table with these columns holds features, rather than a manifest's cases."""
    return "image" not in names and not set(feature_names("full")).isdisjoint(names)


def table_dtypes(names: Sequence[str], recipe: Recipe) -> dict[str, str]:
    """Return the columns that a recipe uses from a table that has ``names``, with their types."""
    wanted = COLUMNS | dict.fromkeys(feature_names(recipe), "float64")
    if missing := [name for name in wanted if name not in names]:
        more = f" and {len(missing) - 3} more" if len(missing) > 3 else ""
        raise InputError(
            f"the features table lacks {', '.join(missing[:3])}{more}: "
            f"make it with `gpucad features --recipe {recipe}`"
        )
    features = feature_names("full")
    return wanted | {name: "str" for name in names if name and name not in (*COLUMNS, *features)}
