"""A lesion's substantial cross-sections: those that look like the stills a network learnt from."""

import numpy as np

from gpucad.arrays import Integers

_MOST_SLICES = 9


def substantial(pixels: Integers, lesions: Integers | None = None) -> Integers:
    """Return where a lesion's nine largest slices are, of those at least half its largest's size.

    Ties go to the first. Choosing again among the chosen keeps them all.

    Parameters
    ----------
    pixels
        Each slice's counted pixels.
    lesions
        Each slice's lesion, if they are of several.
    """
    lesions = np.zeros(len(pixels), np.int64) if lesions is None else lesions
    order = np.lexsort((-pixels, lesions))
    largest = np.searchsorted(lesions[order], lesions[order])
    is_large = 2 * pixels[order] >= pixels[order[largest]]
    return np.sort(order[is_large & (np.arange(len(order)) - largest < _MOST_SLICES)])
