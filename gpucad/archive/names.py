"""File names: their suffixes, and their spellings on different systems."""

import os
import unicodedata
from collections.abc import Iterator

IMAGE_SUFFIXES = (
    *(".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff"),
    *(".nii", ".nii.gz", ".nrrd", ".nhdr", ".mha", ".mhd", ".npy"),
)
DICOM_SUFFIXES = (".dcm", ".dicom", ".ima")

_SUFFIXES = frozenset((*IMAGE_SUFFIXES, *DICOM_SUFFIXES, ".vol"))


def printable(name: str) -> str:
    """Return a file name as valid text, with bytes that are no UTF-8 spelled out."""
    return name if name.isascii() else os.fsencode(name).decode(errors="backslashreplace")


def fold(name: str) -> str:
    """Return the form that a name's spellings on Windows, macOS and Linux share."""
    return unicodedata.normalize("NFC", printable(name)).casefold().replace("\\", "/")


def without_suffix(name: str) -> str:
    """Drop an image format's suffix. Other dots stay, as in the names of many DICOM files."""
    cut = len(name) - 7 if name[-7:].lower() == ".nii.gz" else name.rfind(".")
    return (
        name[:cut] if cut > 0 and name[cut - 1] != "/" and name[cut:].lower() in _SUFFIXES else name
    )


def is_named_as_scan(name: str) -> bool:
    """Whether a file was meant to be a scan, so that it is reported however damaged it is."""
    return name.lower().endswith(IMAGE_SUFFIXES + DICOM_SUFFIXES)


def tails(path: str) -> Iterator[str]:
    """Yield ``a/b/c``, ``b/c`` and ``c``."""
    while path:
        yield path
        path = path.partition("/")[2]
