"""DICOM's ultrasound regions: the rectangles of a frame that show tissue, each at its own zoom."""

from collections.abc import Sequence
from math import nan

from pydicom import Dataset

from gpucad.archive.scan_file import spacing_of
from gpucad.archive.scans import ProbeHint, View

_FORMAT_2D, _CENTIMETRES = 1, 3
_TISSUE, _COLOUR_FLOW = 1, 2
# Scanners differ on whether a region's last pixel is inside it, and some round the frame's size.
_SLACK = 4


def tissue_regions(dataset: Dataset) -> tuple[View, ...]:
    """Return the regions as the header states them, which may pass the frame's edges."""

    def span(region: Dataset, axis: str, size: int) -> slice:
        last = region.get(f"RegionLocationMax{axis}1")
        first = region.get(f"RegionLocationMin{axis}0") or 0
        return slice(first, size if last is None else last + 1)

    def step(region: Dataset, axis: str) -> float:
        is_length = region.get(f"PhysicalUnits{axis}Direction") == _CENTIMETRES
        return abs(region.get(f"PhysicalDelta{axis}") or nan) * 10 if is_length else nan

    return tuple(
        View(
            span(region, "Y", dataset.Rows),
            span(region, "X", dataset.Columns),
            spacing_of(nan, step(region, "Y"), step(region, "X")),
        )
        for region in _tissue_items(dataset)
    )


def fit_frame(regions: Sequence[View], rows: int, cols: int) -> bool:
    """Whether the regions describe this frame, and not one that was since made smaller.

    A frame that only lost its last rows or columns keeps its scale. It shows in regions that pass
    one edge and still end at the other.
    """
    below = max((region.rows.stop - rows for region in regions), default=0)
    beyond = max((region.cols.stop - cols for region in regions), default=0)
    return max(below, beyond) <= _SLACK or abs(min(below, beyond)) <= 1


def distinct_views(regions: Sequence[View], rows: int, cols: int) -> tuple[View, ...]:
    """Cut regions to the frame, largest first, and drop any that lies mostly in a larger one."""
    frame = View(slice(0, rows), slice(0, cols))
    views: list[View] = []
    for view in sorted((_within(region, frame) for region in regions), key=_area, reverse=True):
        if _area(view) and all(2 * _area(_within(view, other)) < _area(view) for other in views):
            views.append(view)
    return tuple(views)


def probe_edge(dataset: Dataset) -> ProbeHint:
    """Return the edge of a tissue region's reference pixel, which is on the probe's face."""
    for item, region in zip(_tissue_items(dataset), tissue_regions(dataset), strict=True):
        row, height = item.get("ReferencePixelY0"), region.rows.stop - region.rows.start
        # Scanners that do not fill the reference pixel in write zeros.
        if row is not None and (row or item.get("ReferencePixelX0")):
            return "top" if row < height / 4 else "bottom" if row > 3 * height / 4 else None
    return None


def _tissue_items(dataset: Dataset) -> list[Dataset]:
    """The 2D regions of tissue, or failing those the ones of colour flow over tissue."""
    regions = dataset.get("SequenceOfUltrasoundRegions") or ()
    flat = [r for r in regions if r.get("RegionSpatialFormat", _FORMAT_2D) == _FORMAT_2D]
    tissue = [r for r in flat if r.get("RegionDataType", _TISSUE) == _TISSUE]
    return tissue or [r for r in flat if r.get("RegionDataType") == _COLOUR_FLOW]


def _within(view: View, other: View) -> View:
    rows, cols = (
        slice(max(a.start, b.start), min(a.stop, b.stop))
        for a, b in zip(view[:2], other[:2], strict=True)
    )
    return View(rows, cols, view.spacing)


def _area(view: View) -> int:
    return max(view.rows.stop - view.rows.start, 0) * max(view.cols.stop - view.cols.start, 0)
