"""Reading a scan from any supported file."""

import os
from pathlib import Path

from gpucad.archive.axes import Turn, check_axis
from gpucad.archive.decoding import decode
from gpucad.archive.formats import open_file
from gpucad.archive.scans import Scan
from gpucad.archive.series import only_series, open_series
from gpucad.archive.stored import Stored, reading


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


def open_scan(path: Path, series: tuple[Path, ...] = ()) -> Stored:
    """Read the headers of a file, or of a DICOM series given as its files or its folder."""
    if len(series) > 1:
        return open_series(series)
    if path.is_dir():
        return open_series(only_series(path))
    return open_file(path)
