"""NRRD: attached or detached, raw, gzip, bzip2 or text."""

import re
from collections.abc import Iterator
from dataclasses import replace
from math import nan, prod
from pathlib import Path
from typing import Any

import numpy as np

from gpucad.archive.formats.streams import (
    Encoding,
    Payload,
    data_file,
    decoded,
    header_lines,
    read_array,
    read_blocks,
)
from gpucad.archive.scan_file import (
    DAMAGED,
    MM_PER_UNIT,
    UNSUPPORTED,
    ScanFile,
    affine_of,
    spacing_of,
)
from gpucad.arrays import Array, Floats
from gpucad.errors import CaseError

_ENCODINGS: dict[str, Encoding] = {
    "raw": "raw",
    "gz": "gzip",
    "gzip": "gzip",
    "bz2": "bzip2",
    "bzip2": "bzip2",
}
_TEXT = ("ascii", "text", "txt")
_BYTES = {"char": 1, "short": 2, "longlong": 8, "int8": 1, "int16": 2, "int64": 8, "int": 4}
_TO_LPS = {
    "ras": (-1, -1, 1),
    "right-anterior-superior": (-1, -1, 1),
    "las": (1, -1, 1),
    "left-anterior-superior": (1, -1, 1),
}
_SPATIAL_KINDS = ("domain", "space", "none", "???")
_SEQUENCE_KINDS = ("list", "time")
# How far from the start of a compressed stream an array that is placed by its end may begin.
_MAX_LEAD = 1 << 20


def open_file(path: Path) -> ScanFile:
    """Read a NRRD header."""
    fields, end = _fields(path)
    sizes = [int(size) for size in fields["sizes"].split()]
    if len(sizes) != int(fields["dimension"]) or min(sizes) < 1:
        raise CaseError(DAMAGED, "its header states no valid size")
    directions = _directions(fields, len(sizes))
    colour, space, sequence = _roles(fields, sizes, directions)
    shape = (prod(sizes[a] for a in space[2:] + sequence), sizes[space[1]], sizes[space[0]])
    full = (*shape, *(sizes[axis] for axis in colour))
    dtype, payload = _dtype(fields), _payload(path, fields, end)

    def blocks() -> Iterator[Array]:
        order = colour + space + sequence  # fastest first, as the header lists axes
        if fields["encoding"].lower() in _TEXT:
            values = _read_text(payload, prod(sizes), dtype).reshape(sizes[::-1])
        else:
            start = _resolve_skip(payload, prod(sizes) * dtype.itemsize)
            if order == sorted(order):
                yield from read_blocks(start, full, dtype)
                return
            values = read_array(start, tuple(sizes[::-1]), dtype)
        yield values.T.transpose(order[::-1]).reshape(full)

    steps, affine = _geometry(fields, directions, space)
    x, y, z = [*steps, nan][:3]
    volumes = prod(sizes[axis] for axis in sequence) if len(space) == 3 else 1
    is_sequence = "seq_frame" in fields or prod(sizes[axis] for axis in sequence) > 1
    return ScanFile(
        shape,
        blocks,
        spacing=spacing_of(z, y, x),
        affine=affine,
        is_cine=is_sequence and shape[0] > 1,
        volumes=volumes,
        data_files=() if payload.path == path else (payload.path,),
    )


def _fields(path: Path) -> tuple[dict[str, str], int]:
    """The fields by name, without spaces, and the offset of the header's end."""
    fields: dict[str, str] = {}
    for line, end in header_lines(path):
        if not line:
            return fields, end
        key, _, value = line.partition(":")
        if key.startswith("Seq_Frame"):
            fields["seq_frame"] = ""
        elif not value.startswith("=") and not key.startswith("#"):
            fields[key.lower().replace(" ", "")] = value.strip()
    if "datafile" not in fields:
        raise EOFError
    return fields, 0


def _directions(fields: dict[str, str], rank: int) -> list[Floats | None]:
    found = re.findall(r"none|\([^()]*\)", fields.get("spacedirections", "none " * rank))
    if len(found) != rank:
        raise CaseError(DAMAGED, "its header has no direction for every axis")
    return [None if text == "none" else _vector(text) for text in found]


def _vector(text: str) -> Floats:
    return np.array(text.strip("() ").split(","), float)[:3]


def _roles(
    fields: dict[str, str], sizes: list[int], directions: list[Floats | None]
) -> tuple[list[int], list[int], list[int]]:
    """Sort the axes into colour (at most one), space (two or three) and sequence."""
    kinds = fields.get("kinds", "none " * len(sizes)).lower().split()
    has_directions = any(direction is not None for direction in directions)
    colour: list[int] = []
    space: list[int] = []
    sequence: list[int] = []
    for axis, (kind, size, direction) in enumerate(zip(kinds, sizes, directions, strict=True)):
        is_spatial = kind in _SPATIAL_KINDS and (direction is not None or not has_directions)
        may_be_colour = kind not in _SEQUENCE_KINDS and (axis == 0 or kind not in _SPATIAL_KINDS)
        if is_spatial and len(space) < 3:
            space.append(axis)
        elif size in (3, 4) and may_be_colour and not colour:
            colour.append(axis)
        else:
            sequence.append(axis)
    if len(space) < 2:
        raise CaseError(UNSUPPORTED, "it has under two axes in space")
    return colour, space, sequence


def _geometry(
    fields: dict[str, str], directions: list[Floats | None], space: list[int]
) -> tuple[Floats, Floats | None]:
    """The step along each spatial axis in mm, and the affine."""
    units = re.findall(r'"([^"]+)"', fields.get("spaceunits") or fields.get("units", ""))
    scale = next((MM_PER_UNIT[unit] for unit in units if unit in MM_PER_UNIT), 1.0)
    with np.errstate(all="ignore"):
        if directions[space[0]] is None:
            steps = np.array(fields.get("spacings", "nan " * len(directions)).split(), float)
            return np.abs(steps[space]) * scale, None
        axes = np.array([directions[axis] for axis in space]) * scale
        origin = _vector(fields["spaceorigin"]) if "spaceorigin" in fields else 0 * axes[0]
        name = fields.get("space", "").lower().removesuffix("-time")
        signs = np.array(_TO_LPS.get(name, (1, 1, 1)))[: axes.shape[1]]
        return np.linalg.norm(axes, axis=1), affine_of(axes * signs, origin * scale * signs)


def _dtype(fields: dict[str, str]) -> np.dtype[Any]:
    name = fields["type"].lower().replace(" ", "")
    order = ">" if fields.get("endian", "").lower() == "big" else "<"
    if name in ("float", "double"):
        return np.dtype(order + ("f4" if name == "float" else "f8"))
    for word, size in _BYTES.items():
        if word in name:
            return np.dtype(f"{order}{'u' if name.startswith('u') else 'i'}{size}")
    raise CaseError(UNSUPPORTED, "its values are not real numbers")


def _payload(path: Path, fields: dict[str, str], end: int) -> Payload:
    encoding = fields["encoding"].lower()
    if encoding not in (*_ENCODINGS, *_TEXT):
        raise CaseError(UNSUPPORTED, "its encoding is not raw, gzip, bzip2 or text")
    if "datafile" in fields:
        path, end = data_file(path, fields["datafile"]), 0
    with path.open("rb") as file:
        file.seek(end)
        for _ in range(int(fields.get("lineskip", 0))):
            if not file.readline(_MAX_LEAD):
                raise EOFError
        skip = int(fields.get("byteskip", 0))
        if skip < -1:
            raise CaseError(DAMAGED, "its header states a byte skip below −1")
        return Payload(path, file.tell(), _ENCODINGS.get(encoding, "raw"), skip)


def _resolve_skip(payload: Payload, size: int) -> Payload:
    """A byte skip of −1 says that the array ends the stream."""
    if payload.skip != -1:
        return payload
    if payload.encoding == "raw":
        length = payload.path.stat().st_size - payload.offset
    else:
        length = 0
        with decoded(replace(payload, skip=0)) as stream:
            while length <= size + _MAX_LEAD and (run := len(stream.read(_MAX_LEAD))):
                length += run
    return replace(payload, skip=max(length - size, 0))


def _read_text(payload: Payload, count: int, dtype: np.dtype[Any]) -> Array:
    with decoded(payload) as stream:
        words = (word for line in stream for word in line.replace(b",", b" ").split())
        values = np.fromiter(map(float, words), float)
    if len(values) < count:
        raise EOFError
    with np.errstate(invalid="raise", over="raise"):
        return values.astype(dtype.type)
