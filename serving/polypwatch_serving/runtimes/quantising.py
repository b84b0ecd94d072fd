"""Turn a transformer's products to int8 in an OpenVINO model. They take most of its time.

Each token is scaled by its own largest value as it runs. So no sample frames are needed, and the
few huge tokens of DINOv2 do not drown the rest, as they would under one scale for the whole tensor.
The operations follow the patterns that OpenVINO lowers to integer kernels.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from openvino import Model
from openvino import opset13 as op

from polypwatch.contract import Array

Product = Callable[[Any, Array], Any]

_FIRST_BLOCK = 4  # linear layers
_FIRST_MLP = slice(2, 4)
_STEPS = 127
_TINY = np.float32(1e-12)


def quantise(model: Model, bfloat16: bool) -> None:
    """Beside bfloat16, which is fast already, the first block and the head stay as they are.

    So does all of a network that is not a transformer.
    """
    nodes = model.get_ordered_ops()
    layers = list(filter(_is_linear, nodes))
    if bfloat16:
        for layer in layers[_FIRST_BLOCK:]:
            _replace_linear(layer, by_matrix)
    elif layers:
        for layer in layers:
            _replace_linear(layer, centred if layer in layers[_FIRST_MLP] else by_convolution)
        for node in nodes[nodes.index(layers[-1]) :]:  # the head, and not the patches' embedding
            if _has_weights(node, "Convolution"):
                _replace_convolution(node)


def by_matrix(tokens: Any, weights: Array) -> Any:
    """`[1, tokens, inputs]` times `[inputs, outputs]`, in int8."""
    rounded, largest = _round_values(tokens, [2])
    return op.multiply(op.matmul(rounded, _scaled(*_round_weights(weights)), False, False), largest)


def by_convolution(tokens: Any, weights: Array) -> Any:
    """The same product. With AVX2 alone, only this form has a kernel that is faster than FP32."""
    rounded, largest = _round_values(tokens, [2])
    strip = op.transpose(op.reshape(rounded, [1, *rounded.shape], False), [0, 3, 1, 2])
    filters = _filters(weights.T[:, :, None, None])
    result = op.convolution(strip, filters, [1, 1], [0, 0], [0, 0], [1, 1])
    rows = op.reshape(op.transpose(result, [0, 2, 3, 1]), [1, -1, weights.shape[1]], False)
    return op.multiply(rows, largest)


def centred(tokens: Any, weights: Array) -> Any:
    """The same again, for the first block's MLP, where a few channels are huge in every token.

    The mean token stays in FP32. The hidden channels are also scaled by how much each matters.
    """
    mean = op.reduce_mean(tokens, [1], keep_dims=True)
    exact = op.matmul(mean, weights, False, False)
    rest = op.subtract(tokens, mean)
    if len(weights) > weights.shape[1]:
        norms = np.maximum(np.linalg.norm(weights, axis=1), _TINY)
        rest = op.multiply(rest, norms[None, None])
        weights = weights / norms[:, None]
    return op.add(by_convolution(rest, weights), exact)


def _is_linear(node: Any) -> bool:
    return _has_weights(node, "MatMul") and len(node.input_value(0).get_shape()) == 3


def _has_weights(node: Any, kind: str) -> bool:
    return bool(
        node.get_type_name() == kind
        and node.input_value(1).get_node().get_type_name() == "Constant"
    )


def _weights(node: Any) -> Array:
    return np.asarray(node.input_value(1).get_node().get_data())


def _replace_linear(node: Any, product: Product) -> None:
    node.output(0).replace(product(node.input_value(0), _weights(node)).output(0))


def _replace_convolution(node: Any) -> None:
    """One scale serves the whole map, since a filter spans several points."""
    rounded, largest = _round_values(node.input_value(0), [1, 2, 3])
    layout = {
        key: node.get_attributes()[key]
        for key in ("strides", "pads_begin", "pads_end", "dilations")
    }
    result = op.convolution(rounded, _filters(_weights(node)), **layout)
    node.output(0).replace(op.multiply(result, largest).output(0))


def _round_values(values: Any, axes: list[int]) -> tuple[Any, Any]:
    """The values as shares of their largest along `axes`, and that largest."""
    low = np.float32(-1 - 1 / _STEPS)
    high = np.float32(1)
    largest = op.maximum(op.reduce_max(op.abs(values), axes, keep_dims=True), _TINY)
    return op.fake_quantize(op.divide(values, largest), low, high, low, high, levels=256), largest


def _round_weights(weights: Array) -> tuple[Array, Array]:
    """Of `[inputs, outputs, ...]`, with a step for each output.

    Two neighbours share the range: a CPU without VNNI adds their products in 16 bits.
    """
    pairs = np.add.reduceat(abs(weights), np.arange(0, len(weights), 2))
    others = (0, *range(2, weights.ndim))
    step = np.maximum(pairs.max(axis=others, keepdims=True), _TINY) / _STEPS
    return np.round(weights / step).astype(np.int8), step


def _filters(weights: Array) -> Any:
    """A convolution's `[outputs, inputs, height, width]`, rounded."""
    whole, step = _round_weights(weights.swapaxes(0, 1))
    return _scaled(whole.swapaxes(0, 1).copy(), step.swapaxes(0, 1).copy())


def _scaled(whole: Array, step: Array) -> Any:
    return op.multiply(op.convert(op.constant(whole), "f32"), step)
