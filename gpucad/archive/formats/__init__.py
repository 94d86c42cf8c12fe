"""The formats, and recognising them by content.

A format is a module here with ``open_file(path) -> ScanFile`` and a line in `FORMATS`. The module
is imported only once a file needs it.
"""

import re
import stat
from contextlib import suppress
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

from isal import isal_zlib

from gpucad.archive.names import is_named_as_scan
from gpucad.archive.scan_file import TRUNCATED, ScanFile
from gpucad.errors import CaseError

GZIP_MAGIC = b"\x1f\x8b"
_HEAD_BYTES = 1024
_SMALLEST_IMAGE = 16


class Format(NamedTuple):
    """A format's name, which is also its reader's, and a pattern that its first bytes match."""

    name: str
    magic: bytes
    may_have_data_file: bool = False


# DICOM comes first, because its preamble may hold a TIFF header.
FORMATS: tuple[Format, ...] = (
    Format("dicom", rb".{128}DICM|(DICM)?([\x02\x08]\0|\0\x08).*1\.2\.840\.10008\."),
    Format("png", rb"\x89PNG"),
    Format("jpeg", rb"\xff\xd8\xff"),
    Format("bmp", rb"BM.{12}[\x0c\x28\x34\x38\x40\x6c\x7c]\0\0\0"),
    Format("nifti", rb"(\x5c\x01\0\0|\0\0\x01\x5c)(.{340}n[+i]1\0|.{0,343}\Z)", True),
    Format("nifti", rb"(\x1c\x02\0\0|\0\0\x02\x1c)n[+i]2\0", True),
    Format("nrrd", rb"NRRD000\d", True),
    Format("metaimage", rb"(\w+ *=[^\n]*\n)*?(NDims *=|ObjectType *= *Image\b)", True),
    Format("tiff", rb"II[*+]\0|MM\0[*+]"),
    Format("npy", rb"\x93NUMPY"),
    Format("video", rb"RIFF.{4}AVI |.{4}(ftyp(?!avi[fs]|hei|m[is]f1|M4[AB])|moov|mdat|wide\0)"),
    Format("video", rb"\x1a\x45\xdf\xa3|\x30\x26\xb2\x75\x8e\x66|\0\0\x01[\xb3\xba]"),
    Format("kretz", rb"KRETZFILE"),
)
_SIGNATURES = [(re.compile(known.magic, re.DOTALL), known) for known in FORMATS]
_SIGNATURE_BYTES = 132

_STRAYS = (
    (r"\.(z?raw|img)(\.gz|\.bz2)?\Z", "bare pixel data, which is read through its header file"),
    (r"\.gif\Z", "a GIF: export it as PNG, or a clip as MP4 or multi-page TIFF"),
    (r"\.(zip|tar|tgz|7z|rar|npz)(\.gz)?\Z", "an archive of files: unpack it"),
    (r"\.(mvl|3dus)\Z", "a vendor's private volume: export it as NRRD or NIfTI"),
)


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
        return "unreadable" if is_named_as_scan(path.name) else None
    if found and found.name == "dicom":
        from gpucad.archive.formats.dicom import why_no_image

        return None if why_no_image(path) else found.name
    return found.name if found else None


def skip_reason(path: Path) -> str:
    """Say why `sniff` finds no scan in a file."""
    with suppress(CaseError, OSError):
        if recognise(path) is not None:
            from gpucad.archive.formats.dicom import why_no_image

            return why_no_image(path) or "not an image"
    return next((why for name, why in _STRAYS if re.search(name, path.name, re.I)), "not an image")


def open_file(path: Path) -> ScanFile:
    """Read a file's header with the reader that its content calls for."""
    found = recognise(path)
    if found is None:
        raise CaseError("not an image", "its content is in no supported format")
    return _as_image(import_module(f"{__name__}.{found.name}").open_file(path))


def _as_image(stored: ScanFile) -> ScanFile:
    """Make one slice of a volume that is one row or column thick, as a saved (1, rows, cols) is."""
    slices, rows, cols = stored.shape
    if stored.is_cine or min(rows, cols) > 1 or min(slices, rows * cols) < _SMALLEST_IMAGE:
        return stored
    order = (2, 1, 0) if cols == 1 else (1, 0, 2)
    z, y, x = (stored.spacing[axis] for axis in order)
    columns = [*(2 - axis for axis in order[::-1]), 3]
    return replace(
        stored,
        shape=(1, rows, slices) if cols == 1 else (1, slices, cols),
        blocks=lambda: iter([stored.values().swapaxes(0, order[0])]),
        spacing=(z, y, x),
        affine=None if stored.affine is None else stored.affine[:, columns],
    )


def recognise(path: Path) -> Format | None:
    """Match a file's first bytes against the formats."""
    # Opening a named pipe would wait for ever.
    if not stat.S_ISREG(path.stat().st_mode):
        return None
    with path.open("rb", buffering=0) as file:
        head = file.read(_HEAD_BYTES)
    is_short = len(head) < _SIGNATURE_BYTES and not re.fullmatch(rb"[\s -~]{8,}", head)
    if is_gzip := head.startswith(GZIP_MAGIC):
        with suppress(isal_zlib.error):  # type: ignore[arg-type]  # its stub says instance
            head = isal_zlib.decompressobj(31).decompress(head, _HEAD_BYTES)
    for signature, known in _SIGNATURES:
        if signature.match(head) and (known.name == "nifti" or not is_gzip):
            return known
    if is_short and is_named_as_scan(path.name) and not path.name.startswith("._"):
        raise CaseError(TRUNCATED, "it is empty or ends within its first bytes")
    return None
