"""Where a DICOM file's frames lie, and which of them show tissue."""

from collections import Counter
from dataclasses import dataclass, replace
from math import nan
from typing import Any

import numpy as np
from pydicom import Dataset

from gpucad.archive.scans import Spacing
from gpucad.archive.stacks import stack_order
from gpucad.archive.stored import UNSUPPORTED, affine_of, spacing_of
from gpucad.arrays import Floats, Mask
from gpucad.errors import CaseError

_FORMAT_2D, _CENTIMETRES = 1, 3
_TISSUE, _COLOUR_FLOW = 1, 2
_AXIAL = np.eye(3)[:2]


@dataclass(frozen=True, eq=False)
class Layout:
    """The frames to read, in order, and the `Stored` fields that follow from their places."""

    frames: list[int]
    spacing: Spacing
    region: Mask | None
    affine: Floats | None = None
    is_cine: bool = False
    volumes: int = 1


def read_layout(dataset: Dataset, count: int) -> Layout:
    """Order the tissue frames by time and position. Frames that are no even stack are a cine."""
    frames = _tissue_frames(dataset, count)
    (y, x), region = calibration(dataset)
    layout = Layout(frames, spacing_of(nan, y, x), region, is_cine=len(frames) > 1)
    axes = orientation(dataset, frames[0])
    placed = [place for frame in frames if (place := position(dataset, frame)) is not None]
    if len(placed) < len(frames):
        is_timed = "FrameTime" in dataset or "FrameTimeVector" in dataset
        step = float(measure(dataset, "SpacingBetweenSlices") or nan)
        if layout.is_cine and not is_timed and step > 0 and x > 0:
            return replace(layout, spacing=spacing_of(step, y, x), is_cine=False)
        return layout

    in_plane = axes * np.nan_to_num([[x], [y]], nan=1.0)
    if len(frames) == 1:
        return replace(layout, affine=affine_of(in_plane, placed[0]))
    volumes = _volumes(dataset, frames, placed)
    positions = dict(zip(frames, placed, strict=True))
    stacks = [stack_order(np.array([positions[f] for f in volume]), axes) for volume in volumes]
    is_parallel = all(np.allclose(orientation(dataset, f), axes, atol=1e-3) for f in frames)
    if not is_parallel or None in stacks or len(set(map(len, volumes))) > 1:
        return layout
    frames = [v[i] for v, stack in zip(volumes, stacks, strict=True) if stack for i in stack.order]
    first = next(filter(None, stacks))
    affine = affine_of([*in_plane, first.step], positions[frames[0]])
    spacing = spacing_of(first.gap, y, x)
    return Layout(frames, spacing, region, affine, len(volumes) > 1, len(volumes))


def calibration(dataset: Dataset) -> tuple[tuple[float, float], Mask | None]:
    """Return the (y, x) spacing in mm, and the tissue region unless it is the whole frame."""
    stated = _numbers(measure(dataset, "PixelSpacing"), 2)
    spacing = (nan, nan) if stated is None else (stated[0], stated[1])
    regions = _tissue_regions(dataset)
    if not regions:
        return spacing, None
    tissue = np.zeros((dataset.Rows, dataset.Columns), bool)
    scale = _scale(max(regions, key=lambda region: tissue[_window(region)].size))
    for region in regions:
        # A second view at another zoom cannot share the scan's one spacing.
        tissue[_window(region)] |= np.allclose(_scale(region), scale, rtol=1e-3, equal_nan=True)
    is_partial = tissue.any() and not tissue.all()
    return scale if min(scale) > 0 else spacing, tissue if is_partial else None


def position(dataset: Dataset, frame: int) -> Floats | None:
    """Return the centre of a frame's first pixel, in the patient's frame or else the volume's."""
    value = (
        functional(dataset, frame, "PlanePositionSequence", "ImagePositionPatient")
        or functional(dataset, frame, "PlanePositionVolumeSequence", "ImagePositionVolume")
        or dataset.get("ImagePositionPatient")
    )
    return _numbers(value, 3)


def orientation(dataset: Dataset, frame: int) -> Floats:
    """Return the directions along a row and down a column."""
    value = (
        functional(dataset, frame, "PlaneOrientationSequence", "ImageOrientationPatient")
        or functional(dataset, frame, "PlaneOrientationVolumeSequence", "ImageOrientationVolume")
        or dataset.get("ImageOrientationPatient")
    )
    axes = _numbers(value, 6)
    return _AXIAL if axes is None else axes.reshape(2, 3)


def measure(dataset: Dataset, keyword: str) -> Any:
    """Return a pixel measure from the functional groups, or else from the top level."""
    return functional(dataset, 0, "PixelMeasuresSequence", keyword) or dataset.get(keyword)


def functional(dataset: Dataset, frame: int, group: str, keyword: str) -> Any:
    """Return a value from a frame's own functional groups or the shared ones, or None."""
    for name, index in (("PerFrame", frame), ("Shared", 0)):
        items = dataset.get(f"{name}FunctionalGroupsSequence") or ()
        if index < len(items) and (found := items[index].get(group)):
            return found[0].get(keyword)
    return None


def _tissue_frames(dataset: Dataset, count: int) -> list[int]:
    if "PerFrameFunctionalGroupsSequence" not in dataset:
        return list(range(count))
    kinds = [functional(dataset, f, "ImageDataTypeSequence", "DataType") for f in range(count)]
    frames = [frame for frame, kind in enumerate(kinds) if kind in (None, "TISSUE_INTENSITY")]
    if not frames:
        raise CaseError(UNSUPPORTED, "it holds flow or elasticity but no tissue frames")
    return frames


def _volumes(dataset: Dataset, frames: list[int], positions: list[Floats]) -> list[list[int]]:
    """Split frames into volumes: each position's first visit, its second, and so on."""

    def moment(frame: int) -> tuple[float, float]:
        index = functional(dataset, frame, "FrameContentSequence", "TemporalPositionIndex")
        time = functional(dataset, frame, "TemporalPositionSequence", "TemporalPositionTimeOffset")
        return index or 0, time or 0

    visits: Counter[tuple[float, ...]] = Counter()
    volumes: dict[int, list[int]] = {}
    for frame, place in sorted(zip(frames, positions, strict=True), key=lambda f: moment(f[0])):
        visits[key := tuple(place.round(4))] += 1
        volumes.setdefault(visits[key], []).append(frame)
    return list(volumes.values())


def _tissue_regions(dataset: Dataset) -> list[Dataset]:
    """The 2D regions of tissue, or failing those the ones of colour flow over tissue."""
    regions = dataset.get("SequenceOfUltrasoundRegions") or ()
    flat = [r for r in regions if r.get("RegionSpatialFormat", _FORMAT_2D) == _FORMAT_2D]
    tissue = [r for r in flat if r.get("RegionDataType", _TISSUE) == _TISSUE]
    return tissue or [r for r in flat if r.get("RegionDataType") == _COLOUR_FLOW]


def _window(region: Dataset) -> tuple[slice, slice]:
    """A region's bounds are inclusive, and pass the frame's if it was cropped afterwards."""

    def span(axis: str) -> slice:
        last = region.get(f"RegionLocationMax{axis}1")
        return slice(region.get(f"RegionLocationMin{axis}0"), None if last is None else last + 1)

    return span("Y"), span("X")


def _scale(region: Dataset) -> tuple[float, float]:
    y, x = (
        abs(region.get(f"PhysicalDelta{axis}") or nan) * 10
        if region.get(f"PhysicalUnits{axis}Direction") == _CENTIMETRES
        else nan
        for axis in "YX"
    )
    return y, x


def _numbers(value: Any, count: int) -> Floats | None:
    """A multi-valued element as floats. None if it is absent, empty or malformed."""
    try:
        numbers = np.array(list(value), float)
    except (TypeError, ValueError):
        return None
    return numbers if numbers.shape == (count,) and (np.abs(numbers) < 1e9).all() else None
