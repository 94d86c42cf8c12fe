"""JPEG files."""

import io
from pathlib import Path

import numpy as np
from PIL.ImageFile import ImageFile
from PIL.JpegImagePlugin import JpegImageFile

from gpucad.archive.formats.pillow import open_picture, picture_values
from gpucad.archive.scan_file import ScanFile
from gpucad.arrays import Array

_SCAN, _END = b"\xff\xda", b"\xff\xd9"
_FILL = 128


def open_file(path: Path) -> ScanFile:
    """Read a JPEG file's header."""
    return open_picture(path, JpegImageFile, _values)


def check_complete(data: bytes, values: Array) -> None:
    """Raise EOFError for the two kinds of cut stream that libjpeg decodes with only a warning."""
    # An interrupted copy may leave the rest of the file as zeros.
    if data.endswith(bytes(16)) and data.rfind(_END) < data.rfind(_SCAN):
        raise EOFError
    # After an early end marker libjpeg paints mid-grey. Bytes put before the marker of a whole
    # stream are never reached, so they tell that from an image whose corner is really mid-grey.
    if np.ravel(values[-1, -1])[0] == _FILL and (end := data.rfind(_END)) > 0:
        longer = data[:end] + bytes(range(1, 255)) + _END
        whole, extended = (np.asarray(JpegImageFile(io.BytesIO(d))) for d in (data, longer))
        if not np.array_equal(whole, extended):
            raise EOFError


def _values(image: ImageFile) -> Array:
    values = picture_values(image)
    check_complete(Path(str(image.filename)).read_bytes(), values)
    return values
