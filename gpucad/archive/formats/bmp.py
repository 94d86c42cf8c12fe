"""BMP files."""

from pathlib import Path

from PIL.BmpImagePlugin import BmpImageFile

from gpucad.archive.formats.pillow import open_picture
from gpucad.archive.scan_file import ScanFile


def open_file(path: Path) -> ScanFile:
    """Read a BMP file's header."""
    return open_picture(path, BmpImageFile)
