"""DICOM's palettes, plain and segmented."""

import numpy as np

from gpucad.archive.formats.dicom.header import Header
from gpucad.archive.grey import eight_bit_palette
from gpucad.archive.scan_file import DAMAGED
from gpucad.arrays import Array, Pixels
from gpucad.errors import CaseError

_DISCRETE, _LINEAR, _INDIRECT = range(3)


def read_palette(header: Header) -> Pixels:
    """Return 8-bit RGB for each stored value from 0 up. Later values take the last entry."""
    dataset, words = header.dataset, np.dtype(f"{header.byte_order}u2")
    count, first, depth = dataset.RedPaletteColorLookupTableDescriptor
    count = count % 2**16 or 2**16
    channels = []
    for colour in ("Red", "Green", "Blue"):
        if data := dataset.get(f"{colour}PaletteColorLookupTableData"):
            entries = _entries(data, words, is_bytes=len(data) < 2 * count and depth == 8)
        else:
            data = dataset[f"Segmented{colour}PaletteColorLookupTableData"].value
            entries = _expand(_entries(data, words, is_bytes=depth == 8), count)
        channels.append(entries[:count])
    table = eight_bit_palette(np.stack(channels, axis=1))
    return table.take(np.arange(max(first + len(table), 1)) - first, axis=0, mode="clip")


def _entries(data: bytes, words: np.dtype[np.uint16], is_bytes: bool) -> Array:
    entries = np.frombuffer(data, words).astype("<u2")
    return entries.view(np.uint8) if is_bytes else entries


def _expand(data: Array, count: int) -> Array:
    """Expand the segments of PS3.3 C.7.9.2, and stop at ``count`` entries."""
    table: list[int] = []
    words: list[int] = data.tolist()
    pointer = 4 // data.itemsize  # words in an indirect segment's byte offset

    def copy(at: int, segments: int, may_point: bool) -> None:
        while segments and at + 2 < len(words) and len(table) < count:
            kind, length, end = words[at : at + 3]
            if kind == _DISCRETE and length:
                table.extend(words[at + 2 : at + 2 + length])
                at += 2 + length
            elif kind == _LINEAR and length and table:
                table.extend(np.rint(np.linspace(table[-1], end, length + 1)[1:]).astype(int))
                at += 3
            elif kind == _INDIRECT and may_point:
                offset = int.from_bytes(data[at + 2 : at + 2 + pointer].tobytes(), "little")
                copy(offset // data.itemsize, length, may_point=False)
                at += 2 + pointer
            else:
                raise CaseError(DAMAGED, "its segmented palette is not valid")
            segments -= 1

    copy(0, len(words), may_point=True)
    return np.array(table)
