"""The shipped networks in floating point, run by PyTorch or ONNX Runtime."""

import os
from collections import Counter
from collections.abc import Callable
from functools import cache, partial
from importlib import import_module
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import onnx
from onnx import helper, numpy_helper

from gpucad.arrays import Array
from gpucad.networks.runtime import ODDS_UNITS, Network, path_of

# Takes standardised images (n, rows, cols), and gives maps of log-odds by name.
FloatNetwork: TypeAlias = Callable[[Array], dict[str, Array]]


class _Graph(NamedTuple):
    nodes: list[Any]
    constants: dict[str, Array]
    outputs: list[str]


@cache
def in_onnx_runtime(network: Network) -> FloatNetwork:
    """Return a network in float32, on one thread."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    nodes, constants, outputs = _float_graph(network)
    images, *maps = (
        helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None)
        for name in ("images", *outputs)
    )
    weights = [numpy_helper.from_array(values, name) for name, values in constants.items()]
    graph = helper.make_graph(nodes, network, [images], maps, weights)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)

    def run(images: Array) -> dict[str, Array]:
        feed = {"images": images[:, None].astype(np.float32)}
        return dict(zip(outputs, session.run(outputs, feed), strict=True))

    return run


@cache
def in_pytorch(network: Network, device: str = "cpu") -> FloatNetwork:
    """Return a network in float32, or on a GPU in float16. Its maps are tensors."""
    torch = import_module("torch")
    layers = torch.nn.functional
    nodes, constants, outputs = _float_graph(network)

    def placed(values: Array) -> Any:
        tensor = torch.as_tensor(values).to(device, torch.float if device == "cpu" else torch.half)
        return tensor.to(memory_format=torch.channels_last) if tensor.ndim == 4 else tensor

    def operator(node: Any) -> Callable[..., Any]:
        given = {item.name: list(item.ints) for item in node.attribute}
        stride, padding = given.get("strides", 1), given.get("pads", [0])[0]
        operators: dict[str, Callable[..., Any]] = {
            "Conv": partial(layers.conv2d, stride=stride, padding=padding),
            "MaxPool": partial(layers.max_pool2d, kernel_size=3, stride=stride, padding=padding),
            "Resize": lambda source, _scales: layers.interpolate(source, scale_factor=2),
            "Relu": torch.relu_,
            "Add": torch.add,
            "Mul": torch.mul,
        }
        return operators[node.op_type]

    weights = {name: placed(values) for name, values in constants.items()}
    steps = [(operator(node), list(filter(None, node.input)), node.output[0]) for node in nodes]

    def run(images: Array) -> dict[str, Array]:
        tensors = weights | {"images": placed(images[:, None])}
        with torch.inference_mode():
            for apply, sources, name in steps:
                tensors[name] = apply(*(tensors[source] for source in sources))
        return {name: tensors[name] for name in outputs}

    return run


def _float_graph(network: Network) -> _Graph:
    """Undo a network's rounding and saturation.

    Tensors keep their units, less their zero points. One whose zero point is 0 has passed a ReLU.
    """
    graph = onnx.load(path_of(network)).graph
    stored = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    outputs = [output.name for output in graph.output]
    readers = Counter(name for node in graph.node for name in node.input)
    nodes: list[Any] = []
    constants: dict[str, Array] = {}
    # The weights and bias of each convolution that has no ReLU, and other names of tensors.
    linear: dict[str, list[str]] = {}
    same: dict[str, str] = {}

    def constant(values: Array) -> str:
        constants[name := f"constant {len(constants)}"] = np.array(values, np.float32)
        return name

    def add(operator: str, inputs: list[str], name: str, attributes: Any = ()) -> str:
        nodes.append(helper.make_node(operator, [same.get(one, one) for one in inputs], [name]))
        nodes[-1].attribute.extend(attributes)
        return name

    def scaled(source: str, factor: float) -> str:
        """Scale a convolution's weights in place of its result, as any exporter would."""
        if factor != 1 and (source not in linear or readers[source] > 1):
            return add("Mul", [source, constant(factor)], f"scaled {len(nodes)}")
        for name in linear.get(source, ()):
            constants[name] *= factor
        return source

    for node in graph.node:
        (source, *rest), name = node.input, node.output[0]
        if node.op_type == "QLinearConv":
            in_scale, in_zero, weights, scales, _, scale, zero, bias = (stored[n] for n in rest)
            gain = in_scale * scales / scale / (ODDS_UNITS if name in outputs else 1)
            if source == "images":
                source = add("Add", [source, constant(-float(in_zero))], "centred")
            filters = [constant(weights * np.reshape(gain, (-1, 1, 1, 1))), constant(bias * gain)]
            total = add("Conv", [source, *filters], name if zero else f"{name} sum", node.attribute)
            if zero:
                linear[name] = filters
            else:
                add("Relu", [total], name)
        elif node.op_type == "DequantizeLinear":
            same[name] = scaled(same.get(source, source), stored[rest[0]].item())
        elif node.op_type == "QuantizeLinear":
            total = scaled(source, 1 / stored[rest[0]].item())
            same[name] = total if stored[rest[1]] else add("Relu", [total], name)
        else:
            inputs = [constant(stored[one]) if one in stored else one for one in node.input]
            add(node.op_type, inputs, name, node.attribute)
    return _Graph(nodes, constants, outputs)
