"""The table that tells a kernel where each slice of a packed batch lies."""

from collections.abc import Sequence

import numpy as np

from gpucad.arrays import Integers


def plane_table(shapes: Sequence[tuple[int, ...]]) -> Integers:
    """Return start, rows and cols for each slice of stacks with these shapes, laid end to end."""
    stacks = np.array(shapes, np.int64)
    sizes = np.repeat(stacks[:, 1:], stacks[:, 0], axis=0)
    areas = sizes[:, 0] * sizes[:, 1]
    return np.column_stack([areas.cumsum() - areas, sizes])
