"""The tables that tell a kernel where each part of a packed batch lies."""

from collections.abc import Sequence

import numpy as np

from gpucad.arrays import Integers


def plane_table(shapes: Sequence[tuple[int, ...]]) -> Integers:
    """Return start, rows and cols for each slice of stacks with these shapes, laid end to end."""
    stacks = np.array(shapes, np.int64)
    return layout(np.repeat(stacks[:, 1:], stacks[:, 0], axis=0))


def layout(shapes: Integers) -> Integers:
    """Say where blocks of these shapes lie once flattened and joined: rows of (start, *shape)."""
    sizes = shapes.prod(axis=1)
    return np.column_stack([sizes.cumsum() - sizes, shapes])
