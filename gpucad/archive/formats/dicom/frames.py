"""Reading a DICOM file's frames, native or compressed, one at a time."""

import struct
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from pydicom import uid

from gpucad.archive.colour import is_better_layout
from gpucad.archive.formats.dicom.codecs import J2K_START, JP2_START, JPEG_START, FrameDecoder
from gpucad.archive.formats.dicom.header import Header
from gpucad.archive.formats.streams import Payload, read_array
from gpucad.archive.scan_file import DAMAGED, TRUNCATED, UNSUPPORTED, check_shape
from gpucad.arrays import Array
from gpucad.errors import CaseError

_ITEM, _END = b"\xfe\xff\x00\xe0", b"\xfe\xff\xdd\xe0"
_FLOAT_TAGS = (0x7FE00008, 0x7FE00009)
_PHOTOMETRICS = (
    "MONOCHROME",
    "PALETTE",
    "RGB",
    "YBR_FULL",
    "YBR_PARTIAL_422",
    "YBR_ICT",
    "YBR_RCT",
)


@dataclass(frozen=True, eq=False)
class Frames:
    """How a file stores its pixels: plain values, free of the dataset and of its patient.

    Attributes
    ----------
    length
        Of native pixel data, in bytes.
    fragments
        The byte ranges of each compressed frame.
    is_swapped
        Whether 8-bit samples were written as big-endian words.
    """

    payload: Payload
    shape: tuple[int, int, int]
    samples: int
    allocated: int
    bits: int
    dtype: np.dtype[Any]
    photometric: str
    is_planar: bool
    is_swapped: bool
    is_rle: bool
    length: int
    fragments: list[list[range]]

    @property
    def is_ycbcr(self) -> bool:
        """JPEG 2000's decoder undoes its own colour transforms, ICT and RCT."""
        return self.photometric.startswith(("YBR_FULL", "YBR_PARTIAL"))


def find_fragments(payload: Payload) -> list[range]:
    """Walk a sequence of fragments. The first is the table of offsets."""
    fragments = []
    size = payload.path.stat().st_size
    with payload.path.open("rb", buffering=0) as file:
        file.seek(payload.offset)
        while (item := file.read(8)).startswith(_ITEM) and len(item) == 8:
            start = file.tell()
            fragments.append(range(start, file.seek(start + struct.unpack("<4xI", item)[0])))
        if file.tell() > size or not (item.startswith(_END) or item == b""):
            raise EOFError
    return fragments


def describe_frames(header: Header, payload: Payload, fragments: list[range]) -> Frames:
    """Read the image pixel module."""
    dataset = header.dataset
    shape = (int(dataset.get("NumberOfFrames") or 1), int(dataset.Rows), int(dataset.Columns))
    check_shape(shape)
    samples, allocated = int(dataset.get("SamplesPerPixel") or 1), int(dataset.BitsAllocated)
    default = "MONOCHROME2" if samples == 1 else "RGB"
    photometric = str(dataset.get("PhotometricInterpretation") or default).upper()
    is_known = photometric.startswith(_PHOTOMETRICS) and allocated in (1, 8, 16, 32, 64)
    if not is_known or samples not in (1, 3):
        raise CaseError(UNSUPPORTED, "its pixels are not grey, RGB, YBR or palette values")
    kind = "f" if header.tag in _FLOAT_TAGS else "i" if dataset.get("PixelRepresentation") else "u"
    is_rle = header.syntax == uid.RLELossless
    return Frames(
        payload,
        shape,
        samples,
        allocated,
        bits=min(int(dataset.get("BitsStored") or allocated), allocated),
        dtype=np.dtype(f"{header.byte_order}{kind}{max(allocated // 8, 1)}"),
        photometric=photometric,
        is_planar=bool(dataset.get("PlanarConfiguration")),
        is_swapped=header.byte_order == ">" and allocated == 8 and header.vr == "OW",
        is_rle=is_rle,
        length=header.length or 0,
        fragments=_group(payload, fragments[1:], shape[0]) if header.length is None else [],
    )


def read_frames(frames: Frames, wanted: list[int]) -> Iterator[Array]:
    """Yield blocks of the wanted frames, with bright as high."""
    blocks = _compressed(frames, wanted) if frames.fragments else _native(frames, wanted)
    for block in blocks:
        if frames.dtype.kind != "f":
            block = _stored_bits(block, frames)
        if frames.photometric == "MONOCHROME1":
            top = {"u": 2**frames.bits - 1, "i": -1}.get(frames.dtype.kind) or block.max()
            block = np.subtract(top, block, out=block if block.flags.writeable else None)
        elif frames.photometric == "YBR_PARTIAL_422":
            luma = block[..., 0] if block.ndim == 4 else block
            luma[:] = np.rint((luma - 16.0) * (255 / 219)).clip(0, 255)
        yield block


def _group(payload: Payload, fragments: list[range], count: int) -> list[list[range]]:
    """Join fragments into frames. Each frame starts with its codec's signature."""
    if len(fragments) <= count:
        frames = [[fragment] for fragment in fragments]
    else:
        frames = []
        with payload.path.open("rb", buffering=0) as file:
            for fragment in fragments:
                file.seek(fragment.start)
                if file.read(8).startswith((JPEG_START, J2K_START, JP2_START)) or not frames:
                    frames.append([])
                frames[-1].append(fragment)
    if len(frames) != count:
        cause = TRUNCATED if len(frames) < count else DAMAGED
        raise CaseError(cause, f"it holds {len(frames)} frames and its header states {count}")
    return frames


def _compressed(frames: Frames, wanted: list[int]) -> Iterator[Array]:
    _, rows, cols = frames.shape
    decoder = FrameDecoder(rows, cols, frames.samples, frames.dtype.itemsize, frames.is_ycbcr)
    decode = decoder.rle if frames.is_rle else decoder.jpeg
    with frames.payload.path.open("rb") as file:

        def read(fragment: range) -> bytes:
            file.seek(fragment.start)
            return file.read(len(fragment))

        for index in wanted:
            yield decode(b"".join(map(read, frames.fragments[index])))[None]


def _native(frames: Frames, wanted: list[int]) -> Iterator[Array]:
    count, rows, cols = frames.shape
    # Decompressors often leave "422" in the header of data that is no longer subsampled.
    is_halved = frames.photometric.endswith("422") and frames.length < 3 * count * rows * cols
    values = rows * cols * (2 if is_halved else frames.samples)
    size = values * frames.allocated / 8
    if frames.length < count * size:
        raise CaseError(TRUNCATED, "its pixel data is shorter than its header states")
    if frames.length >= (count + 1) * size + 2 or frames.length == (count + 1) * size > count + 2:
        raise CaseError(DAMAGED, "it holds more frames than its header states")

    payload, dtype = frames.payload, frames.dtype
    is_whole = frames.samples == 1 and wanted == list(range(count))
    if not (is_whole or frames.is_swapped or frames.allocated == 1 or payload.encoding != "raw"):
        for index in wanted:
            one = replace(payload, offset=payload.offset + index * int(size))
            yield _arrange(read_array(one, (1, values), dtype), frames, is_halved)
        return
    if frames.allocated == 1:
        flat = np.unpackbits(read_array(payload, (frames.length,), dtype), bitorder="little")
    elif frames.is_swapped:
        flat = read_array(payload, (frames.length // 2,), np.dtype(">u2")).view(dtype)
    else:
        flat = read_array(payload, (count * values,), dtype)
    every = flat[: count * values].reshape(count, values)
    yield _arrange(every if is_whole else every[wanted], frames, is_halved)


def _arrange(flat: Array, frames: Frames, is_halved: bool) -> Array:
    """From (frames, values) as stored to (frames, rows, cols) and perhaps channels."""
    shape = (len(flat), *frames.shape[1:])
    if frames.samples == 1:
        return flat.reshape(shape)
    if is_halved:
        # Two pixels are stored as Y, Y, Cb, Cr.
        return flat.reshape(-1, 4)[:, [0, 2, 3, 1, 2, 3]].reshape(*shape, 3)
    planar = np.moveaxis(flat.reshape(shape[0], 3, *shape[1:]), 1, -1)
    stated, other = (planar, flat.reshape(*shape, 3))[:: 1 if frames.is_planar else -1]
    # Decompressors often leave Planar Configuration as it was.
    return other if is_better_layout(other[len(flat) // 2], stated[len(flat) // 2]) else stated


def _stored_bits(block: Array, frames: Frames) -> Array:
    """Clear the bits above BitsStored, which may hold anything, or extend the sign into them."""
    block = block.view(f"{frames.dtype.kind}{block.itemsize}")
    spare = 8 * block.itemsize - frames.bits
    if spare <= 0:
        return block
    block = np.left_shift(block, spare, out=block if block.flags.writeable else None)
    block >>= spare
    return block
