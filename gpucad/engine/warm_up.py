"""Compiling a run's kernels once, before its workers need them."""

import sys
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import cache
from itertools import product

import numpy as np
from numba.core import event

from gpucad.archive.cases import LoadedCase
from gpucad.archive.scans import Scan
from gpucad.backend import Backend
from gpucad.lesions import Box, Lesion, Plan
from gpucad.pipeline import analyse


def warm_up(plan: Plan, backend: Backend) -> None:
    """Measure a dark square, to compile and cache the kernels. Say so if that takes time."""
    image, volume = _dark_square(1), _dark_square(6)
    # Numba compiles again for another layout of array, and a lone case's differs from a batch's.
    batches = [[image], [image, image, volume]]
    # A search may find nothing in a square, and then the later steps would not be compiled.
    plans = [plan, replace(plan, region="box")] if plan.region == "auto" else [plan]
    with announced_compiling():
        for each, batch in product(plans, batches):
            analyse(batch, each, backend)


def announced_compiling() -> AbstractContextManager[object]:
    """Say so if a kernel has to be compiled in the block, but only once in a process."""
    return event.install_listener("numba:compile", _announcer())


def _dark_square(slices: int) -> LoadedCase:
    pixels = np.random.default_rng(0).integers(120, 160, (slices, 64, 64), np.uint8)
    pixels[:, 20:44, 20:44] -= 100
    scan = Scan(pixels, (0.5, 0.25, 0.25)) if slices > 1 else Scan(pixels)
    return LoadedCase(scan, (Lesion.around(pixels < 100),), Box(16, 16, 48, 48))


class _Announcer(event.Listener):
    has_spoken = False

    def on_start(self, started: event.Event) -> None:
        if not self.has_spoken:
            future = (
                "Later runs reuse them."
                if started.data["dispatcher"].stats.cache_path
                else "To reuse them in later runs, set NUMBA_CACHE_DIR to a writable folder."
            )
            print(f"Compiling kernels. {future}", file=sys.stderr, flush=True)
        self.has_spoken = True

    def on_end(self, _event: event.Event) -> None:
        pass


_announcer = cache(_Announcer)
