"""Writing a fitted network as an 8-bit integer ONNX graph.

Each tensor counts in a unit of its own, which is folded into the weights. So every scale in the
graph is a power of two, and any runtime that rounds ties to even gives the same bytes.
"""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
import onnx
import torch
from onnx import TensorProto, helper, numpy_helper

from gpucad.networks.runtime import ODDS_UNITS

from .resnet import INPUT_UNIT, wire

# AVX2 adds two products in 16 bits: 2 × 255 × 63 cannot saturate.
LARGEST_WEIGHT = 63
# The share of a tensor's values that may be clipped, to leave finer steps for the rest.
CLIPPED = 2e-5


def export(network, images, path):
    """Write ``network``, with units that suit its activations on these uint8 images."""
    ranges = _Ranges(network.eval())
    with torch.no_grad():
        wire(ranges, network.form, (images[:, None].float() - 128) / INPUT_UNIT)
    graph = _Graph(network, {name: top / 255 for name, top in ranges.tops.items()})
    maps = wire(graph, network.form, _Tensor("images", 1 / INPUT_UNIT, 128))

    def declare(name, channels):
        shape = ["n", channels, f"{name}_rows", f"{name}_cols"]
        return helper.make_tensor_value_info(name, TensorProto.UINT8, shape)

    outputs = [declare(name, network.heads[name].out_channels) for name in maps]
    body = helper.make_graph(
        graph.nodes, network.form, [declare("images", 1)], outputs, graph.constants
    )
    model = helper.make_model(body, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    onnx.checker.check_model(model)
    onnx.save(model, path)


class _Ranges:
    """Runs the float network, and notes how large each stream's values get."""

    def __init__(self, network):
        self.network, self.tops = network, defaultdict(float)
        self.pool, self.double, self.head = network.pool, network.double, network.head

    def convolve(self, name, x, stream=None, signed=False):
        return self._noted(stream or name, self.network.convolve(name, x, stream, signed))

    def add(self, one, other, stream):
        return self._noted(stream, self.network.add(one, other, stream))

    def _noted(self, name, x):
        top = np.quantile(x.abs().numpy().ravel()[::7], 1 - CLIPPED)
        self.tops[name] = max(self.tops[name], float(top))
        return x


@dataclass(frozen=True)
class _Tensor:
    """A uint8 tensor of the graph, whose real value is ``unit`` × (stored − ``zero``)."""

    name: str
    unit: float
    zero: int


class _Graph:
    """Writes each operation as ONNX nodes."""

    def __init__(self, network, units):
        self.network, self.units, self.nodes, self.constants = network, units, [], []

    def convolve(self, name, x, stream=None, signed=False):
        layer = torch.nn.utils.fuse_conv_bn_eval(*self.network.layers[name])
        # A signed tensor spans twice the range in the same 8 bits.
        unit = self.units[stream or name] * (2 if signed else 1)
        return self._convolution(layer, x, _Tensor(name, unit, 128 if signed else 0))

    def head(self, name, x):
        return self._convolution(self.network.heads[name], x, _Tensor(name, 1 / ODDS_UNITS, 128))

    def add(self, one, other, stream):
        unit = self.units[stream]
        terms = [
            self._node("DequantizeLinear", [x.name, *self._scale(round(x.unit / unit), x.zero)])
            for x in (one, other)
        ]
        total = self._node("QuantizeLinear", [self._node("Add", terms), *self._scale(1, 0)])
        return _Tensor(total, unit, 0)

    def pool(self, x):
        name = self._node("MaxPool", [x.name], kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
        return _Tensor(name, x.unit, x.zero)

    def double(self, x):
        inputs = [x.name, "", self._constant(np.float32([1, 1, 2, 2]))]
        nearest = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
        return _Tensor(self._node("Resize", inputs, mode="nearest", **nearest), x.unit, x.zero)

    def _convolution(self, layer, x, y):
        weights = layer.weight.detach().double().numpy() * x.unit / y.unit
        largest = np.abs(weights).max(axis=(1, 2, 3)).clip(2.0**-12)
        steps = 2 ** np.ceil(np.log2(largest / LARGEST_WEIGHT))
        whole = _rounded(weights / steps[:, None, None, None])
        bias = np.rint(layer.bias.detach().double().numpy() / y.unit / steps)
        filters = whole.astype(np.int8), np.float32(steps), np.zeros(len(steps), np.int8)
        inputs = [x.name, *self._scale(1, x.zero), *map(self._constant, filters)]
        inputs += [*self._scale(1, y.zero), self._constant(bias.astype(np.int32))]
        shape = {"kernel_shape": layer.kernel_size, "strides": layer.stride}
        self._node("QLinearConv", inputs, y.name, pads=2 * layer.padding, **shape)
        return y

    def _scale(self, scale, zero):
        return self._constant(np.float32(scale)), self._constant(np.uint8(zero))

    def _constant(self, value):
        self.constants.append(numpy_helper.from_array(np.asarray(value), f"c{len(self.constants)}"))
        return self.constants[-1].name

    def _node(self, kind, inputs, output=None, **attributes):
        output = output or f"t{len(self.nodes)}"
        self.nodes.append(helper.make_node(kind, inputs, [output], **attributes))
        return output


def _rounded(weights):
    """Round so that each small filter keeps its sum: neighbouring cells err together."""
    taps = weights.reshape(*weights.shape[:2], -1)
    whole = np.rint(taps)
    excess = np.rint((whole - taps).sum(axis=-1, keepdims=True))
    rank = ((taps - whole) * np.sign(excess)).argsort(axis=-1).argsort(axis=-1)
    whole -= np.sign(excess) * (rank < np.abs(excess))
    return whole.clip(-LARGEST_WEIGHT, LARGEST_WEIGHT).reshape(weights.shape)
