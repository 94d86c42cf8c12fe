"""Vendors' private elements: volumes that cannot be read, and the spacing of those that can."""

import mmap
import re
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from pydicom import Dataset

from gpucad.archive.formats.dicom.header import Header
from gpucad.archive.formats.kretz import KRETZ_ADVICE, PRIVATE_VOLUME
from gpucad.archive.scan_file import spacing_of
from gpucad.archive.scans import Spacing
from gpucad.errors import CaseError


class _Private3D(NamedTuple):
    """A private creator, a pattern after it that only a volume has, and what to tell the user."""

    creator: bytes
    volume: bytes
    advice: str


def _advice(vendor: str, route: str) -> str:
    return f"{vendor} 3D data in private DICOM elements cannot be read; export it {route}"


_SLICER = "as NRRD or NIfTI from 3D Slicer with the SlicerHeart extension"
_PHILIPS = _advice("Philips", f"from QLAB as Cartesian DICOM, then {_SLICER}")
_GENERIC = "as Enhanced US Volume, NRRD or NIfTI with the vendor's software"
_S2000 = b"SIEMENS MED SMS USG S2000 3D VOLUME"

# The patterns match bytes, so they hold at any depth of nesting and under implicit VR, where a
# private sequence cannot be told from other bytes. \xe1\x7f is group 7FE1.
_PRIVATE_3D = (
    _Private3D(b"KRETZFILE", b"", KRETZ_ADVICE),
    _Private3D(b"KRETZ_US", rb"\xe1\x7f\x01[\x10-\xff]", KRETZ_ADVICE),
    _Private3D(
        b"GEMS_Ultrasound_MovieGroup_001",
        rb"\xe1\x7f\x02[\x10-\xff](LO.\0|UN\0\0.\0\0\0|.\0\0\0)[ -~]{0,40}[34]D",
        _advice("GE", f"{_SLICER} and GE's Image3dAPI"),
    ),
    _Private3D(b"Philips US Imaging DD 033", rb"DATATYPE_DIN_3D", _PHILIPS),
    _Private3D(b"Philips US Private 3D", rb"\x0d\x20\x16[\x10-\xff](SQ|UN|.{4}\xfe\xff)", _PHILIPS),
    _Private3D(b"1.2.840.113543.6.6.1.3.10002", b"", _advice("Philips QLAB", _SLICER)),
    _Private3D(b"Philips3D", rb"\x01\x30\x01[\x10-\xff]", _advice("Philips QLAB", _SLICER)),
    _Private3D(b"SIEMENS MED SMS USG ANTARES 3D VOLUME", b"", _advice("Siemens", _GENERIC)),
    _Private3D(_S2000, b"", _advice("Siemens", _GENERIC)),
)

# Where Philips Affiniti keeps a volume's (x, y, z) in mm, and Eigen Artemis one step for all three.
_PRIVATE_SPACINGS = (
    (0x200D, 0x03, "Philips US Imaging DD 036"),
    (0x1129, 0x16, "Eigen, Inc"),
    (0x1129, 0x16, "Eigen Artemis"),
)


def private_spacing(dataset: Dataset) -> Spacing | None:
    """Return the spacing of a volume whose standard elements describe only a cine."""
    for place in _PRIVATE_SPACINGS:
        with suppress(KeyError, ValueError, TypeError):
            value = dataset.get_private_item(*place).value
            # Under implicit VR the element is left as its text.
            value = value.rstrip(b"\0").split(b"\\") if isinstance(value, bytes) else value
            x, y, z = np.broadcast_to(np.array(value, float), 3)
            if min(x, y, z) > 0:
                return spacing_of(z, y, x)
    return None


def refuse_private_volume(header: Header, pixels: range) -> None:
    """Raise if the bytes outside ``pixels`` hold a vendor's private volume."""
    with (
        header.path.open("rb") as file,
        mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as raw,
    ):
        data = header.inflated or raw
        for start, stop in ((0, pixels.start), (pixels.stop, len(data))):
            for creator, volume, advice in _PRIVATE_3D:
                at = data.find(creator, start, stop)
                if at < 0 or not re.compile(volume, re.DOTALL).search(data, at, stop):
                    continue
                if creator != _S2000 or not _holds_its_volume(header, len(data) - len(pixels)):
                    raise CaseError(PRIVATE_VOLUME, advice)


def _holds_its_volume(header: Header, other_bytes: int) -> bool:
    """Whether the frames are grey and many, and the rest of the file too small to be a volume.

    The S2000's private creator alone does not show that the frames are only a screenshot.
    """
    dataset = header.dataset
    frames = int(dataset.get("NumberOfFrames") or 1)
    if header.pixels is None or frames < 2:
        return False
    is_stacked = float(dataset.get("SpacingBetweenSlices") or 0) > 0
    is_grey = dataset.get("SamplesPerPixel") == 1
    return is_stacked or (is_grey and 2 * other_bytes < frames * dataset.Rows * dataset.Columns)
