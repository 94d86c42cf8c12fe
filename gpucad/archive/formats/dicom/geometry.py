"""Where a DICOM file's frames lie, and which of them show tissue."""

from collections import Counter
from dataclasses import dataclass, replace
from math import nan
from typing import Any

import numpy as np
from pydicom import Dataset

from gpucad.archive.formats.dicom.regions import distinct_views, fit_frame, tissue_regions
from gpucad.archive.formats.dicom.vendors import private_spacing
from gpucad.archive.scan_file import UNSUPPORTED, affine_of, spacing_of
from gpucad.archive.scans import Spacing, View
from gpucad.archive.stacks import stack_order
from gpucad.arrays import Floats
from gpucad.errors import CaseError

_AXIAL = np.eye(3)[:2]


@dataclass(frozen=True, eq=False)
class Layout:
    """The frames to read, in order, and the `ScanFile` fields that follow from their places."""

    frames: list[int]
    spacing: Spacing
    regions: tuple[View, ...]
    affine: Floats | None = None
    is_cine: bool = False
    volumes: int = 1


def read_layout(dataset: Dataset, count: int) -> Layout:
    """Order the tissue frames by time and position. Frames that are no even stack are a cine."""
    frames = _tissue_frames(dataset, count)
    (y, x), regions = calibration(dataset)
    layout = Layout(frames, spacing_of(nan, y, x), regions, is_cine=len(frames) > 1)
    axes = orientation(dataset, frames[0])
    placed = [place for frame in frames if (place := position(dataset, frame)) is not None]
    in_plane = axes * np.nan_to_num([[x], [y]], nan=1.0)
    # Automated breast scanners store a volume as a timed clip, with one position or none.
    step = float(measure(dataset, "SpacingBetweenSlices") or nan)
    has_own_places = len(placed) == len(frames) and "PerFrameFunctionalGroupsSequence" in dataset
    if layout.is_cine and step > 0 and not has_own_places:
        affine = affine_of([*in_plane, np.cross(*axes) * step], placed[0]) if placed else None
        return Layout(frames, spacing_of(step if x > 0 else nan, y, x), regions, affine)
    if layout.is_cine and not has_own_places and (private := private_spacing(dataset)):
        return Layout(frames, private, regions)
    if len(placed) < len(frames):
        return layout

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
    return Layout(frames, spacing, regions, affine, len(volumes) > 1, len(volumes))


def calibration(dataset: Dataset) -> tuple[tuple[float, float], tuple[View, ...]]:
    """Return the (y, x) spacing in mm, and the tissue regions, largest first."""
    stated = _numbers(measure(dataset, "PixelSpacing"), 2)
    spacing = (nan, nan) if stated is None else (stated[0], stated[1])
    regions = tissue_regions(dataset)
    if not fit_frame(regions, dataset.Rows, dataset.Columns):
        # Whatever resized the frame and left the regions also left a spacing that repeats theirs.
        is_stale = any(np.allclose(region.spacing[1:], spacing, rtol=1e-3) for region in regions)
        return (nan, nan) if is_stale else spacing, ()
    regions = distinct_views(regions, dataset.Rows, dataset.Columns)
    if regions and regions[0].spacing[1] > 0 and regions[0].spacing[2] > 0:
        return regions[0].spacing[1:], regions
    return spacing, regions


def pixel_aspect(dataset: Dataset) -> float:
    """Return a pixel's height over its width."""
    sides = _numbers(dataset.get("PixelAspectRatio"), 2)
    return 1.0 if sides is None or sides.min() <= 0 else float(sides[0] / sides[1])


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


def _numbers(value: Any, count: int) -> Floats | None:
    """A multi-valued element as floats. None if it is absent, empty or malformed."""
    try:
        numbers = np.array(list(value), float)
    except (TypeError, ValueError):
        return None
    return numbers if numbers.shape == (count,) and (np.abs(numbers) < 1e9).all() else None
