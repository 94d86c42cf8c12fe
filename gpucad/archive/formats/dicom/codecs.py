"""Decoding one compressed DICOM frame.

Each kind of stream has one decoder, so the pixels never depend on what else is installed.
"""

import io
import struct
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from PIL import Image
from PIL.Jpeg2KImagePlugin import Jpeg2KImageFile

from gpucad.archive.formats.jpeg import check_complete
from gpucad.archive.scan_file import DAMAGED, UNSUPPORTED
from gpucad.arrays import Array, Pixels
from gpucad.errors import CaseError

JPEG_START = b"\xff\xd8\xff"
J2K_START = b"\xff\x4f\xff\x51"
JP2_START = b"\0\0\0\x0cjP"

_LOSSLESS, _JPEG_LS = 0xC3, 0xF7
_FRAME_MARKERS = (0xC0, 0xC1, 0xC2, _LOSSLESS, 0xC9, 0xCA, _JPEG_LS)
_JFIF, _ADOBE, _SCAN = 0xE0, 0xEE, 0xDA


@dataclass(eq=False)
class FrameDecoder:
    """Decodes one file's frames to (rows, cols) or (rows, cols, channels).

    Colour comes out as YCbCr if ``is_ycbcr``, else as RGB. A frame with no colour in it may come
    out as one channel.
    """

    rows: int
    cols: int
    samples: int
    sample_bytes: int
    is_ycbcr: bool
    _has_colour: bool = False

    def rle(self, data: bytes) -> Array:
        """Decode PackBits segments: one for each byte of each sample, high bytes first."""
        count, *starts = struct.unpack_from("<16I", data)
        if count != self.samples * self.sample_bytes:
            raise CaseError(DAMAGED, "a frame does not match the header")
        size, ends = (self.rows * self.cols, 1), [*starts[1:count], len(data)]
        planes = np.array(
            [
                np.asarray(Image.frombytes("L", size, data[start:end], "packbits", "L"))
                for start, end in zip(starts[:count], ends, strict=True)
            ]
        ).reshape(self.samples, self.sample_bytes, self.rows, self.cols)
        values = planes[:, 0].astype(f"u{self.sample_bytes}", copy=False)
        for byte in range(1, self.sample_bytes):
            values = values << 8 | planes[:, byte]
        return values[0] if self.samples == 1 else np.moveaxis(values, 0, -1)

    def jpeg(self, data: bytes) -> Array:
        """Decode any JPEG, JPEG-LS or JPEG 2000 stream."""
        if data.startswith((J2K_START, JP2_START)):
            return self._jpeg_2000(data)
        if not data.startswith(JPEG_START):
            raise CaseError(UNSUPPORTED, "its frames are in an unknown compression")
        segments = _segments(data)
        kind = next(marker for marker in _FRAME_MARKERS if marker in segments)
        precision, rows, cols, channels = struct.unpack_from(">BHHB", segments[kind])
        self._check_size(rows, cols, channels)
        if kind == _JPEG_LS:
            from imagecodecs import jpegls_decode

            return jpegls_decode(data)
        if precision != 8:
            from imagecodecs import jpeg8_decode

            return jpeg8_decode(data)
        if channels == 1:
            values = np.asarray(Image.frombytes("L", (cols, rows), data, "jpeg", "L", ""))
        else:
            holds_ycbcr = kind != _LOSSLESS and self._holds_ycbcr(segments, kind)
            values = self._colour_jpeg(data, holds_ycbcr, kind == _LOSSLESS)
        check_complete(data, values)
        return values

    def _colour_jpeg(self, data: bytes, holds_ycbcr: bool, is_lossless: bool) -> Array:
        canvas = self._canvas
        image = Image.frombuffer("RGBX", (self.cols, self.rows), canvas, "raw", "RGBX", 0, 1)
        if holds_ycbcr and not (self.is_ycbcr and self._has_colour):
            # Converting to RGB is vectorised in libjpeg, and faster than handing YCbCr over.
            image.frombytes(data, "jpeg", "RGB", "YCbCr")
            if not self._has_colour and _is_grey(canvas):
                return canvas.view("<u4")[..., 0].astype(np.uint8)
            self._has_colour = True
            if not self.is_ycbcr:
                return canvas
        # Told that the stream is RGB already, libjpeg leaves its components as they are.
        image.frombytes(data, "jpeg", "RGB", "RGB")
        if self.is_ycbcr and not (holds_ycbcr or is_lossless):
            return np.asarray(image.convert("RGB").convert("YCbCr"))
        return canvas

    @cached_property
    def _canvas(self) -> Pixels:
        """Pillow's own layout, so that it decodes every frame straight into this one array."""
        return np.empty((self.rows, self.cols, 4), np.uint8)

    def _holds_ycbcr(self, segments: dict[int, bytes], kind: int) -> bool:
        """Converters often leave the DICOM header behind, so the stream's own marks come first."""
        components = segments[kind][6:]
        if len(adobe := segments.get(_ADOBE, b"")) > 11 and adobe.startswith(b"Adobe"):
            return adobe[11] != 0
        if components[::3].upper() == b"RGB":
            return False
        is_subsampled = len(set(components[1::3])) > 1
        return self.is_ycbcr or is_subsampled or segments.get(_JFIF, b"").startswith(b"JFIF")

    def _jpeg_2000(self, data: bytes) -> Array:
        size = struct.unpack_from(">8x4I16xHB", data, data.index(J2K_START))
        right, bottom, left, top, channels, depth = size
        self._check_size(bottom - top, right - left, channels)
        precision, is_signed = (depth & 0x7F) + 1, depth >> 7
        if precision > (16 if channels == 1 else 8):
            from imagecodecs import jpeg2k_decode

            return jpeg2k_decode(data)
        with Jpeg2KImageFile(io.BytesIO(data)) as image:
            values = np.asarray(image)
        # Pillow shifts values up to fill their type, and adds half the range to signed ones.
        values = values >> (8 * values.itemsize - precision)
        return values - (is_signed << precision - 1)

    def _check_size(self, rows: int, cols: int, channels: int) -> None:
        if (rows, cols) != (self.rows, self.cols) or channels not in (1, 3):
            raise CaseError(DAMAGED, "a frame is not the size that the header states")


def _is_grey(rgbx: Pixels) -> bool:
    """Compare each byte with the next in one contiguous pass, then look at R = G and G = B."""
    flat = rgbx.reshape(-1)
    rows = np.empty((len(rgbx), flat.size // len(rgbx)), bool)
    np.equal(flat[:-1], flat[1:], out=rows.reshape(-1)[:-1])
    return bool(rows.view(np.uint8).min(axis=0).reshape(-1, 4)[:, :2].all())


def _segments(data: bytes) -> dict[int, bytes]:
    """A JPEG stream's segments before its first scan, by marker."""
    segments, at = {}, 2
    while (marker := data[at + 1]) != _SCAN:
        if marker == 0xFF:
            at += 1
            continue
        end = at + 2 + int.from_bytes(data[at + 2 : at + 4])
        segments[marker], at = data[at + 4 : end], end
    return segments
