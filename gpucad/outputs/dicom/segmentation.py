"""A scan's lesions as a binary DICOM Segmentation."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import highdicom as hd
import numpy as np
from pydicom import Dataset, uid
from pydicom.pixels import pack_bits
from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code
from pydicom.valuerep import format_number_as_ds

from gpucad.arrays import Mask
from gpucad.outputs.dicom.source import Source, as_still, series_fields
from gpucad.version import __version__


@dataclass(frozen=True, eq=False)
class Segment:
    """A lesion: its mask, cropped at ``corner`` of the stored array, and its table row."""

    corner: tuple[int, int, int]
    mask: Mask
    is_drawn: bool
    row: Mapping[str, Any]


def segmentation_object(source: Source, segments: Sequence[Segment]) -> Dataset:
    """Have highdicom describe the segments on one blank frame, then give it the real frames.

    It lays frames out only for sources with patient coordinates, which cines and most ultrasound
    volumes lack, and it would need every lesion as an array of the whole scan's size.
    """
    shape = source.stored.shape
    segmentation = hd.seg.Segmentation(
        [as_still(source.headers[0])],
        np.zeros((1, 8), np.uint8),
        "BINARY",
        [_description(number, segment) for number, segment in enumerate(segments, 1)],
        content_label="LESIONS",
        content_description="Research result, not for diagnosis",
        content_creator_name="gpucad^",
        omit_empty_frames=False,
        **series_fields(9001, "lesions"),
    )

    frames = [
        (number, segment.corner[0] + int(at))
        for number, segment in enumerate(segments, 1)
        for at in np.flatnonzero(segment.mask.any(axis=(1, 2)))
    ]
    if not source.is_placed and all(at != shape[0] - 1 for _, at in frames):
        # With no positions, an empty last frame is what tells a reader the scan's length.
        frames.append((len(segments), shape[0] - 1))
    inside = np.zeros((len(frames), *shape[1:]), bool)
    for frame, (number, at) in zip(inside, frames, strict=True):
        (z, y, x), mask = segments[number - 1].corner, segments[number - 1].mask
        if at - z < len(mask):
            frame[y : y + mask.shape[1], x : x + mask.shape[2]] = mask[at - z]
    segmentation.NumberOfFrames, segmentation.Rows, segmentation.Columns = inside.shape
    segmentation.PixelData = pack_bits(inside)
    overlap = any(_overlap(*pair) for pair in combinations(segments, 2))
    segmentation.SegmentsOverlap = "YES" if overlap else "NO"

    ranks = {at: rank for rank, at in enumerate(sorted({at for _, at in frames}), 1)}
    segmentation.PerFrameFunctionalGroupsSequence = [
        _frame_groups(source, number, at, ranks[at]) for number, at in frames
    ]
    _describe_grid(segmentation, source)
    return segmentation


def _description(number: int, segment: Segment) -> hd.seg.SegmentDescription:
    algorithm = hd.AlgorithmIdentificationSequence(
        "gpucad", codes.cid7162.ArtificialIntelligence, __version__
    )
    name = f"Lesion {segment.row['lesion']}"
    return hd.seg.SegmentDescription(
        number,
        name,
        codes.SCT.MorphologicallyAbnormalStructure,
        codes.SCT.Lesion,
        "MANUAL" if segment.is_drawn else "AUTOMATIC",
        None if segment.is_drawn else algorithm,
        tracking_uid=uid.generate_uid(None),
        tracking_id=name,
    )


def _overlap(first: Segment, second: Segment) -> bool:
    start = np.maximum(first.corner, second.corner)
    stop = np.minimum(*(np.add(each.corner, each.mask.shape) for each in (first, second)))
    if (stop <= start).any():
        return False
    one, other = (
        each.mask[tuple(map(slice, start - each.corner, stop - each.corner))]
        for each in (first, second)
    )
    return bool((one & other).any())


def _frame_groups(source: Source, number: int, at: int, rank: int) -> Dataset:
    """Say which segment a frame holds, and of which slice."""
    header, frame = source.slices[at]
    image = _reference(header)
    if frame is not None:
        image.ReferencedFrameNumber = frame
    image.SpatialLocationsPreserved = "YES"
    image.PurposeOfReferenceCodeSequence = _coded(codes.DCM.SourceImageForImageProcessingOperation)
    derivation = _item(
        SourceImageSequence=[image],
        DerivationCodeSequence=_coded(codes.cid7203.SegmentationImageDerivation),
    )
    content = _item(DimensionIndexValues=[number, rank])
    groups = _item(
        DerivationImageSequence=[derivation],
        FrameContentSequence=[content],
        SegmentIdentificationSequence=[_item(ReferencedSegmentNumber=number)],
    )
    if source.is_placed:
        position = _decimals((source.stored.affine @ np.array([0, 0, at, 1]))[:3])
        groups.PlanePositionSequence = [_item(ImagePositionPatient=position)]
    else:
        content.StackID, content.InStackPositionNumber = "1", at + 1
        content.DimensionIndexValues = [number, at + 1]
    return groups


def _describe_grid(segmentation: Dataset, source: Source) -> None:
    """Fill in what all frames share: their sources, their order, and their geometry."""
    first, affine = source.headers[0], source.stored.affine
    references = [_reference(header) for header in source.headers]
    segmentation.SourceImageSequence = references
    segmentation.ReferencedSeriesSequence = [
        _item(SeriesInstanceUID=first.SeriesInstanceUID, ReferencedInstanceSequence=references)
    ]
    pointers = ("InStackPositionNumber", "FrameContentSequence")
    shared = Dataset()
    if source.is_placed:
        assert affine is not None
        pointers = ("ImagePositionPatient", "PlanePositionSequence")
        segmentation.FrameOfReferenceUID = first.FrameOfReferenceUID
        segmentation.PositionReferenceIndicator = first.get("PositionReferenceIndicator")
        x, y, z = np.linalg.norm(affine[:3, :3], axis=0)
        cosines = _decimals((affine[:3, :2] / (x, y)).T.ravel())
        shared.PlaneOrientationSequence = [_item(ImageOrientationPatient=cosines)]
        (gap,) = _decimals([z])
        shared.PixelMeasuresSequence = [
            _item(PixelSpacing=_decimals([y, x]), SliceThickness=gap, SpacingBetweenSlices=gap)
        ]
    else:
        segmentation.PatientOrientation = first.get("PatientOrientation")
    segmentation.SharedFunctionalGroupsSequence = [shared]
    by_segment = segmentation.DimensionIndexSequence[0]
    by_slice = _item(
        DimensionOrganizationUID=by_segment.DimensionOrganizationUID,
        DimensionIndexPointer=pointers[0],
        FunctionalGroupPointer=pointers[1],
    )
    segmentation.DimensionIndexSequence = [
        _item(**{e.keyword: e.value for e in by_segment}),
        by_slice,
    ]


def _reference(header: Dataset) -> Dataset:
    return _item(
        ReferencedSOPClassUID=header.SOPClassUID, ReferencedSOPInstanceUID=header.SOPInstanceUID
    )


def _item(**elements: object) -> Dataset:
    item = Dataset()
    for keyword, value in elements.items():
        setattr(item, keyword, value)
    return item


def _coded(code: Code) -> list[Dataset]:
    return [hd.sr.CodedConcept.from_code(code)]


def _decimals(numbers: Any) -> list[str]:
    return [format_number_as_ds(float(number)) for number in numbers]
