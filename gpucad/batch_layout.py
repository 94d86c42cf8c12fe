"""The tables that tell a kernel where each part of a packed batch lies."""

from collections.abc import Sequence

import numpy as np

from gpucad.arrays import Floats, Integers


def _record(integers: str, floats: str = "") -> list[tuple[str, type]]:
    return [(n, np.int64) for n in integers.split()] + [(n, np.float64) for n in floats.split()]


# Each of these has a twin struct in a .cu file, with the same fields in the same order.

# One slice of a mask. (dy, dx) is its diagonal step, and tall a pixel's height over its width.
REGION = np.dtype(_record("start rows cols dy dx", "tall"))

# Where a patch's cells lie along one axis of its window, and their filter's half-width, in pixels.
AXIS = np.dtype(_record("cells", "first step reach"))

# The rows × cols pixels that a patch reads. They begin at column left of whole rows, pitch long,
# which start at pixels and at tissue (−1 for none). The mask's box has its corner at (mask_top,
# mask_left) of the window, and the patch's cells go to start.
WINDOW = np.dtype(
    [
        *_record("pixels tissue pitch left rows cols"),
        *_record("mask mask_top mask_left mask_rows mask_cols start"),
        ("down", AXIS),
        ("across", AXIS),
    ]
)

# A patch, with the centre, variances and covariance of its lesion, in cells.
PATCH = np.dtype(_record("start rows cols", "y x yy xx xy"))


def plane_table(shapes: Sequence[tuple[int, ...]]) -> Integers:
    """Return start, rows and cols for each slice of stacks with these shapes, laid end to end."""
    stacks = np.array(shapes, np.int64)
    return layout(stacks[:, 1:].repeat(stacks[:, 0], axis=0))


def layout(shapes: Integers) -> Integers:
    """Say where blocks of these shapes lie once flattened and joined: rows of (start, *shape)."""
    sizes = shapes.prod(axis=1)
    return np.concatenate([(sizes.cumsum() - sizes)[:, None], shapes], axis=1)


def region_table(planes: Integers, tall: Floats) -> np.ndarray:
    """Give each plane its pixels' proportions, and the step between them that is nearest 45°."""
    table = np.empty(len(planes), REGION)
    table["start"], table["rows"], table["cols"] = planes.T
    table["dy"], table["dx"] = np.maximum(np.rint([1 / tall, tall]), 1)
    table["tall"] = tall
    return table
