"""Where arrays live and how batches run. On the CPU there is nothing to move or overlap."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np

from cpu_fallback.compiler import Buffer

Batch = TypeVar("Batch")
Result = TypeVar("Result")

BATCH_VOXELS = 1 << 22


def to_device(array: Buffer) -> Buffer:
    return np.ascontiguousarray(array)


def to_host(array: Buffer) -> Buffer:
    return np.asarray(array)


def upload(stack: Buffer) -> Buffer:
    return pack([stack]).reshape(stack.shape)


def pack(stacks: Sequence[Buffer]) -> Buffer:
    if len(stacks) > 1:
        return np.concatenate(stacks, axis=None)
    # Numba would compile each kernel again for a read-only array.
    return np.require(stacks[0], requirements=["C", "W", "E"]).ravel()


def map_batches(work: Callable[[Batch], Result], batches: Sequence[Batch]) -> list[Result]:
    return [work(batch) for batch in batches]


def healthy() -> bool:
    return True


def free_memory() -> None:
    """NumPy keeps no pool."""
