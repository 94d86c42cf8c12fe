"""TIFF, one page or many, with ImageJ's or OME's spacing."""

import logging
import lzma
import re
import struct
from collections.abc import Callable, Iterator
from math import nan, prod
from pathlib import Path
from typing import Any

import numpy as np
from isal import isal_zlib
from PIL.TiffImagePlugin import TiffImageFile
from tifffile import COMPRESSION, PHOTOMETRIC, TiffFile

from gpucad.archive.formats.streams import OVERFULL, Payload, read_array, read_blocks
from gpucad.archive.grey import eight_bit_palette
from gpucad.archive.scan_file import (
    DAMAGED,
    MM_PER_UNIT,
    UNSUPPORTED,
    ScanFile,
    check_shape,
    spacing_of,
)
from gpucad.archive.scans import UNKNOWN_SPACING, Spacing
from gpucad.arrays import Array
from gpucad.errors import CaseError

# tifffile logs the faults that it reads past. Here they are errors, and are reported once.
logging.getLogger("tifffile").addHandler(logging.NullHandler())

_ORIENTATION_TAG = 274
_PHOTOMETRICS = ("MINISWHITE", "MINISBLACK", "RGB", "PALETTE")
_INFLATERS: dict[int, Callable[[], Any]] = {
    COMPRESSION.ADOBE_DEFLATE: isal_zlib.decompressobj,
    COMPRESSION.DEFLATE: isal_zlib.decompressobj,
    COMPRESSION.LZMA: lzma.LZMADecompressor,
}


def open_file(path: Path) -> ScanFile:
    """Read a TIFF's directory of pages. Thumbnails are left out."""
    with TiffFile(path) as tiff:
        pages = _pages(tiff)
        first, imagej = pages[0], tiff.imagej_metadata or {}
        count = max(len(pages), imagej.get("images", 1))
        check_shape((count, first.imagelength, first.imagewidth))
        # ImageJ gives a large stack one page, and lets the other slices follow its data.
        is_run = count > len(pages)
        if is_run and (len(pages) > 1 or not first.is_contiguous):
            raise EOFError
        run = Payload(path, first.dataoffsets[0])
        dtype = first.dtype.newbyteorder(tiff.byteorder)
        is_palette = first.photometric == PHOTOMETRIC.PALETTE
        planes = _planes(tiff, count)
        frames, depth, channels = planes.shape
        order = planes.ravel().tolist()

        def blocks() -> Iterator[Array]:
            if not is_run:
                values = _blocks(path, order)
            elif order == list(range(count)):
                values = read_blocks(run, (count, *first.shape), dtype)
            else:
                whole = read_array(run, (count, *first.shape), dtype)
                values = (whole[None, plane] for plane in order)
            if channels == 1:
                return values
            single = (plane for block in values for plane in block)
            return (np.stack(rgb, -1)[None] for rgb in zip(*[single] * channels, strict=True))

        return ScanFile(
            (frames * depth, first.imagelength, first.imagewidth),
            blocks,
            spacing=_spacing(tiff, depth > 1),
            is_cine=frames > 1,
            volumes=frames if depth > 1 else 1,
            palette=eight_bit_palette(first.colormap.T) if is_palette and channels == 1 else None,
            is_lossy=first.compression == COMPRESSION.JPEG,
        )


def _planes(tiff: TiffFile, count: int) -> Array:
    """Number the planes to read, by time, depth and channel: three as colour, else the first."""
    samples, imagej = tiff.pages.first.samplesperpixel, tiff.imagej_metadata or {}
    axes, sizes = "TZC", [imagej.get(name, 1) for name in ("frames", "slices", "channels")]
    ome = tiff.ome_metadata or ""
    if found := re.search(r'DimensionOrder="XY([TZC]{3})"', ome):
        stated = {axis: int(size) for axis, size in re.findall(r'\bSize([TZC])="(\d+)"', ome)}
        stated["C"] = max(stated.get("C", 1) // samples, 1)
        axes = found[1][::-1]
        sizes = [stated.get(axis, 1) for axis in axes]
    # Writers that are told no axes call a stack's slices channels.
    if prod(sizes) != count or sizes[axes.index("C")] == count > 4:
        return np.arange(count).reshape(1, count, 1)
    planes = np.arange(count).reshape(sizes).transpose([axes.index(axis) for axis in "TZC"])
    return planes if planes.shape[2] == 3 and samples == 1 else planes[..., :1]


def _pages(tiff: TiffFile) -> list[Any]:
    pages: list[Any] = list(tiff.pages)
    file, layout = tiff.filehandle, tiff.tiff
    # tifffile stops quietly at a page that the file no longer holds.
    file.seek(tiff.pages.next_page_offset or 0)
    link = file.read(layout.offsetsize)
    if not pages or len(link) < layout.offsetsize or struct.unpack(layout.offsetformat, link)[0]:
        raise EOFError
    pages = [page for page in pages if not page.is_reduced] or pages
    first = pages[0]
    check_shape((len(pages), first.imagelength, first.imagewidth))
    check_shape((1, first.tilelength or 1, first.tilewidth or 1))
    if any((page.shape, page.dtype) != (first.shape, first.dtype) for page in pages):
        raise CaseError(UNSUPPORTED, "its pages differ in size or type, so they are not one scan")
    is_known = getattr(first.photometric, "name", "") in _PHOTOMETRICS
    is_known |= first.compression == COMPRESSION.JPEG
    if not is_known or first.samplesperpixel > 4 or first.imagedepth > 1:
        raise CaseError(UNSUPPORTED, "its pages are not grey, RGB or palette images")
    if first.dtype is None or first.dtype.kind not in "buif":
        raise CaseError(UNSUPPORTED, "its values are not real numbers")
    for page in pages:
        spans = list(zip(page.dataoffsets, page.databytecounts, strict=True))
        if not spans or any(not size or not 0 < at <= file.size - size for at, size in spans):
            raise EOFError
    return pages


def _blocks(path: Path, order: list[int]) -> Iterator[Array]:
    with TiffFile(path) as tiff:
        every = _pages(tiff)
        pages = [every[number] for number in order]
        first = pages[0]
        for page in pages:
            _check_inflation(tiff, page)
        # Pillow decodes the common types, and tifffile knows every other.
        is_grey = first.samplesperpixel == 1 and first.photometric == PHOTOMETRIC.MINISBLACK
        is_deep = is_grey and tiff.byteorder == "<" and first.dtype in (np.uint16, np.float32)
        is_plain = first.dtype in (np.bool_, np.uint8) and first.bitspersample in (1, 8)
        is_plain &= not any(kind != 2 for kind in first.extrasamples)
        # Pillow would turn a page as its Orientation says, which ITK and ImageJ do not.
        is_upright = all(page.tags.valueof(_ORIENTATION_TAG, 1) == 1 for page in pages)
        if first.compression != COMPRESSION.NONE and is_upright and (is_plain or is_deep):
            frames = _by_pillow(path, [page.index for page in pages])
        else:
            frames = map(_by_tifffile, pages)
        # White-is-zero says nothing about the values where tifffile wrote a boolean array, or where
        # ImageJ showed them through an inverting table, as it does its masks.
        is_mislabelled = first.dtype == np.bool_ and first.software.startswith("tifffile")
        is_mislabelled |= tiff.is_imagej and first.dtype.kind == "u"
        is_mislabelled &= first.photometric == PHOTOMETRIC.MINISWHITE
        for frame in frames:
            yield (_inverted(frame) if is_mislabelled else frame)[None]


def _inverted(frame: Array) -> Array:
    # Pillow stores True as 255, which NumPy's logical not may leave true.
    return frame == 0 if frame.dtype == np.bool_ else ~frame


def _by_tifffile(page: Any) -> Array:
    values = page.asarray(maxworkers=1)
    if page.photometric == PHOTOMETRIC.MINISWHITE and values.dtype.kind in "bu":
        values = ~values
    return np.moveaxis(values, 0, -1) if page.axes == "SYX" else values


def _check_inflation(tiff: TiffFile, page: Any) -> None:
    """Refuse a strip that inflates to more than its page holds."""
    if inflater := _INFLATERS.get(page.compression):
        # Some writers pad a short image's one strip to their usual number of rows.
        limit = prod(page.chunks) * page.dtype.itemsize + (1 << 16)
        for packed, _ in tiff.filehandle.read_segments(page.dataoffsets, page.databytecounts):
            if len(inflater().decompress(packed, limit + 1)) > limit:
                raise CaseError(DAMAGED, OVERFULL)


def _by_pillow(path: Path, numbers: list[int]) -> Iterator[Array]:
    with TiffImageFile(path) as image:
        for number in numbers:
            image.seek(number)
            yield np.asarray(image.convert("RGB") if image.mode == "YCbCr" else image)


def _spacing(tiff: TiffFile, has_depth: bool) -> Spacing:
    """A resolution tag alone is for printing, so it is not a spacing."""
    if ome := tiff.ome_metadata:
        fields = dict(re.findall(r'PhysicalSize(\w+)="([^"]*)"', ome))
        z, y, x = (
            float(fields.get(axis, nan)) * MM_PER_UNIT.get(fields.get(f"{axis}Unit", "um"), nan)
            for axis in "ZYX"
        )
    elif imagej := tiff.imagej_metadata:
        scale = MM_PER_UNIT.get(imagej.get("unit", ""), nan)
        x, y = (scale / (dots or nan) for dots in tiff.pages.first.resolution)
        z = imagej.get("spacing", nan) * scale
    else:
        return UNKNOWN_SPACING
    return spacing_of(z if has_depth else nan, y, x)
