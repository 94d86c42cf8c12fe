"""Reading a scan from any supported file."""

import os
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from gpucad.archive.axes import check_axis, turn_scan
from gpucad.archive.formats import open_file, sniff
from gpucad.archive.grey import EIGHT_BIT, apply_mapping, choose_mapping, luma
from gpucad.archive.overlays import overlay_of_rgb, overlay_of_ycbcr
from gpucad.archive.scans import Scan
from gpucad.archive.stored import Stored, reading
from gpucad.arrays import Array, Mask, Pixels

__all__ = ["decode", "open_scan", "read", "sniff"]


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
        return turn_scan(decode(open_scan(path)), axis)


def open_scan(path: Path, series: tuple[Path, ...] = ()) -> Stored:
    """Read the headers of a file, or of a DICOM series given as its files or its folder."""
    if len(series) > 1 or path.is_dir():
        from gpucad.archive.series import open_series

        return open_series(series or sorted(path.iterdir()))
    return open_file(path)


def decode(stored: Stored) -> Scan:
    """Decode a file's values to grey, and find the tissue in them."""
    mapping, pixels, tissue = EIGHT_BIT, None, stored.region
    start = hidden = 0
    for block in _blocks(stored):
        if stored.palette is None:
            mapping = choose_mapping(block[..., :3] if block.ndim == 4 else block, stored.bits)
        is_plain = block.ndim == 3 and stored.palette is None
        if is_plain and len(block) == stored.shape[0]:
            pixels = np.require(apply_mapping(block, mapping), requirements="CW")
            continue
        if pixels is None:
            pixels = np.empty(stored.shape, np.uint8)
        for index, frame in enumerate(block, start):
            overlay = _decode_frame(frame, pixels[index], stored, mapping)
            if overlay is not None:
                if tissue is stored.region:
                    tissue = np.ones(stored.shape, bool)
                if stored.region is not None:
                    overlay &= stored.region
                tissue[index] = ~overlay
                hidden += np.count_nonzero(overlay)
        start += len(block)
    return Scan(
        pixels, stored.spacing, stored.is_cine, mapping.name, tissue,
        hidden / pixels.size, stored.affine, stored.patient, stored.volumes,
    )


def _blocks(stored: Stored) -> Iterator[Array]:
    yield from stored.checked_blocks()


def _decode_frame(frame: Array, grey: Pixels, stored: Stored, mapping) -> Mask | None:
    if stored.palette is not None:
        frame = stored.palette.take(frame, axis=0, mode="clip")
    if frame.ndim == 2 or frame.shape[2] < 3:
        grey[:] = apply_mapping(frame if frame.ndim == 2 else frame[..., 0], mapping)
        return None
    if stored.is_ycbcr:
        grey[:] = apply_mapping(frame[..., 0], mapping)
        return overlay_of_ycbcr(apply_mapping(frame, mapping), grey)
    grey[:] = apply_mapping(luma(frame), mapping)
    return None
