"""JPEG files."""

from pathlib import Path

from PIL.JpegImagePlugin import JpegImageFile

from gpucad.archive.formats.pictures import open_picture
from gpucad.archive.stored import Stored


def open_file(path: Path) -> Stored:
    """Read a JPEG file's header."""
    return open_picture(path, JpegImageFile)
