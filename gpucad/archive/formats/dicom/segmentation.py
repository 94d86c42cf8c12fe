"""DICOM Segmentation objects, which store only the frames that a segment touches."""

from collections.abc import Iterator
from math import nan

import numpy as np
from pydicom import Dataset

from gpucad.archive.formats.dicom.frames import Frames, read_frames
from gpucad.archive.formats.dicom.geometry import (
    calibration,
    functional,
    measure,
    orientation,
    position,
)
from gpucad.archive.scan_file import UNSUPPORTED, ScanFile, affine_of, spacing_of
from gpucad.arrays import Array, Floats
from gpucad.errors import CaseError


def open_segmentation(dataset: Dataset, frames: Frames) -> ScanFile:
    """Lay the frames out as one volume for each segment, or one of a label map's numbers."""
    every = list(range(frames.shape[0]))
    is_label_map = dataset.get("SegmentationType") == "LABELMAP"
    numbers = [
        functional(dataset, frame, "SegmentIdentificationSequence", "ReferencedSegmentNumber") or 1
        for frame in every
    ]
    segments, layers = np.unique(numbers, return_inverse=True)
    (y, x), _ = calibration(dataset)
    slices, affine = _slices(dataset, every, y, x)
    depth = int(slices.max()) + 1
    places = layers * depth + slices
    if len(set(places)) < len(every):
        raise CaseError(UNSUPPORTED, "its frames have no distinct positions; save it as NRRD")
    shape = (len(segments) * depth, *frames.shape[1:])
    half = int(dataset.get("MaximumFractionalValue") or 0) // 2

    def blocks() -> Iterator[Array]:
        inside = np.zeros(shape, frames.dtype.type if is_label_map else np.uint8)
        decoded = (frame for block in read_frames(frames, every) for frame in block)
        for place, frame in zip(places, decoded, strict=True):
            inside[place] = frame if is_label_map else frame > half
        yield inside

    spacing = spacing_of(nan, y, x)
    return ScanFile(shape, blocks, spacing, affine, volumes=len(segments), modality="SEG")


def _slices(dataset: Dataset, every: list[int], y: float, x: float) -> tuple[Array, Floats | None]:
    """Each frame's slice in the smallest even stack that holds them all, and its affine."""
    placed = [place for frame in every if (place := position(dataset, frame)) is not None]
    if len(placed) < len(every):
        return np.array([_frame_number(dataset, frame) - 1 for frame in every]), None
    axes = orientation(dataset, 0)
    normal = np.cross(*axes)
    heights = np.array(placed) @ normal
    origin, heights = placed[heights.argmin()], heights - heights.min()
    gaps = np.diff(np.unique(heights.round(3)))
    gap = float(measure(dataset, "SpacingBetweenSlices") or (gaps.min() if gaps.size else 1))
    slices = np.rint(heights / gap).astype(int)
    gap = heights.max() / slices.max() if slices.max() else gap
    if np.abs(heights - slices * gap).max() > gap / 5:
        raise CaseError(UNSUPPORTED, "its frames lie on no even stack; save it as NRRD")
    return slices, affine_of([*(axes * [[x], [y]]), normal * gap], origin)


def _frame_number(dataset: Dataset, frame: int) -> int:
    """Which frame of a cine, from 1, a frame with no position belongs to."""
    number = functional(dataset, frame, "FrameContentSequence", "InStackPositionNumber")
    sources = functional(dataset, frame, "DerivationImageSequence", "SourceImageSequence")
    return max(int(number or (sources and sources[0].get("ReferencedFrameNumber")) or 1), 1)
