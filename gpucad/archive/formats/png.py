"""PNG files."""

import struct
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from isal import isal_zlib
from PIL.ImageFile import ImageFile
from PIL.PngImagePlugin import PngImageFile

from gpucad.archive.formats.pillow import open_picture, picture_values
from gpucad.archive.formats.streams import OVERFULL
from gpucad.archive.scan_file import DAMAGED, ScanFile
from gpucad.arrays import Array
from gpucad.errors import CaseError

_CHANNELS = {0: 1, 2: 3, 3: 1, 4: 2, 6: 4}
_CHUNK = 1 << 20


def open_file(path: Path) -> ScanFile:
    """Read a PNG file's header."""
    return open_picture(path, PngImageFile, _values)


def _values(image: ImageFile) -> Array:
    path, tile = Path(str(image.filename)), image.tile[0]
    values = picture_values(image)
    # Pillow leaves rows black where the data stops early, and ignores data past the last row.
    if not values[-1].any() or path.stat().st_size > 2 * values.nbytes + 4096:
        _check_length(path.read_bytes())
    # Pillow keeps only the high bytes of deep pixels with several channels.
    if tile.args in ("RGB;16B", "RGBA;16B"):
        return values.astype(np.uint16) << 8 | _unpacked_as(path, f"{image.mode};16L")
    if tile.args == "LA;16B":
        return _unpacked_as(path, "RGBA").view(">u2").astype(np.uint16)
    return values


def _unpacked_as(path: Path, layout: str) -> Array:
    with PngImageFile(path) as image:
        image.tile = [image.tile[0]._replace(args=layout)]
        return np.asarray(image)


def _check_length(data: bytes) -> None:
    cols, rows, depth, kind, interlaced = struct.unpack_from(">IIBBxxB", data, 16)
    expected = rows * (1 + (cols * depth * _CHANNELS[kind] + 7) // 8)
    # Interlacing makes under two lines of each row, each with a filter byte and some padding.
    limit = expected + interlaced * (4 * rows + 16)
    inflater, length = isal_zlib.decompressobj(), 0
    for packed in _image_chunks(data):
        while not inflater.eof and (run := len(inflater.decompress(packed, _CHUNK))):
            length += run
            packed = inflater.unconsumed_tail
            if length > limit:
                raise CaseError(DAMAGED, OVERFULL)
    if length < expected:
        raise EOFError


def _image_chunks(data: bytes) -> Iterator[bytes]:
    start = 8
    while start + 8 <= len(data):
        length, name = struct.unpack_from(">I4s", data, start)
        if name == b"IDAT":
            yield data[start + 8 : start + 8 + length]
        start += length + 12
