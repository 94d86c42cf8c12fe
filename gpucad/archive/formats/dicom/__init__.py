"""DICOM: stills, cines and enhanced volumes, native or compressed.

pydicom parses the elements. The pixels are read here, a frame at a time.
"""

import re
from contextlib import suppress
from functools import partial
from pathlib import Path

from pydicom import uid

from gpucad.archive.formats.dicom.frames import describe_frames, find_fragments, read_frames
from gpucad.archive.formats.dicom.geometry import pixel_aspect, read_layout
from gpucad.archive.formats.dicom.header import patient_of, quietly, read_header
from gpucad.archive.formats.dicom.palette import read_palette
from gpucad.archive.formats.dicom.regions import probe_edge
from gpucad.archive.formats.dicom.segmentation import open_segmentation
from gpucad.archive.formats.dicom.vendors import refuse_private_volume
from gpucad.archive.stored import TRUNCATED, Stored, reading
from gpucad.errors import CaseError

_ULTRASOUND_CLASS = re.compile(rb"1\.2\.840\.10008\.5\.1\.4\.1\.1\.[36]\.[12][^.\d]")
_LOSSY = (uid.JPEGBaseline8Bit, uid.JPEGExtended12Bit, uid.JPEGLSNearLossless, uid.JPEG2000)


def open_file(path: Path) -> Stored:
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

        frames = describe_frames(header, payload, fragments)
        if header.sop_class == uid.SegmentationStorage:
            return open_segmentation(header.dataset, frames)
        layout = read_layout(header.dataset, frames.shape[0])
        return Stored(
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
            patient=patient_of(header.dataset),
            aspect=pixel_aspect(header.dataset),
            probe=probe_edge(header.dataset),
            modality=str(header.dataset.get("Modality") or "").strip().upper(),
        )


def why_no_image(path: Path) -> str | None:
    """Say why a DICOM file is no scan. None if it is one, or a damaged or private one."""
    with suppress(CaseError), reading(path), quietly():
        with path.open("rb") as file:
            if _ULTRASOUND_CLASS.search(file.read(256)):
                return None
        header = read_header(path)
        kind = header.sop_class
        if kind == uid.SegmentationStorage:
            return "a DICOM segmentation: name it in a manifest's mask column"
        # The registry's name of a class is no patient data. An unregistered class has none.
        is_other = kind.name != kind and not re.search("Image|US Volume", kind.name)
        is_private = kind.is_valid and kind.is_private
        if header.pixels is None and (is_private or kind == uid.RawDataStorage):
            refuse_private_volume(header, range(0))
        if header.pixels is None and "Rows" not in header.dataset and (is_other or is_private):
            return f"a DICOM object with no image ({kind.name if is_other else 'private class'})"
    return None
