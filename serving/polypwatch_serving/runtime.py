"""Run an exported graph in ONNX Runtime."""

import os
from pathlib import Path

from polypwatch.contract import Array, Tensors
from polypwatch.errors import ServerError

_CUDA = "CUDAExecutionProvider"


class OnnxNetwork:
    def __init__(self, graph: Path, gpu: int | None = None, threads: int = 0) -> None:
        import onnxruntime  # the container has Triton's own backend instead

        options = onnxruntime.SessionOptions()
        options.log_severity_level = 3
        # Four networks share the cores, so an idle pool must sleep, not spin.
        options.intra_op_num_threads = threads or min(8, os.cpu_count() or 1)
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
