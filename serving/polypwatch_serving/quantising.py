"""Turn a transformer's linear layers to int8 in an OpenVINO model. They take most of its time.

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

_FIRST_BLOCK = 4  # its layers stay as they are, since they would more than double the error
_STEPS = 127
_TINY = np.float32(1e-12)


def quantise(model: Model, product: Product, spared: int = _FIRST_BLOCK) -> None:
    low, high = np.float32(-1 - 1 / _STEPS), np.float32(1)
    for node in list(filter(_is_linear, model.get_ordered_ops()))[spared:]:
        tokens, weights = node.input_value(0), node.input_value(1).get_node().get_data()
        largest = op.maximum(op.reduce_max(op.abs(tokens), [2], keep_dims=True), _TINY)
        rounded = op.fake_quantize(op.divide(tokens, largest), low, high, low, high, levels=256)
        node.output(0).replace(op.multiply(product(rounded, weights), largest).output(0))


def _is_linear(node: Any) -> bool:
    return (
        node.get_type_name() == "MatMul"
        and len(node.input_value(0).get_shape()) == 3
        and node.input_value(1).get_node().get_type_name() == "Constant"
    )


def by_matrix(tokens: Any, weights: Array) -> Any:
    return op.matmul(tokens, _scaled(*_rounded(weights)), False, False)


def by_convolution(tokens: Any, weights: Array) -> Any:
    """The same product. With AVX2 alone, only this form has a kernel that is faster than FP32."""
    strip = op.transpose(op.reshape(tokens, [1, *tokens.shape], False), [0, 3, 1, 2])
    filters = _scaled(*(part.T[:, :, None, None].copy() for part in _rounded(weights)))
    result = op.convolution(strip, filters, [1, 1], [0, 0], [0, 0], [1, 1])
    return op.reshape(op.transpose(result, [0, 2, 3, 1]), [1, -1, weights.shape[1]], False)


def _rounded(weights: Array) -> tuple[Array, Array]:
    """Two neighbours share the range: a CPU without VNNI adds their products in 16 bits."""
    pairs = np.add.reduceat(abs(weights), np.arange(0, len(weights), 2))
    step = np.maximum(pairs.max(axis=0, keepdims=True), _TINY) / _STEPS
    return np.round(weights / step).astype(np.int8), step


def _scaled(whole: Array, step: Array) -> Any:
    return op.multiply(op.convert(op.constant(whole), "f32"), step)
