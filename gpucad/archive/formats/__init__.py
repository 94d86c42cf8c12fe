"""The formats, and recognising them by content.

A format is a module here with ``open_file(path) -> Stored`` and a line in `FORMATS`. The module is
imported only once a file needs it.
"""

import re
import stat
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

from isal import isal_zlib

from gpucad.archive.stored import TRUNCATED, Stored
from gpucad.errors import CaseError

GZIP_MAGIC = b"\x1f\x8b"
_HEAD_BYTES = 1024


class Format(NamedTuple):
    """A format's name, its reader's module, and a pattern that its first bytes match."""

    name: str
    module: str
    magic: bytes


# DICOM comes first, because its preamble may hold a TIFF header.
FORMATS = (
    Format("DICOM", "dicom", rb".{128}DICM|(\x02\0|\x08\0)[\0-\x20]\0([A-Z]{2}|.\0\0\0)"),
    Format("PNG", "png", rb"\x89PNG"),
    Format("JPEG", "jpeg", rb"\xff\xd8\xff"),
    Format("BMP", "bmp", rb"BM.{12}[\x0c\x28\x34\x38\x40\x6c\x7c]\0\0\0"),
    Format("NIfTI", "nifti", rb"(\x5c\x01\0\0|\0\0\x01\x5c)(.{340}n[+i]1\0|.{0,343}\Z)"),
    Format("NIfTI-2", "nifti", rb"(\x1c\x02\0\0|\0\0\x02\x1c)n[+i]2\0"),
    Format("NRRD", "nrrd", rb"NRRD000\d"),
    Format("MetaImage", "metaimage", rb"(\w+ *=[^\n]*\n)*?(NDims *=|ObjectType *= *Image\b)"),
    Format("TIFF", "tiff", rb"II[*+]\0|MM\0[*+]"),
    Format("NumPy", "npy", rb"\x93NUMPY"),
    Format("Kretz", "kretz", rb"KRETZFILE"),
)

# A file with one of these names was meant to be a scan. If it is empty, or cut off inside its
# signature, it is reported and not passed over.
_SCAN_NAME = re.compile(r"\.(png|jpe?g|bmp|tiff?|dcm|nii(\.gz)?|nrrd|nhdr|mh[ad]|npy)\Z", re.I)
_SIGNATURE_BYTES = 132


def sniff(path: Path) -> str | None:
    """Name a file's format from its content, or return None if it is no scan.

    A scan that is truncated, unsupported or unreadable still has a format, so that it becomes an
    error row.
    """
    try:
        found = recognise(path)
    except CaseError:
        return "truncated"
    except OSError:
        return "unreadable" if _SCAN_NAME.search(path.name) else None
    if found and found.name == "DICOM":
        from gpucad.archive.formats.dicom import why_no_image

        return None if why_no_image(path) else found.name
    return found.name if found else None


def open_file(path: Path) -> Stored:
    """Read a file's header with the reader that its content calls for."""
    found = recognise(path)
    if found is None:
        raise CaseError("not an image", "its content is in no supported format")
    return import_module(f"{__name__}.{found.module}").open_file(path)


def recognise(path: Path) -> Format | None:
    """Match a file's first bytes against the formats."""
    # Opening a named pipe would wait for ever.
    if not stat.S_ISREG(path.stat().st_mode):
        return None
    with path.open("rb", buffering=0) as file:
        head = file.read(_HEAD_BYTES)
    is_short, formats = len(head) < _SIGNATURE_BYTES, FORMATS
    if head.startswith(GZIP_MAGIC):
        formats = tuple(known for known in FORMATS if known.module == "nifti")
        with suppress(isal_zlib.error):
            head = isal_zlib.decompressobj(31).decompress(head, _HEAD_BYTES)
    elif not head.isascii() or b"\0" in head or not head:
        pass
    else:
        is_short = False
    for known in formats:
        if re.match(known.magic, head, re.DOTALL):
            return known
    if is_short and _SCAN_NAME.search(path.name) and not path.name.startswith("._"):
        raise CaseError(TRUNCATED, "it is empty or ends within its first bytes")
    return None
