"""The GPU's memory pool, and the emulator's counts of what crosses to it."""

import sys
from types import SimpleNamespace

import numpy as np
import pytest


class PlainResource:
    pass


@pytest.fixture
def rmm(cuda, monkeypatch):
    """What importing cuML or cuDF does: CuPy allocates through RMM, which has no pool."""
    before = cuda.xp.cuda.get_allocator()
    hook = SimpleNamespace(rmm_cupy_allocator=lambda size: before(size))
    resources = SimpleNamespace(
        CudaMemoryResource=PlainResource, get_current_device_resource=PlainResource
    )
    monkeypatch.setitem(sys.modules, "rmm.allocators.cupy", hook)
    monkeypatch.setitem(sys.modules, "rmm.mr", resources)
    cuda.xp.cuda.set_allocator(hook.rmm_cupy_allocator)
    yield resources
    cuda.xp.cuda.set_allocator(before)


@pytest.mark.parametrize("start", ["pack", "to_device"])
def test_work_returns_to_the_pool_after_rapids_is_imported(cuda, rmm, start):
    getattr(cuda, start)(np.zeros((2, 3), np.uint8))
    assert cuda.xp.cuda.get_allocator() == cuda.xp.get_default_memory_pool().malloc


def test_the_stream_threads_use_the_pool_too(cuda, rmm):
    used = cuda.map_batches(lambda _: cuda.xp.cuda.get_allocator(), range(4))
    assert used == [cuda.xp.get_default_memory_pool().malloc] * 4


def test_a_resource_that_the_user_chose_is_kept(cuda, rmm):
    rmm.get_current_device_resource = object
    chosen = cuda.xp.cuda.get_allocator()
    cuda.to_device(np.zeros(3))
    assert cuda.xp.cuda.get_allocator() is chosen


def test_traffic_is_counted(cuda, traffic):
    pixels = cuda.pack([np.zeros((1, 9, 10), np.uint8)])
    cuda.to_host(cuda.to_device(pixels)[:7])
    assert traffic == {"uploads": 1, "uploaded bytes": 90, "downloads": 1, "downloaded bytes": 7}
