"""PNG files."""

from pathlib import Path

from PIL.PngImagePlugin import PngImageFile

from gpucad.archive.formats.pictures import open_picture
from gpucad.archive.stored import Stored


def open_file(path: Path) -> Stored:
    """Read a PNG file's header."""
    return open_picture(path, PngImageFile)
