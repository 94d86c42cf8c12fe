"""The network runtime on both backends, against plain integer arithmetic."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from network_reference import Graph, probe, small_resnet

import gpucad
from cpu_fallback import network as cpu_network
from gpucad import backend as backends
from gpucad.phantoms import speckle

SHIPPED = sorted(Path(gpucad.__file__).parent.rglob("*.onnx"))


def noise(*shape):
    return np.random.default_rng(0).integers(0, 256, shape, np.uint8)


def check(backend, graph, outputs, images, folder):
    found = backend.run_network(graph.save(folder / "net.onnx", outputs), backend.to_device(images))
    expected = graph.expected(images, outputs)
    assert list(found) == list(expected)
    for name, values in expected.items():
        np.testing.assert_array_equal(backend.to_host(found[name]), values, strict=True)
    return expected


def test_a_residual_network_is_exact(backend, tmp_path):
    expected = check(backend, *small_resnet(1, 64), noise(3, 16, 48), tmp_path)
    assert all(len(np.unique(values)) > 50 for values in expected.values())


@settings(max_examples=12)
@given(seed=st.integers(0, 2**32))
def test_random_graphs_are_exact(backend, tmp_path_factory, seed):
    rng = np.random.default_rng(seed)

    def pick(*choices):
        return choices[rng.integers(len(choices))]

    graph = Graph(seed, zero=pick(0, 128))
    last = graph.conv(graph.images, pick(5, 16, 32), pick(1, 3, 7), 2, pick(0, 128))
    for _ in range(4):
        kind = pick("conv", "conv", "pool", "enlarge", "residual", "sum")
        if kind == "conv":
            side = pick(1, 3, 3, 7) if last.channels <= 16 else pick(1, 3)
            shape = pick(1, 16, 24, 48, 64), side, pick(1, 2)
            last = graph.conv(last, *shape, pick(0, 128), extreme=pick(False, True))
        elif kind == "pool":
            last = graph.pool(last)
        elif kind == "enlarge":
            last = graph.enlarge(graph.pool(last))
        else:
            branch = graph.conv(last, last.channels, 1, zero=128) if kind == "residual" else last
            pair = pick((branch, last), (last, branch))
            last = graph.add(*pair, (pick(1, 2), pick(1, 2)), pick(0, 128))
    outputs = list(dict.fromkeys([last, pick(*graph.tensors)]))
    images = noise(pick(1, 3), 16, pick(16, 32))
    check(backend, graph, outputs, images, tmp_path_factory.mktemp("graph"))


def test_bright_images_do_not_overflow_16_bit_pairs(backend, tmp_path):
    graph = Graph(0)
    first = graph.conv(graph.images, 16, 3, 2, extreme=True)
    bright = graph.add(first, first, (2, 2), 128)
    outputs = [bright, graph.conv(bright, 16, zero=128, extreme=True)]
    expected = check(backend, graph, outputs, noise(1, 16, 16) | 0xF0, tmp_path)
    assert (expected[bright.name] == 255).mean() > 0.5


@pytest.mark.parametrize("count", [0, 5])
def test_any_number_of_images_goes_through_in_passes(backend, tmp_path, monkeypatch, count):
    if backend.NAME == "cuda":
        monkeypatch.setattr("gpucad.cuda.network.PIXELS_A_PASS", 2 * 16 * 16)
    monkeypatch.setattr(cpu_network, "PIXELS_A_CALL", 2 * 16 * 16)
    check(backend, *small_resnet(2, 16), noise(count, 16, 16), tmp_path)


@pytest.mark.parametrize("architecture", [700, 750])
def test_older_cards_give_the_same(cuda, tmp_path, monkeypatch, architecture):
    from gpucad.cuda import network

    def launch(*arguments, right=network.launch):
        right(*arguments, defines=(f"ARCHITECTURE={architecture}",))

    monkeypatch.setattr(network, "launch", launch)
    graph = Graph(3)
    head = graph.conv(graph.conv(graph.images, 32, 3, 2, zero=128), 16, 3, 2)
    check(cuda, graph, [head], noise(1, 16, 16), tmp_path)


@pytest.mark.parametrize("path", SHIPPED, ids=lambda path: path.name)
def test_a_shipped_network_is_the_same_on_both_backends(cpu, cuda, path):
    from gpucad.cuda.network import run_network

    images = speckle((1, 32, 32))
    found = run_network(path, cuda.to_device(images))
    for name, values in cpu.run_network(path, images).items():
        np.testing.assert_array_equal(found[name].get(), values, strict=True)


def test_residual_sums_cost_no_launch_and_constants_are_uploaded_once(cuda, traffic, tmp_path):
    graph, outputs = small_resnet(4, 16)
    path, images = graph.save(tmp_path / "net.onnx", outputs), cuda.to_device(noise(2, 16, 16))
    cuda.run_network(path, images)
    traffic.clear()
    cuda.run_network(path, images)
    sums = sum(node.op_type == "Add" for node in graph.nodes)
    gathering_windows = 1
    assert traffic == {"launches": len(graph.tensors) - sums + gathering_windows}


@pytest.mark.parametrize(
    ("operator", "attribute", "value"),
    [
        ("QLinearConv", "pads", [0] * 4),
        ("MaxPool", "strides", [1, 1]),
        ("Resize", "mode", "linear"),
    ],
)
def test_the_gpu_refuses_what_its_kernels_would_get_wrong(
    cuda, tmp_path, operator, attribute, value
):
    graph, outputs = small_resnet(0, 16)
    node = next(node for node in graph.nodes if node.op_type == operator)
    given = next(item for item in node.attribute if item.name == attribute)
    given.CopyFrom(onnx.helper.make_attribute(attribute, value))
    with pytest.raises(ValueError, match=f"runs {operator} only with"):
        cuda.run_network(
            graph.save(tmp_path / "net.onnx", outputs), cuda.to_device(noise(1, 16, 16))
        )


def test_the_probe_expects_what_integer_arithmetic_gives():
    graph, outputs = probe()
    assert cpu_network.passes_probe(lambda _, images: graph.expected(images, outputs))


def test_a_processor_that_fails_the_probe_runs_no_network(cpu, monkeypatch):
    monkeypatch.setattr(cpu_network, "PROBE_CHECKSUM", 0)
    cpu_network._check_arithmetic.cache_clear()
    with pytest.raises(RuntimeError, match="not exact on this processor"):
        cpu.run_network(cpu_network.PROBE, noise(1, 16, 16))


def test_a_gpu_that_fails_the_probe_stops_the_run(cuda, monkeypatch):
    def off_by_one(*arguments, right=cuda.run_network):
        return {name: values ^ 1 for name, values in right(*arguments).items()}

    monkeypatch.setattr(cuda, "run_network", off_by_one)
    backends._cuda_backend.cache_clear()
    with pytest.raises(gpucad.BackendError, match="differ from the CPU's"):
        backends.select_backend("auto")


QUIET_AND_FORKED = """
import os, resource, sys
import numpy as np
from cpu_fallback.network import PROBE, _run, passes_probe, run_network

def threads():
    return len(os.listdir("/proc/self/task"))

def peak_mib():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024

assert "onnxruntime" not in sys.modules
before = threads()
run_network(PROBE, np.zeros((1, 320, 320), np.uint8))
assert threads() == before
start = peak_mib()
for rows, cols in np.ndindex(20, 20):
    run_network(PROBE, np.zeros((1, 16 * rows + 16, 16 * cols + 16), np.uint8))
assert peak_mib() < start + 16
if not os.fork():
    os._exit(0 if passes_probe(_run) else 1)
assert os.wait()[1] == 0
"""


@pytest.mark.skipif(sys.platform != "linux", reason="it counts threads in /proc")
def test_the_cpu_runtime_leaves_no_thread_file_message_or_growing_memory(tmp_path):
    inherited = {k: v for k, v in os.environ.items() if not k.startswith(("ORT_", "XDG_"))}
    environment = inherited | {"HOME": str(tmp_path), "PYTHONPATH": os.pathsep.join(sys.path)}
    command = [sys.executable, "-c", QUIET_AND_FORKED]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
    assert not [path for path in tmp_path.rglob("*") if "numba" not in str(path) and path.is_file()]
