"""What the formats that Pillow decodes have in common."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image
from PIL.ImageFile import ImageFile

from gpucad.archive.scan_file import UNSUPPORTED, ScanFile
from gpucad.arrays import Array, Pixels
from gpucad.errors import CaseError

# For each EXIF orientation: whether rows and columns swap, then the step along each.
_AS_SHOWN = {
    2: (False, 1, -1),
    3: (False, -1, -1),
    4: (False, -1, 1),
    5: (True, 1, 1),
    6: (True, 1, -1),
    7: (True, -1, -1),
    8: (True, -1, 1),
}


def picture_values(image: ImageFile) -> Array:
    """Decode to (rows, cols) values or indices, or (rows, cols, channels)."""
    if image.mode == "1":
        return np.asarray(image).astype(np.uint8)
    return np.asarray(image.convert("RGB") if image.mode == "CMYK" else image)


def open_picture(
    path: Path,
    plugin: type[ImageFile],
    values: Callable[[ImageFile], Array] = picture_values,
) -> ScanFile:
    """Read a picture's header, and turn it as viewers show it.

    Its resolution tag is for printing, so it has no spacing.
    """

    def blocks() -> Iterator[Array]:
        with plugin(path) as image:
            stored = values(image)
        yield (stored.swapaxes(0, 1) if is_swapped else stored)[None, ::down, ::across]

    with plugin(path) as image:
        if getattr(image, "is_animated", False):
            raise CaseError(UNSUPPORTED, "it is animated; save its frames as a multi-page TIFF")
        is_swapped, down, across = _AS_SHOWN.get(_orientation(image), (False, 1, 1))
        return ScanFile(
            (1, image.width, image.height) if is_swapped else (1, image.height, image.width),
            blocks,
            palette=_palette(image) if image.mode == "P" else None,
            is_lossy=image.format == "JPEG",
        )


def _orientation(image: ImageFile) -> int:
    """Viewers show a picture as stored if its EXIF block is broken."""
    if "exif" in image.info:
        with suppress(Exception), warnings.catch_warnings(action="ignore"):
            exif = Image.Exif()
            exif.load(image.info["exif"])
            return int(exif[ExifTags.Base.Orientation])
    return 1


def _palette(image: ImageFile) -> Pixels:
    """RGBA entries. Asking the image for its palette would decode the pixels."""
    swatch = Image.frombytes("P", (256, 1), bytes(range(256)))
    if image.palette is not None:
        swatch.putpalette(image.palette.palette, image.palette.rawmode or image.palette.mode)
    swatch.info = image.info
    return np.asarray(swatch.convert("RGBA"))[0]
