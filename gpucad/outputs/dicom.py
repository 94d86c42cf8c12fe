"""A scan's lesions as a DICOM Segmentation and a TID 1500 measurement report.

Both join the source's study, so both carry the patient's identity.
"""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass
from itertools import combinations
from math import isfinite
from pathlib import Path
from typing import Any

import highdicom as hd
import numpy as np
from pydicom import Dataset, uid
from pydicom.pixels import pack_bits
from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code
from pydicom.valuerep import DA, TM, format_number_as_ds

from gpucad.archive.cases import Case
from gpucad.archive.formats.dicom.geometry import read_layout
from gpucad.archive.formats.dicom.header import quietly, read_header
from gpucad.archive.reader import open_scan
from gpucad.archive.scan_file import Stored, reading
from gpucad.arrays import Mask
from gpucad.atomic import atomic_path
from gpucad.errors import CaseError
from gpucad.version import __version__

SUFFIXES = (".seg.dcm", ".sr.dcm")

_RESEARCH = "Research result of gpucad, which is not a medical device. Not for diagnosis."
_MM, _MM3 = codes.UCUM.Millimeter, codes.UCUM.CubicMillimeter
_SIZES = {
    "long_mm": (codes.SCT.LongAxis, _MM),
    "middle_mm": (codes.SCT.PerpendicularAxis, _MM),
    "short_mm": (codes.SCT.ShortAxis, _MM),
    "depth_mm": (codes.SCT.Depth, _MM),
    "volume_mm3": (codes.SCT.Volume, _MM3),
}
# Required of every object, though they may be empty. Anonymisers often delete them.
_MAY_BE_EMPTY = (
    *("PatientID", "PatientName", "PatientBirthDate", "PatientSex", "AccessionNumber"),
    *("StudyID", "StudyDate", "StudyTime", "ReferringPhysicianName"),
)
_IDENTIFIERS = ("StudyInstanceUID", "SeriesInstanceUID", "SOPInstanceUID", "SOPClassUID")


@dataclass(frozen=True, eq=False)
class Segment:
    """A lesion: its mask, cropped at ``corner`` of the stored array, and its table row."""

    corner: tuple[int, int, int]
    mask: Mask
    is_drawn: bool
    row: Mapping[str, Any]


@dataclass(frozen=True, eq=False)
class _Source:
    """A scan's headers, and for each slice its header and its frame number, if it has one."""

    stored: Stored
    headers: list[Dataset]
    slices: list[tuple[Dataset, int | None]]
    is_placed: bool


def is_own(path: Path) -> bool:
    """Whether gpucad wrote a file, by the description of its series."""
    with path.open("rb") as file:
        return re.search(rb"gpucad \w+ \(research, ", file.read(4096)) is not None


def remove_dicom(stem: Path) -> None:
    """Remove an earlier run's objects, whose lesions no longer hold."""
    for suffix in SUFFIXES:
        Path(f"{stem}{suffix}").unlink(missing_ok=True)


def write_dicom(case: Case, segments: Sequence[Segment], stem: Path, model: str) -> None:
    """Write ``stem.seg.dcm`` and ``stem.sr.dcm``. A scan with no lesion gets only the second.

    Raises
    ------
    CaseError
        If the source lacks what the objects must refer to.
    """
    with quietly():
        # A library's own message may quote the header, and so the patient's name.
        with reading(case.image):
            source = _read_source(case)
            segmentation = _segmentation(source, segments) if segments else None
            report = _measurement_report(source, segments, segmentation, f"model {model[:12]}")
        remove_dicom(stem)
        for suffix, dataset in zip(SUFFIXES, (segmentation, report), strict=True):
            if dataset is not None:
                with atomic_path(Path(f"{stem}{suffix}")) as draft:
                    dataset.save_as(draft, enforce_file_format=True)


def _read_source(case: Case) -> _Source:
    stored = open_scan(case.image, case.series)
    headers = [read_header(path).dataset for path in case.series or [case.image]]
    for header in headers:
        if missing := [keyword for keyword in _IDENTIFIERS if not header.get(keyword)]:
            raise CaseError("incomplete DICOM header", f"it has no {missing[0]} to refer to")
    first = headers[0]
    _tidy_identity(first)
    slices: list[tuple[Dataset, int | None]] = [(header, None) for header in headers]
    if (count := int(first.get("NumberOfFrames") or 1)) > 1:
        slices = [(first, frame + 1) for frame in read_layout(first, count).frames]
    in_patient = hd.spatial.get_image_coordinate_system(first) == hd.CoordinateSystemNames.PATIENT
    is_placed = in_patient and stored.affine is not None and not stored.is_cine
    return _Source(stored, headers, slices, is_placed)


def _tidy_identity(header: Dataset) -> None:
    """Make a header fit to copy from: what is absent or malformed becomes empty."""
    header.decode()
    for keyword in _MAY_BE_EMPTY:
        header.setdefault(keyword, "")
    checks = {"PatientBirthDate": DA, "StudyDate": DA, "StudyTime": TM}
    for keyword, check in {**checks, "PatientSex": hd.PatientSexValues}.items():
        # Old files write 1997.04.24 and 14:04:38.
        value = str(header.get(keyword) or "").replace("." if check is DA else ":", "")
        setattr(header, keyword, "")
        with suppress(ValueError):
            check(value)
            setattr(header, keyword, value)


def _common(series_number: int, description: str) -> dict[str, Any]:
    return {
        "series_instance_uid": uid.generate_uid(None),
        "series_number": series_number,
        "series_description": f"gpucad {description} (research, not for diagnosis)",
        "sop_instance_uid": uid.generate_uid(None),
        "instance_number": 1,
        "manufacturer": "gpucad",
        "manufacturer_model_name": "gpucad",
        "software_versions": __version__,
        "device_serial_number": "none",
        "content_qualification": "RESEARCH",
        "specific_character_set": "ISO_IR 192",
    }


def _as_still(header: Dataset) -> Dataset:
    """Return a header as that of a tiny still. highdicom knows no retired or private class."""
    still = deepcopy(header)
    still.SOPClassUID, still.Modality = uid.UltrasoundImageStorage, "US"
    still.Rows, still.Columns = 1, 8
    for keyword in ("FrameOfReferenceUID", "NumberOfFrames"):
        still.pop(keyword, None)
    return still


def _segmentation(source: _Source, segments: Sequence[Segment]) -> Dataset:
    """Have highdicom describe the segments on one blank frame, then give it the real frames.

    It lays frames out only for sources with patient coordinates, which cines and most ultrasound
    volumes lack, and it would need every lesion as an array of the whole scan's size.
    """
    shape = source.stored.shape
    segmentation = hd.seg.Segmentation(
        [_as_still(source.headers[0])],
        np.zeros((1, 8), np.uint8),
        "BINARY",
        [_description(number, segment) for number, segment in enumerate(segments, 1)],
        content_label="LESIONS",
        content_description="Research result, not for diagnosis",
        content_creator_name="gpucad^",
        omit_empty_frames=False,
        **_common(9001, "lesions"),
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


def _frame_groups(source: _Source, number: int, at: int, rank: int) -> Dataset:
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


def _describe_grid(segmentation: Dataset, source: _Source) -> None:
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


def _measurement_report(
    source: _Source, segments: Sequence[Segment], segmentation: Dataset | None, model: str
) -> Dataset:
    algorithm = hd.sr.AlgorithmIdentification("gpucad", __version__, [model])
    groups: list[Any]
    if segmentation is None:
        groups = [_nothing_found(source, algorithm)]
    else:
        groups = [
            _lesion_group(source, segment, number, segmentation, algorithm)
            for number, segment in enumerate(segments, 1)
        ]
    device = hd.sr.DeviceObserverIdentifyingAttributes(
        uid.generate_uid(entropy_srcs=["gpucad"]), name="gpucad"
    )
    report = hd.sr.MeasurementReport(
        hd.sr.ObservationContext(
            observer_device_context=hd.sr.ObserverContext(codes.DCM.Device, device)
        ),
        Code("25061-3", "LN", "US unspecified body region"),
        groups,
    )
    first, *others = source.headers
    evidence = [_as_still(first), *others, *([segmentation] if segmentation else [])]
    document = hd.sr.ComprehensiveSR(
        evidence, report[0], is_complete=True, **_common(9002, "measurements")
    )
    for series in document.CurrentRequestedProcedureEvidenceSequence[0].ReferencedSeriesSequence:
        for image in series.ReferencedSOPSequence:
            if image.ReferencedSOPInstanceUID == first.SOPInstanceUID:
                image.ReferencedSOPClassUID = first.SOPClassUID
    return document


def _lesion_group(
    source: _Source,
    segment: Segment,
    number: int,
    segmentation: Dataset,
    algorithm: hd.sr.AlgorithmIdentification,
) -> hd.sr.VolumetricROIMeasurementsAndQualitativeEvaluations:
    row, described = segment.row, segmentation.SegmentSequence[number - 1]
    values = [(*_SIZES[name], row[name]) for name in _SIZES]
    # The probability of a lesion that needs review cannot be trusted, so it is left out.
    if row["prediction"] in ("benign", "malignant"):
        values.append(
            (codes.DCM.ProbabilityOfCancer, Code("%", "UCUM", "Percent"), 100 * row["probability"])
        )
    slices = segment.corner[0] + np.flatnonzero(segment.mask.any(axis=(1, 2)))
    frames: dict[tuple[str, str], list[int]] = {}
    for header, frame in (source.slices[at] for at in slices):
        frames.setdefault((header.SOPClassUID, header.SOPInstanceUID), []).extend(
            [frame] if frame else []
        )
    group = hd.sr.VolumetricROIMeasurementsAndQualitativeEvaluations(
        hd.sr.TrackingIdentifier(described.TrackingUID, described.TrackingID),
        referenced_segment=hd.sr.ReferencedSegment(
            segmentation.SOPClassUID,
            segmentation.SOPInstanceUID,
            number,
            source_images=[
                hd.sr.SourceImageForSegmentation(*image, sorted(numbers) or None)
                for image, numbers in frames.items()
            ],
        ),
        finding_type=codes.SCT.Lesion,
        algorithm_id=algorithm,
        measurements=[
            hd.sr.Measurement(name, float(f"{value:.6g}"), unit)
            for name, unit, value in values
            if isfinite(value)
        ],
    )
    call = row["prediction"] and f"Call: {row['prediction']}."
    _comment(group, call, row.get("findings") and f"Findings: {row['findings']}.")
    return group


def _nothing_found(
    source: _Source, algorithm: hd.sr.AlgorithmIdentification
) -> hd.sr.MeasurementsAndQualitativeEvaluations:
    group = hd.sr.MeasurementsAndQualitativeEvaluations(
        hd.sr.TrackingIdentifier(uid.generate_uid(None), "No lesion found"),
        algorithm_id=algorithm,
        source_images=[
            hd.sr.SourceImageForMeasurementGroup(header.SOPClassUID, header.SOPInstanceUID)
            for header in source.headers
        ],
    )
    _comment(group, "No lesion was found. The search can miss one.")
    return group


def _comment(group: hd.sr.ContentSequence, *sentences: str | None) -> None:
    text = " ".join(filter(None, [*sentences, _RESEARCH]))
    group[0].ContentSequence.append(hd.sr.TextContentItem(codes.DCM.Comment, text, "CONTAINS"))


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
