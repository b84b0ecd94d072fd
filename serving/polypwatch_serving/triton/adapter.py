"""The one adapter between Triton's Python backend and plain functions of a batch.

Only Triton's stub process can import this.
"""

import ctypes
import json
from collections.abc import Callable, Sequence
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import triton_python_backend_utils as triton

from polypwatch.contract import BAD_IMAGE, Array, Status, Tensors
from polypwatch.errors import BadInputError
from polypwatch_serving.cascade.signatures import VIEWS, batch_size, signatures, zeros
from polypwatch_serving.cascade.stages import Stages
from polypwatch_serving.runtimes.networks import open_graph
from polypwatch_serving.triton.metrics import Tally, publish_facts
from polypwatch_serving.weights.format import NetworkName
from polypwatch_serving.weights.repository import (
    MAX_BATCH,
    RepositoryMetadata,
    graph_file,
    head_file,
)

_BLS_TIMEOUT_US = 8_000_000
Function = Callable[[Tensors], Tensors]


class Model:
    """Joins the requests of a batch, calls one function, and splits its answer."""

    joins_requests = True

    def initialize(self, args: dict[str, str]) -> None:
        cv2.setNumThreads(0)
        self.name = args["model_name"]
        self.repository = Path(args["model_repository"]).parent
        is_on_gpu = args["model_instance_kind"] == "GPU"
        self.gpu = int(args["model_instance_device_id"]) if is_on_gpu else None
        self.metadata = RepositoryMetadata.load(self.repository)
        self.signature = signatures(self.metadata.weights)[self.name]
        self.config = json.loads(args["model_config"])
        self.function = self.load()
        ctypes.CDLL(None).malloc_trim(0)  # or glibc keeps what compiling a graph has freed

    def load(self) -> Function:
        """The function that answers a batch."""
        raise NotImplementedError

    def execute(self, requests: Sequence[Any]) -> list[Any]:
        inputs = [self._read(request) for request in requests]
        groups = [inputs] if self.joins_requests else [[single] for single in inputs]
        return [response for group in groups for response in self._answer(group)]

    def _read(self, request: Any) -> Tensors:
        given = {tensor.name(): tensor.as_numpy() for tensor in request.inputs()}
        absent = (tensor for tensor in self.signature.inputs if tensor.name not in given)
        return given | zeros(absent, batch_size(given))

    def _answer(self, group: list[Tensors]) -> list[Any]:
        try:
            outputs = self.function(_join(group))
        except BadInputError as error:
            return [_failure(f"{BAD_IMAGE}{error}", triton.TritonError.INVALID_ARG) for _ in group]
        except Exception as error:  # raising would leak the batch's shared memory
            return [_failure(f"{self.name}: {error}", triton.TritonError.INTERNAL) for _ in group]
        responses = []
        for start, end in pairwise(accumulate(map(batch_size, group), initial=0)):
            tensors = [triton.Tensor(name, rows[start:end]) for name, rows in outputs.items()]
            responses.append(triton.InferenceResponse(tensors))
        return responses


class Stage(Model):
    """The method of `Stages` that has the model's name.

    It reaches the networks by business logic scripting (BLS): a call from one model to another.
    """

    def load(self) -> Function:
        metadata = self.metadata
        stages = Stages(
            metadata.weights, metadata.model_version, head_file(self.repository), self._run
        )
        self._signatures = stages.signatures
        function: Function = getattr(stages, self.name)
        return function

    def _run(self, network: NetworkName, views: Array) -> Tensors:
        most = MAX_BATCH[self.metadata.target]
        return _join([self._call(network, views[i : i + most]) for i in range(0, len(views), most)])

    def _call(self, network: NetworkName, views: Array) -> Tensors:
        response = triton.InferenceRequest(
            model_name=network,
            inputs=[triton.Tensor(VIEWS[network], views)],
            requested_output_names=[tensor.name for tensor in self._signatures[network].outputs],
            timeout=_BLS_TIMEOUT_US,
            preferred_memory=triton.PreferredMemory(triton.TRITONSERVER_MEMORY_CPU, 0),
        ).exec()
        if response.has_error():
            raise RuntimeError(response.error().message())
        return {tensor.name(): tensor.as_numpy().copy() for tensor in response.output_tensors()}


class Preprocess(Stage):
    joins_requests = False  # a bad image fails its own request alone


class Detect(Stage):
    """It decides each frame's status, so it counts the frames."""

    def load(self) -> Function:
        detect = super().load()
        self._facts = publish_facts(self.metadata.model_version)
        frames = Tally("polypwatch_frames_total", "Frames answered", "status", Status)

        def counted(batch: Tensors) -> Tensors:
            out = detect(batch)
            frames.add(status.decode() for status in out["STATUS"].flat)
            return out

        return counted


class Classify(Stage):
    def load(self) -> Function:
        classify = super().load()
        outcomes = ["accepted", "abstained"]
        polyps = Tally("polypwatch_diagnoses_total", "Polyps classified", "outcome", outcomes)

        def counted(batch: Tensors) -> Tensors:
            out = classify(batch)
            found = int(batch["COUNT"].sum())
            if found:
                accepted = np.count_nonzero(out["ACCEPTED"])
                polyps.add({"accepted": accepted, "abstained": found - accepted})
            return out

        return counted


class Onnx(Model):
    """Stands in for Triton's ONNX Runtime backend, which the embedded server lacks."""

    def load(self) -> Function:
        setting = self.config["parameters"].get("intra_op_thread_count", {})
        threads = setting.get("string_value", 0)
        graph = graph_file(self.repository, self.name)
        network = open_graph(graph, self.metadata.target, self.gpu, int(threads))
        return lambda batch: network(*batch.values())


def _join(parts: Sequence[Tensors]) -> Tensors:
    if len(parts) == 1:
        return parts[0]
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def _failure(message: str, code: Any) -> Any:
    return triton.InferenceResponse(error=triton.TritonError(message, code))
