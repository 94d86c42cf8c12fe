"""Telling noise and print from ultrasound, for scans with no lesion and so no features to judge."""

import numpy as np

from gpucad.arrays import Pixels

# A beam blurs echoes over several pixels. The mean step between neighbours is under 0.3 of the mean
# deviation in real scans, and √2 in white noise.
_ROUGHEST = 1.0
# In real scans under 2% of steps are jumps, and in print over 25%.
_JUMP = 40
_MOST_JUMPS = 0.2


def is_noise_or_print(image: Pixels) -> bool:
    """Whether the grey changes too abruptly along the rows for a B-mode image."""
    left, right = image[:, :-1], image[:, 1:]
    higher = np.maximum(left, right)
    lit = higher > 0
    steps, grey = (higher - np.minimum(left, right))[lit], left[lit]
    if not steps.any():
        return False
    is_noise = steps.mean() > _ROUGHEST * np.abs(grey - grey.mean()).mean()
    is_print = np.count_nonzero(steps > _JUMP) > _MOST_JUMPS * np.count_nonzero(steps)
    return bool(is_noise or is_print)
