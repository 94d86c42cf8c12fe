"""Parsing a DICOM file as far as its pixels."""

import io
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydicom import Dataset, uid
from pydicom.filereader import read_dataset

from gpucad.archive.formats.streams import Payload, decoded
from gpucad.archive.patients import pseudonym

_PIXEL_TAGS = (0x7FE00008, 0x7FE00009, 0x7FE00010)
_PATIENT_ID = 0x00100020
# A deflated file's elements must start within this many inflated bytes.
_DEFLATED_HEAD = 1 << 23

_warnings_lock = threading.RLock()


@dataclass(frozen=True, eq=False)
class Header:
    """The elements before the pixels, and where the pixels are.

    Attributes
    ----------
    syntax
        The transfer syntax.
    pixels
        Where the pixel element's value starts. None if the file has none.
    length
        Of that value; None if it is a sequence of fragments.
    tag, vr
        Of the pixel element.
    inflated
        The start of a deflated file's elements.
    """

    path: Path
    dataset: Dataset
    syntax: str
    sop_class: uid.UID
    pixels: Payload | None = None
    length: int | None = None
    tag: int = 0
    vr: str | None = None
    inflated: bytes = b""

    @property
    def byte_order(self) -> str:
        """NumPy's sign for the order of the file's bytes."""
        return "<" if self.dataset.original_encoding[1] else ">"


class _BoundedFile(io.BufferedReader):
    """A file that never allocates more than it holds, whatever length an element claims."""

    def __init__(self, path: Path) -> None:
        super().__init__(io.FileIO(path))
        self._size = path.stat().st_size

    def read(self, size: int | None = -1, /) -> bytes:
        return super().read(min(size or 0, self._size))


@contextmanager
def quietly() -> Iterator[None]:
    """Silence pydicom, whose warnings quote the values they are about.

    It converts an element when that is first used, so every use of a dataset belongs inside.
    """
    with _warnings_lock, warnings.catch_warnings(action="ignore"):
        yield


def read_header(path: Path) -> Header:
    """Parse a file with or without preamble and file meta. Call it inside `quietly`."""
    with _BoundedFile(path) as file:
        start = file.read(132)
        file.seek(132 if start[128:] == b"DICM" else 4 if start[:4] == b"DICM" else 0)
        is_little = not start.startswith(b"\0\x08") or file.tell() > 0
        meta = read_dataset(file, False, True, stop_when=lambda tag, *_: tag >> 16 != 2)
        syntax = str(meta.get("TransferSyntaxUID", ""))
        is_little &= syntax != uid.ExplicitVRBigEndian

        stream: Any = file
        inflated, payload = b"", Payload(path, file.tell(), "deflate", trailer=1 << 20)
        if syntax == uid.DeflatedExplicitVRLittleEndian:
            with decoded(payload) as inflating:
                inflated = inflating.read(_DEFLATED_HEAD)
            stream = io.BytesIO(inflated)

        found: list[tuple[int, str | None, int, int]] = []

        def at_pixels(tag: int, vr: str | None, length: int) -> bool:
            if is_pixels := int(tag) in _PIXEL_TAGS:
                found.append((int(tag), vr, length, stream.tell()))
            return is_pixels

        dataset = read_dataset(
            stream, syntax == uid.ImplicitVRLittleEndian, is_little, stop_when=at_pixels
        )
    sop_class = uid.UID(str(dataset.get("SOPClassUID") or meta.get("MediaStorageSOPClassUID", "")))
    if not found:
        return Header(path, dataset, syntax, sop_class, inflated=inflated)
    tag, vr, length, start_of_value = found[-1]
    if inflated:
        pixels = Payload(path, payload.offset, "deflate", start_of_value, payload.trailer)
    else:
        pixels = Payload(path, start_of_value)
    is_fragments = length == 0xFFFFFFFF
    return Header(
        path,
        dataset,
        syntax,
        sop_class,
        pixels,
        None if is_fragments else length,
        tag,
        vr,
        inflated,
    )


def patient_of(dataset: Dataset) -> str | None:
    """Return the pseudonym of a dataset's patient. The id is hashed as stored, never decoded."""
    element = dataset.get_item(_PATIENT_ID)
    value = None if element is None else element.value
    return pseudonym(value) if isinstance(value, bytes) else None
