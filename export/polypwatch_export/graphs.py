"""Write a PyTorch network as an ONNX graph with a dynamic batch."""

import logging
import math
import warnings
from pathlib import Path
from typing import Any

import torch
from onnxscript import opset18 as op
from torch import nn

from polypwatch_serving.cascade.signatures import Signature

# Newer versions than these are refused by the container's ONNX Runtime.
OPSET = 18
IR_VERSION = 10


def write_graph(network: nn.Module, signature: Signature, path: Path) -> None:
    """Write one file, whose input and outputs have the names of `signature`."""
    (view,) = signature.inputs
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            network,
            (torch.zeros(2, *view.dims, dtype=torch.uint8),),
            input_names=[view.name],
            output_names=[tensor.name for tensor in signature.outputs],
            dynamic_shapes=[{0: "batch"}],
            opset_version=OPSET,
            custom_translation_table={torch.ops.aten.gelu.default: _gelu},
            verbose=False,
        )
    assert program is not None
    program.model.ir_version = IR_VERSION
    for node in program.model.graph:
        node.metadata_props.clear()  # stack traces, with the paths of the exporting machine
    program.save(path, external_data=False)


def _gelu(x: Any, approximate: str = "none") -> Any:
    """In the one order of operations that ONNX Runtime fuses into a single pass."""
    constants: list[Any] = [op.Constant(value_float=value) for value in (math.sqrt(2), 1.0, 0.5)]
    root_2, one, half = (op.CastLike(constant, x) for constant in constants)
    return op.Mul(op.Mul(x, op.Add(op.Erf(op.Div(x, root_2)), one)), half)
