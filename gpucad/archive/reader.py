"""Reading a scan: opening any supported file, and decoding its values to grey and tissue."""

import os
from dataclasses import replace
from functools import partial
from itertools import chain
from math import isnan
from pathlib import Path

import numpy as np

from gpucad.archive.axes import Turn, check_axis
from gpucad.archive.colour import holds_ycbcr
from gpucad.archive.formats import open_file
from gpucad.archive.grey import EIGHT_BIT, GreyMapping, apply_mapping, choose_mapping, luma
from gpucad.archive.overlays import Overlay, overlay_of_rgb, overlay_of_ycbcr
from gpucad.archive.scan_file import ScanFile, Shape, reading
from gpucad.archive.scans import UNKNOWN_SPACING, Scan
from gpucad.archive.series import only_series, open_series
from gpucad.arrays import Array, Mask, Pixels

_PackedOverlay = tuple[int, tuple[slice, slice], Pixels]


def read(path: str | os.PathLike[str], axis: int = 0) -> Scan:
    """Read an image, a cine or a volume as 8-bit grey.

    Parameters
    ----------
    path
        A file in any supported format, whatever its name, or a folder that holds one DICOM series.
    axis
        The axis of a volume's (slices, rows, cols) to slice along. Images and cines ignore it.

    Returns
    -------
    Scan
        Pixels shaped (slices, rows, cols), with their spacing in mm.

    Raises
    ------
    CaseError
        If the file is missing, damaged, unsupported or too large.
    """
    check_axis(axis)
    path = Path(path)
    with reading(path):
        scan = decode(open_scan(path))
        return Turn.of(scan, axis=axis).scan(scan)


def open_scan(path: Path, series: tuple[Path, ...] = ()) -> ScanFile:
    """Read the headers of a file, or of a DICOM series given as its files or its folder."""
    if len(series) > 1:
        return open_series(series)
    if path.is_dir():
        return open_series(only_series(path))
    return open_file(path)


def decode(stored: ScanFile) -> Scan:
    """Decode to 8-bit grey. 8-bit colour is converted as it arrives and never held whole."""
    blocks = stored.checked_blocks()
    block, mapping = next(blocks), EIGHT_BIT
    if block.dtype != np.uint8 and stored.palette is None:
        # The mapping depends on every value.
        block = stored.values(chain([block], blocks))
        mapping = choose_mapping(_without_alpha(block), stored.bits)

    overlays: list[_PackedOverlay] = []
    region = _inside_regions(stored)
    hidden = scanned = 0
    if block.shape == stored.shape and stored.palette is None:
        next(blocks, None)  # a reader checks the end of its file after its last block
        pixels = np.require(apply_mapping(block, mapping), requirements=["C", "W"])
    else:
        pixels = np.empty(stored.shape, np.uint8)
        is_ycbcr = None
        for index, frame in enumerate(chain(block, chain.from_iterable(blocks))):
            if is_ycbcr is None and frame.shape[2:] >= (3,) and frame.dtype == np.uint8:
                is_ycbcr = holds_ycbcr(frame, stored.is_ycbcr)
                stored = stored if is_ycbcr is None else replace(stored, is_ycbcr=is_ycbcr)
            if overlay := _convert(frame, pixels[index], stored, mapping):
                window, covered = overlay
                if region is not None:
                    covered &= region[window]
                if count := int(np.count_nonzero(covered)):
                    hidden += count
                    overlays.append((index, window, np.packbits(covered, axis=1)))
    if overlays:
        # Black is the screen around the scan. Colour is never black.
        scanned = sum(int(np.count_nonzero(p if region is None else p * region)) for p in pixels)
    is_placeholder = _has_placeholder_spacing(stored)
    # A volume may be sliced along another axis, where facts about its stored slices do not hold.
    is_flat = stored.is_cine or len(pixels) == 1
    return Scan(
        pixels,
        UNKNOWN_SPACING if is_placeholder else stored.spacing,
        stored.is_cine,
        mapping.name,
        partial(_tissue, stored.shape, region, overlays) if overlays else region,
        float(hidden / max(scanned, hidden, 1)),
        stored.affine,
        stored.patient,
        stored.volumes,
        has_placeholder_spacing=is_placeholder,
        aspect=stored.aspect if is_flat else 1.0,
        regions=stored.regions if is_flat else (),
        probe=stored.probe if is_flat else None,
        modality=stored.modality,
    )


def _has_placeholder_spacing(stored: ScanFile) -> bool:
    z, y, x = stored.spacing
    has_depth = stored.shape[0] > stored.volumes and not isnan(z)
    return y == x == 1 and (z == 1 or not has_depth)


def _inside_regions(stored: ScanFile) -> Mask | None:
    """The header's tissue regions as (rows, cols). None if it has none, or they fill the frame."""
    if not stored.regions:
        return None
    inside = np.zeros(stored.shape[1:], bool)
    for rows, cols, _ in stored.regions:
        inside[rows, cols] = True
    return None if inside.all() else inside


def _convert(frame: Array, grey: Pixels, stored: ScanFile, mapping: GreyMapping) -> Overlay | None:
    """Write one frame's grey levels into ``grey``, and return its overlay."""
    if stored.palette is not None:
        colours = stored.palette[:, :3]
        if (colours == colours[:, :1]).all():
            colours[:, 0].take(frame, mode="clip", out=grey)
            return None
        planes: Array = colours.T.take(frame, axis=1, mode="clip")
        frame = np.moveaxis(planes, 0, -1)
    if frame.ndim == 2 or frame.shape[2] < 3:
        grey[:] = apply_mapping(frame if frame.ndim == 2 else frame[..., 0], mapping)
        return None
    if stored.is_ycbcr:
        frame = apply_mapping(frame, mapping)
        # Narrowing whole pixels keeps their first byte, and is vectorised; a strided copy is not.
        is_words = frame.shape[2] == 4 and frame.flags.c_contiguous
        grey[:] = (frame.view("<u4") if is_words else frame)[..., 0]
        return overlay_of_ycbcr(frame, grey)
    planes = np.ascontiguousarray(np.moveaxis(frame[..., :3], -1, 0))
    if (planes[0] == planes[1]).all() and (planes[1] == planes[2]).all():
        grey[:] = apply_mapping(planes[0], mapping)
        return None
    grey[:] = apply_mapping(luma(np.moveaxis(planes, 0, -1)), mapping)
    red, _, blue = apply_mapping(planes, mapping)
    return overlay_of_rgb(red, blue, grey)


def _without_alpha(values: Array) -> Array:
    return values if values.ndim == 3 else values[..., : 1 if values.shape[3] < 3 else 3]


def _tissue(shape: Shape, region: Mask | None, overlays: list[_PackedOverlay]) -> Mask:
    tissue = np.empty(shape, bool)
    tissue[:] = True if region is None else region
    for index, window, packed in overlays:
        part = tissue[index][window]
        part &= ~np.unpackbits(packed, axis=1, count=part.shape[1]).view(bool)
    return tissue
