"""Which pixels a mask file marks, and as how many lesions."""

from typing import NamedTuple

import numpy as np

from gpucad.archive.stored import Stored
from gpucad.arrays import Array


class Drawing(NamedTuple):
    """Integer labels, 0 for the background, and the name of each label that occurs."""

    labels: Array
    names: dict[int, str]


def drawing_of(stored: Stored) -> Drawing:
    """Decode a mask file."""
    values = stored.values()
    labels = (values[..., :3].any(axis=-1) if values.ndim == 4 else values != 0).view(np.uint8)
    return Drawing(labels, {1: "1"})
