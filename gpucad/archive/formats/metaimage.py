"""MetaImage: .mha, or .mhd with a data file."""

from collections.abc import Iterator
from math import nan, prod
from pathlib import Path

import numpy as np

from gpucad.archive.formats import GZIP_MAGIC
from gpucad.archive.formats.streams import Payload, data_file, header_lines, read_blocks
from gpucad.archive.scan_file import DAMAGED, UNSUPPORTED, ScanFile, affine_of, spacing_of
from gpucad.arrays import Array, Floats
from gpucad.errors import CaseError

_TYPES = {
    "MET_CHAR": "i1",
    "MET_UCHAR": "u1",
    "MET_SHORT": "i2",
    "MET_USHORT": "u2",
    "MET_INT": "i4",
    "MET_UINT": "u4",
    "MET_LONG": "i4",
    "MET_ULONG": "u4",
    "MET_LONG_LONG": "i8",
    "MET_ULONG_LONG": "u8",
    "MET_FLOAT": "f4",
    "MET_DOUBLE": "f8",
}
_SYNONYMS = {
    "Origin": "Offset",
    "Position": "Offset",
    "Orientation": "TransformMatrix",
    "Rotation": "TransformMatrix",
    "ElementByteOrderMSB": "BinaryDataByteOrderMSB",
}


def open_file(path: Path) -> ScanFile:
    """Read a MetaImage header."""
    fields, end = _fields(path)
    sizes = [int(size) for size in fields["DimSize"].split()]
    channels = int(fields.get("ElementNumberOfChannels", 1))
    if len(sizes) != int(fields["NDims"]) or len(sizes) < 2 or min(sizes) < 1:
        raise CaseError(DAMAGED, "its header states no valid size")
    if not 1 <= channels <= 4 or not _is_true(fields.get("BinaryData", "True")):
        raise CaseError(UNSUPPORTED, "it holds text, or channels that are no colour")
    order = ">" if _is_true(fields.get("BinaryDataByteOrderMSB", "")) else "<"
    dtype = np.dtype(order + _TYPES[fields["ElementType"].removesuffix("_ARRAY")])
    shape = (prod(sizes[2:]), sizes[1], sizes[0])
    payload = _payload(path, fields, end, prod(shape) * channels * dtype.itemsize)

    def blocks() -> Iterator[Array]:
        return read_blocks(payload, shape if channels == 1 else (*shape, channels), dtype)

    steps = _numbers(fields.get("ElementSpacing") or fields.get("ElementSize", ""))
    x, y, z = [*np.abs(steps[: len(sizes)]), nan, nan, nan][:3]
    volumes = prod(sizes[3:])
    # The PLUS toolkit stores tracked 2D frames, with their poses, along the third axis.
    is_tracked = "Seq_Frame" in fields or fields.get("Kinds", "").endswith(("list", "time"))
    return ScanFile(
        shape,
        blocks,
        spacing=spacing_of(z, y, x),
        affine=_affine(fields, steps, len(sizes)),
        is_cine=volumes > 1 or (is_tracked and shape[0] > 1),
        volumes=volumes,
        data_files=() if payload.path == path else (payload.path,),
    )


def _fields(path: Path) -> tuple[dict[str, str], int]:
    fields = {}
    for line, end in header_lines(path):
        key, _, value = (part.strip() for part in line.partition("="))
        fields["Seq_Frame" if key.startswith("Seq_Frame") else _SYNONYMS.get(key, key)] = value
        if key == "ElementDataFile":
            return fields, end
    raise EOFError


def _payload(path: Path, fields: dict[str, str], end: int, size: int) -> Payload:
    # A header may be cut off inside its last word.
    if not "LOCAL".startswith(fields["ElementDataFile"].upper()):
        path, end = data_file(path, fields["ElementDataFile"]), 0
    skip = int(fields.get("HeaderSize", 0))
    start = max(path.stat().st_size - size, end) if skip == -1 else skip or end
    if not _is_true(fields.get("CompressedData", "")):
        return Payload(path, start)
    with path.open("rb") as file:
        file.seek(start)
        return Payload(path, start, "gzip" if file.read(2) == GZIP_MAGIC else "zlib")


def _affine(fields: dict[str, str], steps: Floats, rank: int) -> Floats | None:
    if len(steps) < rank or not fields.keys() & {"Offset", "TransformMatrix"}:
        return None
    axes = _numbers(fields["TransformMatrix"]) if "TransformMatrix" in fields else np.eye(rank)
    origin = _numbers(fields.get("Offset", "0"))
    with np.errstate(all="ignore"):
        return affine_of((axes.reshape(rank, rank) * steps[:rank, None])[:3, :3], origin[:3])


def _numbers(text: str) -> Floats:
    return np.array(text.split(), float)


def _is_true(text: str) -> bool:
    return text.upper().startswith(("T", "1"))
