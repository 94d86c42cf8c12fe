"""The columns of a features table.

A row is a sample: one slice of a case. A case's rows are adjacent and in slice order. A case that
could not be measured has one row, with no slice and no feature values. These columns come first,
then the recipe's features, then the manifest's other columns as text. Missing text is "".
"""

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
