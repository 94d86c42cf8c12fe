"""Random graphs of the networks' operators, each with its meaning in plain integer NumPy.

Run this file to write cpu_fallback/probe.onnx and print its checksum.
"""

import zlib
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import onnx
from numpy.lib.stride_tricks import sliding_window_view
from onnx import helper, numpy_helper


class Tensor(NamedTuple):
    name: str
    channels: int
    zero: int
    compute: Callable  # from the int64 tensors before it, by name


def windows(values, kernel, stride, padding):
    reach = kernel // 2
    padded = np.pad(values, [(0, 0)] * 2 + [(reach, reach)] * 2, constant_values=padding)
    return sliding_window_view(padded, (kernel, kernel), axis=(2, 3))[:, :, ::stride, ::stride]


def shift_to_even(values, bits):
    quotient, remainder = np.divmod(values, 2**bits)
    return quotient + (2 * remainder + quotient % 2 > 2**bits)


class Graph:
    def __init__(self, seed, zero=0):
        self.rng = np.random.default_rng(seed)
        self.nodes, self.constants, self.tensors = [], [], []
        self.images = Tensor("images", 1, zero, None)

    def conv(self, source, filters, kernel=3, stride=1, zero=0, extreme=False):
        """`extreme` takes the largest weights, whose pairs come nearest to overflowing 16 bits."""
        weights = self.rng.integers(-63, 64, (filters, source.channels, kernel, kernel))
        if extreme:
            weights[::3], weights[1::3] = 63, -63
        spread = np.sqrt(weights[0].size) * 36 * (np.sqrt(weights[0].size) if extreme else 1)
        bits = np.minimum(int(np.log2(spread)) + self.rng.integers(0, 3, filters), 16)
        bias = self.rng.integers(-20, 60, filters) * 2**bits + self.rng.integers(0, 2**bits)

        def compute(known):
            patches = windows(known[source.name] - source.zero, kernel, stride, 0)
            sums = np.tensordot(patches, weights, [(1, 4, 5), (1, 2, 3)]) + bias
            return np.clip(shift_to_even(sums, bits) + zero, 0, 255).transpose(0, 3, 1, 2)

        inputs = [
            source.name,
            *self._quantisation(1, source.zero),
            self._constant(weights, np.int8),
            self._constant(2.0**-bits, np.float32),
            self._constant(np.zeros(filters), np.int8),
            *self._quantisation(1, zero),
            self._constant(bias, np.int32),
        ]
        shape = {"kernel_shape": [kernel] * 2, "strides": [stride] * 2, "pads": [kernel // 2] * 4}
        return self._tensor(self._node("QLinearConv", inputs, **shape), filters, zero, compute)

    def pool(self, source):
        def compute(known):
            return windows(known[source.name], 3, 2, 0).max(axis=(4, 5))

        name = self._node(
            "MaxPool", [source.name], kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4
        )
        return self._tensor(name, source.channels, source.zero, compute)

    def enlarge(self, source):
        def compute(known):
            return known[source.name].repeat(2, axis=2).repeat(2, axis=3)

        inputs = [source.name, "", self._constant([1, 1, 2, 2], np.float32)]
        rule = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
        name = self._node("Resize", inputs, mode="nearest", **rule)
        return self._tensor(name, source.channels, source.zero, compute)

    def add(self, first, second, scales=(1, 1), zero=0):
        terms = list(zip((first, second), scales, strict=True))

        def compute(known):
            return np.clip(sum(s * (known[t.name] - t.zero) for t, s in terms) + zero, 0, 255)

        real = [
            self._node("DequantizeLinear", [t.name, *self._quantisation(s, t.zero)])
            for t, s in terms
        ]
        name = self._node("QuantizeLinear", [self._node("Add", real), *self._quantisation(1, zero)])
        return self._tensor(name, first.channels, zero, compute)

    def expected(self, images, outputs):
        known = {"images": images[:, None].astype(np.int64)}
        for tensor in self.tensors:
            known[tensor.name] = tensor.compute(known)
        return {tensor.name: known[tensor.name].astype(np.uint8) for tensor in outputs}

    def save(self, path, outputs):
        def described(tensor):
            sides = [f"{tensor.name}_rows", f"{tensor.name}_cols"]
            shape = ["n", tensor.channels, *sides]
            return helper.make_tensor_value_info(tensor.name, onnx.TensorProto.UINT8, shape)

        ends = [described(self.images)], [described(tensor) for tensor in outputs]
        graph = helper.make_graph(self.nodes, "random", *ends, self.constants)
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
        onnx.save(model, path)
        return path

    def _constant(self, values, dtype):
        name = f"c{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.asarray(values, dtype), name))
        return name

    def _quantisation(self, scale, zero):
        return self._constant(scale, np.float32), self._constant(zero, np.uint8)

    def _node(self, operator, inputs, **attributes):
        name = f"t{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, inputs, [name], **attributes))
        return name

    def _tensor(self, *fields):
        self.tensors.append(Tensor(*fields))
        return self.tensors[-1]


def small_resnet(seed, width):
    """A stem, a residual block, a strided block and a decoder: the graph and its outputs."""
    graph = Graph(seed)
    stem = graph.conv(graph.images, width, 7, 2)
    pooled = graph.pool(stem)
    fine = graph.add(graph.conv(graph.conv(pooled, width), width, zero=128), pooled, (2, 1))
    inner = graph.conv(graph.conv(fine, 2 * width, 3, 2), 2 * width, 1, zero=128)
    coarse = graph.add(inner, graph.conv(fine, 2 * width, 1, 2, zero=128), (1, 2))
    lateral = graph.conv(fine, 16, 1, zero=128)
    merged = graph.add(graph.enlarge(graph.conv(coarse, 16, 1)), lateral, zero=128)
    head = graph.conv(graph.enlarge(merged), 3, zero=128)
    return graph, [head, coarse, graph.conv(stem, 6, zero=128, extreme=True)]


def probe():
    return small_resnet(0, 16)


if __name__ == "__main__":
    from cpu_fallback.network import PROBE, PROBE_IMAGES

    graph, outputs = probe()
    graph.save(PROBE, outputs)
    expected = graph.expected(PROBE_IMAGES, outputs)
    print(hex(zlib.crc32(b"".join(expected[name].tobytes() for name in sorted(expected)))))
