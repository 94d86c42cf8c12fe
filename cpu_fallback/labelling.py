"""Connected components."""

import numpy as np
from numpy.typing import NDArray


def label(cells: NDArray[np.bool_], connectivity: int) -> NDArray[np.int32]:
    """Number the components from 1. scikit-image is slow to import, and most runs never need it."""
    from skimage import measure

    # Given booleans, it would import all of skimage.morphology too.
    return measure.label(cells.view(np.uint8), connectivity=connectivity)
