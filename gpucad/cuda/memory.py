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
from gpucad.cuda.launch import blocks_for, launch

Batch = TypeVar("Batch")
Result = TypeVar("Result")

# Small enough for copies and kernels to overlap within one volume.
BATCH_VOXELS = 1 << 25

# One thread fills pinned memory at about an eighth of the rate that PCIe empties it.
STREAMS = 8

# A volume goes up in slabs of this size, so that each stream's thread has several.
SLAB_BYTES = 1 << 23

_GATHER_THREADS, _GATHERED_A_BLOCK, _MOST_PARTS = 128, 1 << 13, 2**16 - 1

# A forked child drops what other threads hold, and cannot call CUDA to destroy their streams.
_streams: list[object] = []


def to_device(array: Array) -> Array:
    _keep_pool()
    return cupy.ascontiguousarray(cupy.asarray(array))


def to_host(array: Array) -> Array:
    return cupy.asnumpy(array)


def upload(stack: Array) -> Array:
    _keep_pool()
    if isinstance(stack, cupy.ndarray):
        return to_device(stack)
    resident = cupy.empty(stack.shape, stack.dtype)
    step = max(SLAB_BYTES // stack[0].nbytes, 1)
    slabs = [slice(first, first + step) for first in range(0, len(stack), step)]
    map_batches(lambda slab: _send([stack[slab]], resident[slab].ravel()), slabs)
    return resident


def pack(stacks: Sequence[Array]) -> Array:
    _keep_pool()
    is_resident = [isinstance(stack, cupy.ndarray) for stack in stacks]
    if len(stacks) == 1 and is_resident[0] and stacks[0].flags.c_contiguous:
        return stacks[0].ravel()
    if not any(is_resident):
        packed = cupy.empty(sum(stack.size for stack in stacks), stacks[0].dtype)
        _send(stacks, packed)
        return packed
    if any(stack.itemsize > 1 or stack.ndim > 3 for stack in stacks):
        return cupy.concatenate([to_device(stack).ravel() for stack in stacks])
    return _gather([cupy.asarray(stack) for stack in stacks])


def map_batches(work: Callable[[Batch], Result], batches: Sequence[Batch]) -> list[Result]:
    def work_to_the_end(batch: Batch) -> Result:
        """Other streams will read the result, and they do not wait for this one."""
        result = work(batch)
        cupy.cuda.get_current_stream().synchronize()
        return result

    _keep_pool()
    if len(batches) < 2:
        return [work(batch) for batch in batches]
    # The caller's stream may still be writing the input.
    cupy.cuda.get_current_stream().synchronize()
    return list(_stream_threads(cupy.cuda.runtime.getDevice()).map(work_to_the_end, batches))


def healthy() -> bool:
    try:
        cupy.cuda.runtime.deviceSynchronize()
    except cupy.cuda.runtime.CUDARuntimeError:
        return False
    return True


def free_memory() -> None:
    cupy.get_default_memory_pool().free_all_blocks()
    cupy.get_default_pinned_memory_pool().free_all_blocks()


def _send(stacks: Sequence[Array], packed: Array) -> None:
    """Copy host arrays into a flat one on the device, through pinned memory."""
    pinned = cupyx.empty_pinned(packed.size, packed.dtype)
    ends = np.cumsum([stack.size for stack in stacks])
    for stack, part in zip(stacks, np.split(pinned, ends[:-1]), strict=True):
        part.reshape(stack.shape)[...] = stack
    packed.set(pinned)
    # The pinned buffer goes back to its pool on return, so the copy must be over by then.
    cupy.cuda.get_current_stream().synchronize()


def _gather(stacks: Sequence[Array]) -> Array:
    """Join device arrays of bytes in one launch. CuPy would take one for each that is a crop."""
    rows, size = [], 0
    for stack in stacks:
        address, lacking = stack.__cuda_array_interface__["data"][0], (1,) * (3 - stack.ndim)
        rows.append((address, size, *lacking, *stack.shape, *lacking, *stack.strides))
        size += stack.size
    packed = cupy.empty(size, stacks[0].dtype)
    blocks = len(rows), min(blocks_for(size, len(rows) * _GATHERED_A_BLOCK), _MOST_PARTS)
    table = to_device(np.array(rows, np.int64))
    launch("memory.gather", blocks, _GATHER_THREADS, table, packed.view(cupy.uint8))
    return packed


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
