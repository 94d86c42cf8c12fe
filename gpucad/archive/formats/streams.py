"""Reading an array that follows a header, plain or compressed, and never more than it states."""

import bz2
import io
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from math import prod
from pathlib import Path
from typing import Any, Literal, TypeAlias

import numpy as np
from isal import igzip, isal_zlib

from gpucad.archive.stored import DAMAGED, TRUNCATED, UNSUPPORTED
from gpucad.arrays import Array
from gpucad.errors import CaseError

Encoding: TypeAlias = Literal["raw", "gzip", "zlib", "deflate", "bzip2"]

MAX_HEADER_BYTES = 1 << 26
_CHUNK = 1 << 18
# No deflate stream inflates by more, so a smaller file is truncated and needs no buffer.
_MAX_DEFLATE_RATIO = 1032
_OVERFULL = "it inflates to more data than its header states"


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
    with decoded(payload) as stream:
        for _ in range(count):
            block = np.empty(size // count, np.uint8)
            _fill(stream, memoryview(block))
            yield _native(block.view(dtype).reshape(-1, *shape[1:]))
        # Reading to the end also verifies the checksum.
        if payload.encoding != "raw" and len(stream.read(payload.trailer + 1)) > payload.trailer:
            raise CaseError(DAMAGED, _OVERFULL)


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
