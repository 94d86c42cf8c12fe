"""Reading an 8-bit ONNX graph as the layers that network.cu can run."""

from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import onnx
from onnx import helper, numpy_helper

from gpucad.arrays import Array

# The value that an attribute must have, then the one that ONNX gives it when it is left out.
_FIXED: dict[str, dict[str, tuple[Any, Any]]] = {
    "QLinearConv": {"group": (1, 1), "dilations": ([1, 1], [1, 1])},
    "MaxPool": {
        "kernel_shape": ([3, 3], None),
        "strides": ([2, 2], None),
        "pads": ([1, 1, 1, 1], None),
        "dilations": ([1, 1], [1, 1]),
        "ceil_mode": (0, 0),
    },
    "Resize": {
        "mode": (b"nearest", b"nearest"),
        "coordinate_transformation_mode": (b"asymmetric", None),
        "nearest_mode": (b"floor", None),
    },
}


@dataclass(frozen=True)
class Sum:
    """``source × scale + other × other_scale + offset``, saturated."""

    source: str
    other: str
    scale: int
    other_scale: int
    offset: int

    def swapped(self) -> "Sum":
        return Sum(self.other, self.source, self.other_scale, self.scale, self.offset)


@dataclass(frozen=True, eq=False)
class Convolution:
    """Filters shaped (filters, channels, side, side), and the sum that their result goes into."""

    source: str
    weights: Array
    bias: Array
    scales: Array
    stride: int
    source_zero: int
    zero: int
    then: Sum | None = None


@dataclass(frozen=True)
class MaxPool:
    source: str


@dataclass(frozen=True)
class Enlargement:
    source: str


Layer: TypeAlias = Convolution | Sum | MaxPool | Enlargement


def read_layers(network: Path) -> tuple[dict[str, Layer], dict[str, int]]:
    """Return the layers in order, by the tensor that each makes, and each output's channels."""
    graph = onnx.load_model_from_string(network.read_bytes()).graph
    constants = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    makers = {node.output[0]: node for node in graph.node}
    layers: dict[str, Layer] = {}
    channels = {"images": 1}
    for name, node in makers.items():
        if node.op_type == "Constant":
            constants[name] = numpy_helper.to_array(node.attribute[0].t)
        elif node.op_type not in {"DequantizeLinear", "Add"}:  # read with their QuantizeLinear
            layer = layers[name] = _layer(node, constants, makers)
            is_convolution = isinstance(layer, Convolution)
            channels[name] = (
                len(constants[node.input[3]]) if is_convolution else channels[layer.source]
            )
    outputs = {output.name: channels[output.name] for output in graph.output}
    return _fuse_sums(layers, outputs), outputs


def sources(layer: Layer) -> list[str]:
    """Name the tensors that a layer reads."""
    total = layer.then if isinstance(layer, Convolution) else layer
    return [layer.source, total.other] if isinstance(total, Sum) else [layer.source]


def _layer(node: Any, constants: dict[str, Array], makers: dict[str, Any]) -> Layer:
    given = {item.name: helper.get_attribute_value(item) for item in node.attribute}
    for attribute, (needed, default) in _FIXED.get(node.op_type, {}).items():
        _require(given.get(attribute, default) == needed, node, f"{attribute} = {needed}")
    _require(node.op_type == "QLinearConv" or "images" not in node.input, node, "a layer before it")
    match node.op_type:
        case "QLinearConv":
            return _convolution(node, given, constants)
        case "MaxPool":
            return MaxPool(node.input[0])
        case "Resize":
            _require(
                np.array_equal(constants.get(node.input[2], []), [1, 1, 2, 2]), node, "scale 2"
            )
            return Enlargement(node.input[0])
        case "QuantizeLinear":
            return _sum(node, constants, makers)
    raise ValueError(f"the CUDA backend cannot run {node.op_type}")


def _convolution(node: Any, given: dict[str, Any], constants: dict[str, Array]) -> Convolution:
    in_scale, in_zero, weights, weight_scales, weight_zeros, scale, zero, bias = (
        constants[name] for name in node.input[1:]
    )
    side, (stride, column_stride) = weights.shape[2], given.get("strides", [1, 1])
    _require(weights.shape[3] == side and side in {1, 3, 5, 7}, node, "an odd square up to 7")
    _require(given.get("pads", [0] * 4) == [side // 2] * 4, node, "padding of half its side")
    _require(stride == column_stride, node, "equal strides")
    _require(weights.dtype == np.int8 and not weight_zeros.any(), node, "weights centred on 0")
    scales = np.broadcast_to(in_scale * weight_scales / scale, len(weights))
    return Convolution(node.input[0], weights, bias, scales, stride, in_zero.item(), zero.item())


def _sum(node: Any, constants: dict[str, Array], makers: dict[str, Any]) -> Sum:
    addition = makers[node.input[0]]
    _require(addition.op_type == "Add", node, "an Add before it")
    terms = [makers[name].input for name in addition.input]
    scale, offset = (constants[name].item() for name in node.input[1:])
    ratios = [constants[term[1]].item() / scale for term in terms]
    _require(all(ratio.is_integer() for ratio in ratios), node, "whole ratios of scales")
    offset -= sum(r * constants[term[2]].item() for r, term in zip(ratios, terms, strict=True))
    return Sum(terms[0][0], terms[1][0], int(ratios[0]), int(ratios[1]), int(offset))


def _fuse_sums(layers: dict[str, Layer], outputs: dict[str, int]) -> dict[str, Layer]:
    """Move each convolution that only a sum reads to that sum's place, to do both at once."""
    readers = Counter([*outputs, *(name for layer in layers.values() for name in sources(layer))])
    fused = dict(layers)
    for name, layer in layers.items():
        for total in (layer, layer.swapped()) if isinstance(layer, Sum) else ():
            maker = layers.get(total.source)
            if isinstance(maker, Convolution) and readers[total.source] == 1:
                del fused[total.source]
                fused[name] = replace(maker, then=total)
                break
    return fused


def _require(holds: bool, node: Any, what: str) -> None:
    if not holds:
        raise ValueError(f"the CUDA backend runs {node.op_type} only with {what}")
