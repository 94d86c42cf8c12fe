"""A scan's lesions, with their sizes and probabilities, as a TID 1500 measurement report."""

from collections.abc import Sequence
from math import isfinite
from typing import Any

import highdicom as hd
import numpy as np
from pydicom import Dataset, uid
from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code

from gpucad.outputs.dicom.segmentation import Segment
from gpucad.outputs.dicom.source import Source, as_still, series_fields
from gpucad.version import __version__

_RESEARCH = "Research result of gpucad, which is not a medical device. Not for diagnosis."
_MM, _MM3 = codes.UCUM.Millimeter, codes.UCUM.CubicMillimeter
_SIZES = {
    "long_mm": (codes.SCT.LongAxis, _MM),
    "middle_mm": (codes.SCT.PerpendicularAxis, _MM),
    "short_mm": (codes.SCT.ShortAxis, _MM),
    "depth_mm": (codes.SCT.Depth, _MM),
    "volume_mm3": (codes.SCT.Volume, _MM3),
}


def measurement_report(
    source: Source, segments: Sequence[Segment], segmentation: Dataset | None, model: str
) -> Dataset:
    """Report each segment, or with no segmentation that nothing was found."""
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
    evidence = [as_still(first), *others, *([segmentation] if segmentation else [])]
    document = hd.sr.ComprehensiveSR(
        evidence, report[0], is_complete=True, **series_fields(9002, "measurements")
    )
    for series in document.CurrentRequestedProcedureEvidenceSequence[0].ReferencedSeriesSequence:
        for image in series.ReferencedSOPSequence:
            if image.ReferencedSOPInstanceUID == first.SOPInstanceUID:
                image.ReferencedSOPClassUID = first.SOPClassUID
    return document


def _lesion_group(
    source: Source,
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
    source: Source, algorithm: hd.sr.AlgorithmIdentification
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
