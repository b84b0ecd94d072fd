"""Run an exported graph: in OpenVINO if it was made for a CPU, and otherwise in ONNX Runtime."""

import os
import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np

from polypwatch.contract import Array, Tensors
from polypwatch.errors import ServerError
from polypwatch_serving.weights.repository import Target

Network = Callable[[Array], Tensors]
"""From a batch of views to the network's outputs, by name."""

_CUDA = "CUDAExecutionProvider"
_THREADS = min(8, os.cpu_count() or 1)


def open_graph(graph: Path, target: Target, gpu: int | None = None, threads: int = 0) -> Network:
    return OpenVinoNetwork(graph, threads) if target == "cpu" else OnnxNetwork(graph, gpu, threads)


class OpenVinoNetwork:
    """A transformer's products in int8, and the rest in bfloat16 where the CPU has it.

    Rows run one by one, so no batch changes their rounding.
    """

    def __init__(
        self, graph: Path, threads: int = 0, bfloat16: bool = True, int8: bool = True
    ) -> None:
        # Importing OpenVINO's converter, which we do not need, would send telemetry.
        sys.modules.setdefault("openvino.tools.ovc", None)  # type: ignore[arg-type]
        import openvino

        from polypwatch_serving.runtimes.activation import approximate_gelu
        from polypwatch_serving.runtimes.quantising import quantise

        core = openvino.Core()
        model = core.read_model(graph)
        model.reshape([1, *list(model.input().partial_shape)[1:]])
        bfloat16 &= "BF16" in core.get_property("CPU", "OPTIMIZATION_CAPABILITIES")
        if int8:
            if not bfloat16:
                approximate_gelu(model)
            quantise(model, bfloat16)
        settings = {
            "INFERENCE_PRECISION_HINT": "bf16" if bfloat16 else "f32",
            "INFERENCE_NUM_THREADS": threads or _THREADS,
            "ENABLE_CPU_PINNING": False,  # four networks share the cores
        }
        self._model = core.compile_model(model, "CPU", settings)
        # An output also answers to the lower-case names of the operations that were folded into it.
        self._outputs = [
            name for output in model.outputs for name in output.names if name.isupper()
        ]

    def __call__(self, views: Array) -> Tensors:
        rows = [self._model(view[None]) for view in views]
        return {name: np.concatenate([row[name] for row in rows]) for name in self._outputs}


class OnnxNetwork:
    """In the graph's own precision, on the CPU or on the GPU of that number."""

    def __init__(self, graph: Path, gpu: int | None = None, threads: int = 0) -> None:
        import onnxruntime  # the container has Triton's own backend instead

        options = onnxruntime.SessionOptions()
        options.log_severity_level = 3
        # Four networks share the cores, so an idle pool must sleep, not spin.
        options.intra_op_num_threads = threads or _THREADS
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        providers = ["CPUExecutionProvider"] if gpu is None else [(_CUDA, {"device_id": gpu})]
        self._session = onnxruntime.InferenceSession(graph, options, providers)
        if gpu is not None and _CUDA not in self._session.get_providers():
            raise ServerError("ONNX Runtime could not start CUDA; try --runtime pytorch")
        self._input = self._session.get_inputs()[0].name
        self._outputs = [output.name for output in self._session.get_outputs()]

    def __call__(self, views: Array) -> Tensors:
        values = self._session.run(None, {self._input: views})
        return dict(zip(self._outputs, values, strict=True))
