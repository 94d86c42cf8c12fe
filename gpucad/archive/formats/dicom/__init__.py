"""DICOM: stills, cines and enhanced volumes, native or compressed.

pydicom parses the elements. The pixels are read here, a frame at a time.
"""

import io
import re
from contextlib import suppress
from dataclasses import replace
from functools import partial
from math import nan
from pathlib import Path

from pydicom import uid

from gpucad.archive.formats.dicom.frames import describe_frames, find_fragments, read_frames
from gpucad.archive.formats.dicom.geometry import calibration, pixel_aspect, read_layout
from gpucad.archive.formats.dicom.header import Header, patient_of, quietly, read_header
from gpucad.archive.formats.dicom.palette import read_palette
from gpucad.archive.formats.dicom.regions import probe_edge
from gpucad.archive.formats.dicom.segmentation import open_segmentation
from gpucad.archive.formats.dicom.vendors import refuse_private_volume
from gpucad.archive.scan_file import TRUNCATED, ScanFile, reading, spacing_of
from gpucad.errors import CaseError

_ULTRASOUND_CLASS = re.compile(rb"1\.2\.840\.10008\.5\.1\.4\.1\.1\.[36]\.[12][^.\d]")
_SEGMENTATIONS = (uid.SegmentationStorage, "1.2.840.10008.5.1.4.1.1.66.7")  # and its label map
_LOSSY = (uid.JPEGBaseline8Bit, uid.JPEGExtended12Bit, uid.JPEGLSNearLossless, uid.JPEG2000)


def open_file(path: Path) -> ScanFile:
    """Read a DICOM header."""
    with quietly():
        header = read_header(path)
        if (payload := header.pixels) is None:
            refuse_private_volume(header, range(0))
            if reason := why_no_image(path):
                raise CaseError("not an image", f"it is {reason}")
            raise CaseError(TRUNCATED, "it ends before its pixel data")

        fragments = find_fragments(payload) if header.length is None else []
        start = payload.skip if header.inflated else payload.offset
        stop = fragments[-1].stop if fragments else start + (header.length or 0)
        refuse_private_volume(header, range(start, stop))

        if header.syntax in uid.MPEGTransferSyntaxes:
            return _with_facts(_open_video(header, fragments[1:]), header)
        frames = describe_frames(header, payload, fragments)
        if header.sop_class in _SEGMENTATIONS:
            return open_segmentation(header.dataset, frames)
        layout = read_layout(header.dataset, frames.shape[0])
        stored = ScanFile(
            (len(layout.frames), *frames.shape[1:]),
            partial(read_frames, frames, layout.frames),
            spacing=layout.spacing,
            affine=layout.affine,
            is_cine=layout.is_cine,
            volumes=layout.volumes,
            bits=frames.bits,
            palette=read_palette(header) if frames.photometric.startswith("PALETTE") else None,
            is_ycbcr=frames.is_ycbcr,
            is_lossy=header.syntax in _LOSSY,
            regions=layout.regions,
        )
        return _with_facts(stored, header)


def _with_facts(stored: ScanFile, header: Header) -> ScanFile:
    """Add what a header says whatever holds the pixels."""
    dataset = header.dataset
    return replace(
        stored,
        patient=patient_of(dataset),
        aspect=pixel_aspect(dataset) if "PixelAspectRatio" in dataset else stored.aspect,
        probe=probe_edge(dataset),
        modality=str(dataset.get("Modality") or "").strip().upper(),
    )


def _open_video(header: Header, fragments: list[range]) -> ScanFile:
    """The fragments together are one MPEG-2, H.264 or HEVC stream."""
    from gpucad.archive.formats.video import open_video

    path, dataset = header.path, header.dataset

    def stream() -> io.BytesIO:
        whole = memoryview(path.read_bytes())
        return io.BytesIO(b"".join(whole[part.start : part.stop] for part in fragments))

    video, stated = open_video(stream), int(dataset.get("NumberOfFrames") or 1)
    # Writers work the count out from the clip's length, so it may be one too many.
    if video.shape[0] < stated - 1:
        raise CaseError(TRUNCATED, f"it holds {video.shape[0]} of {stated} frames")
    if video.shape[1:] != (dataset.Rows, dataset.Columns):
        return video
    (y, x), regions = calibration(dataset)
    return replace(video, spacing=spacing_of(nan, y, x), regions=regions)


def why_no_image(path: Path) -> str | None:
    """Say why a DICOM file is no scan. None if it is one, or a damaged or private one."""
    with suppress(CaseError), reading(path), quietly():
        with path.open("rb") as file:
            if _ULTRASOUND_CLASS.search(file.read(256)):
                return None
        header = read_header(path)
        kind = header.sop_class
        if kind in _SEGMENTATIONS:
            return "a DICOM segmentation: name it in a manifest's mask column"
        # The registry's name of a class is no patient data. An unregistered class has none.
        is_other = kind.name != kind and not re.search("Image|US Volume", kind.name)
        is_private = kind.is_valid and kind.is_private
        if header.pixels is None and (is_private or kind == uid.RawDataStorage):
            refuse_private_volume(header, range(0))
        if header.pixels is None and "Rows" not in header.dataset and (is_other or is_private):
            return f"a DICOM object with no image ({kind.name if is_other else 'private class'})"
    return None
