"""What a benchmark stage consists of."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from typing import NamedTuple

import numpy as np

from gpucad.arrays import Array
from gpucad.segmentation.overlap import dice


class Size(NamedTuple):
    """An image's side, and whether many images are given at once."""

    name: str
    side: int
    is_batched: bool


SIZES = (Size("small", 128, False), Size("large", 512, True))


@dataclass(frozen=True)
class Peer:
    """Another library's way to do a stage. ``run`` takes the stage's inputs."""

    name: str
    modules: tuple[str, ...]
    run: Callable[..., Array]
    backend: str = "cpu"

    @property
    def is_installed(self) -> bool:
        return all(find_spec(module) for module in self.modules)


@dataclass(frozen=True)
class Workload:
    """One stage at one size.

    Attributes
    ----------
    inputs
        Arrays whose first axis counts a few distinct items. A batch repeats them.
    run
        Takes a backend and the inputs, and returns an array whose first axis counts the items.
    agrees
        Whether our result, given first, and a peer's are the same up to their known differences.
    unit, per_item
        What the rate counts, and how many of them an item has.
    batch
        The items of a large batch, for each backend that has this stage.
    on_device
        Whether the inputs are moved to the backend's device before the clock starts.
    tolerance
        How far the GPU's result may lie from the CPU's.
    """

    inputs: tuple[Array, ...]
    run: Callable[..., Array]
    peers: Sequence[Peer]
    agrees: Callable[[Array, Array], bool]
    unit: str
    per_item: int
    batch: dict[str, int]
    on_device: bool = True
    tolerance: float = 0.0


def each(function: Callable[..., Array]) -> Callable[..., Array]:
    """Turn a function of one item into a function of a batch."""
    return lambda *inputs: [function(*item) for item in zip(*inputs, strict=True)]


def within(relative: float, absolute: float = 0.0) -> Callable[[Array, Array], bool]:
    return lambda ours, theirs: np.allclose(ours, theirs, relative, absolute)


def overlap(least: float) -> Callable[[Array, Array], bool]:
    return lambda ours, theirs: dice(ours, theirs) >= least
