import sys
from types import SimpleNamespace

import numpy as np
import pytest

import gpucad
from gpucad import backend


@pytest.fixture
def broken_driver(monkeypatch):
    def count():
        raise RuntimeError("cudaErrorInsufficientDriver:\nthe driver is too old")

    cupy = SimpleNamespace(cuda=SimpleNamespace(runtime=SimpleNamespace(getDeviceCount=count)))
    cupy.__spec__ = object()
    monkeypatch.setitem(sys.modules, "cupy", cupy)


def test_without_a_gpu_auto_takes_the_cpu_and_cuda_never_does(broken_driver, monkeypatch):
    monkeypatch.setattr(backend, "_has_device_file", lambda: False)
    assert backend.select_backend("auto").NAME == "cpu"
    with pytest.raises(gpucad.BackendError, match="found no GPU"):
        backend.select_backend("cuda")


def test_an_unusable_gpu_stops_auto_with_the_cause(broken_driver, monkeypatch):
    monkeypatch.setattr(backend, "_has_device_file", lambda: True)
    with pytest.raises(gpucad.BackendError, match=r"unusable \(.*driver is too old\)"):
        backend.select_backend("auto")
    assert backend.select_backend("cpu").NAME == "cpu"


def test_a_gpu_that_miscounts_stops_the_run(cuda, monkeypatch):
    right = cuda.texture_sums
    monkeypatch.setattr(cuda, "texture_sums", lambda *arguments: right(*arguments) + 1)
    backend._cuda_backend.cache_clear()
    with pytest.raises(gpucad.BackendError, match="differ from the CPU's"):
        backend.select_backend("auto")


def test_the_gpu_s_reciprocal_is_exact_for_every_level(cpu, cuda):
    # Each 3×3 block has one l3l3 at its centre: four times its middle, plus its corners and sides.
    levels = np.arange(16 * 255 + 1)
    middle = np.minimum(levels // 4, 255)
    sides = np.minimum((levels - 4 * middle) // 2, 4 * 255)
    corners = levels - 4 * middle - 2 * sides
    blocks = np.zeros((len(levels), 3, 3), np.uint8)
    blocks[:, 1, 1] = middle
    blocks[:, [0, 1, 1, 2], [1, 0, 2, 1]] = (sides[:, None] + np.arange(4)) // 4
    blocks[:, [0, 0, 2, 2], [0, 2, 0, 2]] = (corners[:, None] + np.arange(4)) // 4
    np.testing.assert_array_equal((blocks * np.outer([1, 2, 1], [1, 2, 1])).sum((1, 2)), levels)
    image = np.resize(blocks, (64, 64, 3, 3)).swapaxes(1, 2).reshape(1, 192, 192)
    padded = np.pad(image, ((0, 0), (4, 4), (4, 4)))
    np.testing.assert_array_equal(
        cuda.laws_maps(cuda.to_device(padded)).get(), cpu.laws_maps(padded)
    )
