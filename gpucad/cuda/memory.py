"""Moving arrays to and from the GPU, and keeping it busy meanwhile."""

import sys
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from typing import TypeVar

import cupy
import cupyx
import numpy as np

from gpucad.arrays import Array

Batch = TypeVar("Batch")
Result = TypeVar("Result")

# Small enough for copies and kernels to overlap within one volume.
BATCH_VOXELS = 1 << 25

# One thread fills pinned memory at about an eighth of the rate that PCIe empties it.
STREAMS = 8

# A forked child drops what other threads hold, and cannot call CUDA to destroy their streams.
_streams: list[object] = []


def to_device(array: Array) -> Array:
    _keep_pool()
    return cupy.ascontiguousarray(cupy.asarray(array))


def to_host(array: Array) -> Array:
    return cupy.asnumpy(array)


def pack(stacks: Sequence[Array]) -> Array:
    _keep_pool()
    if any(isinstance(stack, cupy.ndarray) for stack in stacks):
        flat = [to_device(stack).ravel() for stack in stacks]
        return flat[0] if len(flat) == 1 else cupy.concatenate(flat)
    pinned = cupyx.empty_pinned(sum(stack.size for stack in stacks), stacks[0].dtype)
    ends = np.cumsum([stack.size for stack in stacks])
    for stack, part in zip(stacks, np.split(pinned, ends[:-1]), strict=True):
        part.reshape(stack.shape)[...] = stack
    packed = cupy.empty(pinned.shape, pinned.dtype)
    packed.set(pinned)
    # The pinned buffer goes back to its pool on return, so the copy must be over by then.
    cupy.cuda.get_current_stream().synchronize()
    return packed


def map_batches(work: Callable[[Batch], Result], batches: Sequence[Batch]) -> list[Result]:
    _keep_pool()
    if len(batches) < 2:
        return [work(batch) for batch in batches]
    # The caller's stream may still be writing the input.
    cupy.cuda.get_current_stream().synchronize()
    return list(_stream_threads(cupy.cuda.runtime.getDevice()).map(work, batches))


def healthy() -> bool:
    try:
        cupy.cuda.runtime.deviceSynchronize()
    except cupy.cuda.runtime.CUDARuntimeError:
        return False
    return True


def free_memory() -> None:
    cupy.get_default_memory_pool().free_all_blocks()
    cupy.get_default_pinned_memory_pool().free_all_blocks()


def _keep_pool() -> None:
    """Give every thread CuPy's pool back, if importing cuML or cuDF has taken it away.

    They make CuPy allocate through RMM, whose default is a ``cudaMalloc`` for each temporary. Any
    other resource of RMM's, or other allocator, is the user's choice and stays.
    """
    hook = sys.modules.get("rmm.allocators.cupy")
    if cupy.cuda.get_allocator() is getattr(hook, "rmm_cupy_allocator", None):
        resources = sys.modules["rmm.mr"]
        if isinstance(resources.get_current_device_resource(), resources.CudaMemoryResource):
            with suppress(ValueError):  # raised inside the user's own using_allocator block
                cupy.cuda.set_allocator(cupy.get_default_memory_pool().malloc)


@cache
def _stream_threads(device: int) -> ThreadPoolExecutor:
    """Threads with a stream each. They last, because CuPy pools memory by stream."""

    def take_a_stream() -> None:
        cupy.cuda.Device(device).use()
        stream = cupy.cuda.Stream(non_blocking=True)
        _streams.append(stream)
        stream.use()

    return ThreadPoolExecutor(STREAMS, "gpucad-stream", take_a_stream)
