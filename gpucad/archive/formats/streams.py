"""Reading an array that follows a header, plain or compressed, and never more than it states."""

import bz2
import io
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from math import prod
from pathlib import Path
from typing import Any, Literal, TypeAlias

import deflate
import numpy as np
from isal import igzip, isal_zlib

from gpucad.archive.scan_file import DAMAGED, TRUNCATED, UNSUPPORTED
from gpucad.arrays import Array
from gpucad.errors import CaseError

Encoding: TypeAlias = Literal["raw", "gzip", "zlib", "deflate", "bzip2"]

MAX_HEADER_BYTES = 1 << 26
_CHUNK = 1 << 18
# No deflate stream inflates by more, so a smaller file is truncated and needs no buffer.
_MAX_DEFLATE_RATIO = 1032
_MOST_PACKED_AT_ONCE = 1 << 26
OVERFULL = "it inflates to more data than its header states"


@dataclass(frozen=True)
class Payload:
    """Where an array's bytes are.

    Attributes
    ----------
    offset
        Where the encoded stream starts in the file.
    skip
        Decoded bytes that precede the array.
    trailer
        How many decoded bytes may follow the array in a compressed stream.
    """

    path: Path
    offset: int = 0
    encoding: Encoding = "raw"
    skip: int = 0
    trailer: int = 0


def read_blocks(payload: Payload, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Iterator[Array]:
    """Yield a C-ordered array: whole, or a slice at a time if it has a fourth axis of colour."""
    if dtype.kind not in "buif":
        raise CaseError(UNSUPPORTED, "its values are not real numbers")
    size = prod(shape) * dtype.itemsize
    _check_room(payload, size)
    count = shape[0] if len(shape) == 4 else 1
    # ISA-L's stream is as fast on wide values, and fills memory that costs fewer page faults.
    is_at_once = count == 1 and dtype.itemsize <= 2
    if is_at_once and (whole := _inflate_at_once(payload, size)) is not None:
        yield _native(whole.view(dtype).reshape(shape))
        return
    with decoded(payload) as stream:
        for _ in range(count):
            block = np.empty(size // count, np.uint8)
            _fill(stream, block.data)
            yield _native(block.view(dtype).reshape(-1, *shape[1:]))
        # Reading to the end also verifies the checksum.
        if payload.encoding != "raw" and len(stream.read(payload.trailer + 1)) > payload.trailer:
            raise CaseError(DAMAGED, OVERFULL)


def read_array(payload: Payload, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
    """Return a whole C-ordered array of any rank."""
    (values,) = read_blocks(payload, (prod(shape),), dtype)
    return values.reshape(shape)


def header_lines(path: Path) -> Iterator[tuple[str, int]]:
    """Yield the lines that start a file, each with the offset of its end."""
    with path.open("rb") as file:
        while line := file.readline(_CHUNK):
            if file.tell() > MAX_HEADER_BYTES or b"\0" in line:
                raise CaseError(DAMAGED, "its header does not end")
            yield os.fsdecode(line).strip(), file.tell()


def data_file(header: Path, name: str) -> Path:
    """Find the file that a detached header names."""
    if re.search(r"(?i:\ALIST(\s+\d+D?)?\Z)|%\d*d\S*(\s+-?\d+){2}", name):
        raise CaseError(UNSUPPORTED, "its data is split over many files; save it as one")
    path = header.parent / name.replace("\\", "/")
    if not path.is_file():
        raise CaseError("file not found", "the data file that it names is missing")
    return path


@contextmanager
def decoded(payload: Payload) -> Iterator[io.BufferedIOBase]:
    """Open the decoded stream at the array's first byte."""
    with payload.path.open("rb") as file:
        file.seek(payload.offset)
        stream: io.BufferedIOBase
        match payload.encoding:
            case "raw":
                file.seek(payload.skip, io.SEEK_CUR)
                yield file
                return
            case "gzip":
                stream = igzip.IGzipFile(fileobj=file, mode="rb")
            case "bzip2":
                stream = bz2.BZ2File(file)
            case _:
                stream = io.BufferedReader(_Inflater(file, payload.encoding))
        with stream:
            stream.read(payload.skip)
            yield stream


class _Inflater(io.RawIOBase):
    """A zlib or bare deflate stream as a file."""

    def __init__(self, file: io.BufferedIOBase, encoding: Encoding) -> None:
        self._file = file
        self._inflater = isal_zlib.decompressobj(15 if encoding == "zlib" else -15)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while not self._inflater.eof:
            packed = self._inflater.unconsumed_tail or self._file.read(_CHUNK // 4)
            data = self._inflater.decompress(packed, len(buffer))
            if data:
                buffer[: len(data)] = data
                return len(data)
            if not packed and not self._inflater.eof:
                raise EOFError
        return 0


def _inflate_at_once(payload: Payload, size: int) -> Array | None:
    """Inflate with libdeflate, which is faster than any stream but needs the file in memory.

    Returns None where the two would take twice the array's memory, where the file is so large that
    fresh memory costs more than libdeflate saves, and where the stream is not one member of the
    expected size: the streaming reader takes those, or names their fault.
    """
    total, packed_size = payload.skip + size, payload.path.stat().st_size - payload.offset
    is_large = packed_size > min(0.95 * total, _MOST_PACKED_AT_ONCE) or total >= 2**31
    if payload.encoding not in ("gzip", "zlib") or is_large:
        return None
    packed = np.fromfile(payload.path, np.uint8, offset=payload.offset)
    if payload.encoding == "gzip" and int.from_bytes(packed[-4:].data, "little") != total:
        return None
    inflate = deflate.gzip_decompress if payload.encoding == "gzip" else deflate.zlib_decompress
    with suppress(deflate.DeflateError):
        if len(data := inflate(packed, total)) == total:
            return np.frombuffer(data, np.uint8, offset=payload.skip)
    return None


def _check_room(payload: Payload, size: int) -> None:
    if payload.offset < 0 or not 0 <= payload.skip <= MAX_HEADER_BYTES:
        raise CaseError(DAMAGED, "its header points outside the file")
    held, needed = payload.path.stat().st_size - payload.offset, payload.skip + size
    ratio = 1 if payload.encoding == "raw" else _MAX_DEFLATE_RATIO
    if payload.encoding != "bzip2" and held * ratio < needed:
        raise CaseError(TRUNCATED, f"it is too short for the {size:,} bytes of pixels it states")


def _fill(stream: io.BufferedIOBase, buffer: memoryview) -> None:
    # In chunks, since the standard decompressors copy each request through a buffer of its size.
    for start in range(0, len(buffer), _CHUNK):
        part = buffer[start : start + _CHUNK]
        if stream.readinto(part) < len(part):
            raise EOFError


def _native(values: Array) -> Array:
    if values.dtype.isnative:
        return values
    return values.byteswap(inplace=True).view(values.dtype.newbyteorder())
