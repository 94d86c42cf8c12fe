"""Telling noise and print from ultrasound, which a lesion's features do not always do."""

import numpy as np

from gpucad.arrays import Pixels

# A beam blurs echoes over several pixels. The mean step between neighbours is under 0.3 of the mean
# deviation in real scans, and √2 in white noise.
_ROUGHEST = 1.0
# In real scans under 2% of steps are jumps, and in print over 25%.
_JUMP = 40
_MOST_JUMPS = 0.2
_ROWS = 48  # are enough to tell


def is_noise_or_print(image: Pixels) -> bool:
    """Whether the grey changes too abruptly for a B-mode image."""
    return roughness(image) > 1


def roughness(image: Pixels) -> float:
    """Return how abruptly the grey changes from pixel to pixel: 1 is the most for a B-mode image.

    The smoother direction counts, since a volume's slices may lie far apart along the other.
    """
    return min(_along_rows(image), _along_rows(image.T))


def _along_rows(image: Pixels) -> float:
    rows = np.ascontiguousarray(image[:: max(len(image) // _ROWS, 1)])
    left, right = rows[:, :-1], rows[:, 1:]
    higher = np.maximum(left, right)
    steps = higher - np.minimum(left, right)
    if not (changes := np.count_nonzero(steps)):
        return 0.0
    is_all_lit = np.count_nonzero(higher) == higher.size
    grey = (left if is_all_lit else left[higher > 0]).astype(np.float64).ravel()
    grey -= grey.sum() / len(grey)
    deviation = max(np.abs(grey, out=grey).sum() / len(grey), 1 / len(grey))
    step, jumps = steps.sum(dtype=np.uint32) / len(grey), np.count_nonzero(steps > _JUMP) / changes
    return float(max(step / deviation / _ROUGHEST, jumps / _MOST_JUMPS))
