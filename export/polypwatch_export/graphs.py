"""Write a PyTorch network as an ONNX graph with a dynamic batch."""

import logging
import warnings
from pathlib import Path

import torch
from torch import nn

from polypwatch_serving.members import Member

# Newer versions than these are refused by the container's ONNX Runtime.
OPSET = 18
IR_VERSION = 10


def write_graph(network: nn.Module, member: Member, path: Path) -> None:
    (view,) = member.inputs
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            network,
            (torch.zeros(2, *view.dims, dtype=torch.uint8),),
            input_names=[view.name],
            output_names=[tensor.name for tensor in member.outputs],
            dynamic_shapes=[{0: "batch"}],
            opset_version=OPSET,
            verbose=False,
        )
    assert program is not None
    program.model.ir_version = IR_VERSION
    for node in program.model.graph:
        node.metadata_props.clear()  # stack traces, with the paths of the exporting machine
    program.save(path, external_data=False)
