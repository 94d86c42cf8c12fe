"""What both DICOM objects take from the scan that they describe."""

from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

import highdicom as hd
from pydicom import Dataset, uid
from pydicom.valuerep import DA, TM

from gpucad.archive.cases import Case
from gpucad.archive.formats.dicom.geometry import read_layout
from gpucad.archive.formats.dicom.header import read_header
from gpucad.archive.reader import open_scan
from gpucad.archive.scan_file import ScanFile
from gpucad.errors import CaseError
from gpucad.version import __version__

# Required of every object, though they may be empty. Anonymisers often delete them.
_MAY_BE_EMPTY = (
    *("PatientID", "PatientName", "PatientBirthDate", "PatientSex", "AccessionNumber"),
    *("StudyID", "StudyDate", "StudyTime", "ReferringPhysicianName"),
)
_IDENTIFIERS = ("StudyInstanceUID", "SeriesInstanceUID", "SOPInstanceUID", "SOPClassUID")


@dataclass(frozen=True, eq=False)
class Source:
    """A scan's headers, and for each slice its header and its frame number, if it has one."""

    stored: ScanFile
    headers: list[Dataset]
    slices: list[tuple[Dataset, int | None]]
    is_placed: bool


def read_source(case: Case) -> Source:
    """Read a scan's headers, and refuse them if they lack what must be referred to."""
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
    return Source(stored, headers, slices, is_placed)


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


def series_fields(series_number: int, description: str) -> dict[str, Any]:
    """Return highdicom's arguments for a new series of one research object."""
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


def as_still(header: Dataset) -> Dataset:
    """Return a header as that of a tiny still. highdicom knows no retired or private class."""
    still = deepcopy(header)
    still.SOPClassUID, still.Modality = uid.UltrasoundImageStorage, "US"
    still.Rows, still.Columns = 1, 8
    for keyword in ("FrameOfReferenceUID", "NumberOfFrames"):
        still.pop(keyword, None)
    return still
