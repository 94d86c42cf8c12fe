"""Whether boxes hold a lesion at all, as the lesion network sees it."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from gpucad.arrays import Floats
from gpucad.networks.runtime import pooled, run
from gpucad.segmentation.windows import CLOSE_UP, Window, sample

if TYPE_CHECKING:
    from gpucad.backend import Backend

BATCH = 256
# A lesion has left its box in a frame whose log-odds are below PLAIN, and FALLEN below the best.
PLAIN, FALLEN = 1, 3


def presence(windows: list[Window], backend: Backend) -> Floats:
    """Return the log-odds that each of some one-slice windows holds a lesion."""
    batches = [windows[first : first + BATCH] for first in range(0, len(windows), BATCH)]
    return np.concatenate(backend.map_batches(partial(_judge, backend), batches))


def showing_lesion(frames: list[Window], backend: Backend) -> list[Window]:
    """Keep the frames of a cine's box that show its lesion. The best one always does."""
    odds = presence(frames, backend)
    return [frames[k] for k in np.flatnonzero(odds >= min(odds.max() - FALLEN, PLAIN))]


def _judge(backend: Backend, windows: list[Window]) -> Floats:
    close_ups = sample(windows, CLOSE_UP, backend)[:, 0]
    return pooled(run("lesion", close_ups, backend)["present"], backend)[:, 0]
