"""What the formats that Pillow decodes have in common."""

from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
from PIL import Image
from PIL.ImageFile import ImageFile

from gpucad.archive.stored import UNSUPPORTED, Stored
from gpucad.arrays import Array, Pixels
from gpucad.errors import CaseError


def picture_values(image: ImageFile) -> Array:
    """Decode to (rows, cols) values or indices, or (rows, cols, channels)."""
    if image.mode == "1":
        return np.asarray(image).astype(np.uint8)
    return np.asarray(image.convert("RGB") if image.mode == "CMYK" else image)


def open_picture(
    path: Path,
    plugin: type[ImageFile],
    values: Callable[[ImageFile], Array] = picture_values,
) -> Stored:
    """Read a picture's header. Its resolution tag is for printing, so it has no spacing."""

    def blocks() -> Iterator[Array]:
        with plugin(path) as image:
            yield values(image)[None]

    with plugin(path) as image:
        if getattr(image, "is_animated", False):
            raise CaseError(UNSUPPORTED, "it is animated; save its frames as a multi-page TIFF")
        return Stored(
            (1, image.height, image.width),
            blocks,
            palette=_palette(image) if image.mode == "P" else None,
            is_lossy=image.format == "JPEG",
        )


def _palette(image: ImageFile) -> Pixels:
    """RGBA entries. Asking the image for its palette would decode the pixels."""
    swatch = Image.frombytes("P", (256, 1), bytes(range(256)))
    if image.palette is not None:
        swatch.putpalette(image.palette.palette, image.palette.rawmode or image.palette.mode)
    swatch.info = image.info
    return np.asarray(swatch.convert("RGBA"))[0]
