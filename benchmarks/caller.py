"""A caller that is not itself the limit: requests are serialised once, and answers not parsed."""

import itertools
import multiprocessing
import os
import time
from collections import deque
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from typing import Any, Self

import grpc
from tritonclient.grpc.service_pb2 import ModelInferRequest
from tritonclient.utils import np_to_triton_dtype, serialize_byte_tensor

from polypwatch.contract import PIPELINE, Tensors

_METHOD = "/inference.GRPCInferenceService/ModelInfer"
_CORES_FOR_A_PROCESS = 4


def serialise(tensors: Tensors) -> bytes:
    request = ModelInferRequest(model_name=PIPELINE)
    for name, array in tensors.items():
        request.inputs.add(name=name, datatype=np_to_triton_dtype(array.dtype), shape=array.shape)
        is_text = array.dtype == object
        content = serialize_byte_tensor(array).item() if is_text else array.tobytes()
        request.raw_input_contents.append(content)
    return bytes(request.SerializeToString())


def call_for(address: str, requests: Sequence[bytes], in_flight: int, seconds: float) -> float:
    """Keep so many calls open, and return the answers a second."""
    with grpc.insecure_channel(address, [("grpc.enable_http_proxy", 0)]) as channel:
        call = channel.unary_unary(_METHOD)
        call(requests[0])
        open_calls: deque[Any] = deque()
        sent = 0
        start_s = time.monotonic()
        for request in itertools.cycle(requests):
            if len(open_calls) == in_flight:
                open_calls.popleft().result()
            if time.monotonic() - start_s > seconds:
                break
            open_calls.append(call.future(request))
            sent += 1
        for each in open_calls:
            each.result()
        return sent / (time.monotonic() - start_s)


class Callers:
    """Processes that call together, as many as the host's cores warrant."""

    def __init__(self) -> None:
        self._count = max(1, (os.cpu_count() or 1) // _CORES_FOR_A_PROCESS)
        self._pool = ProcessPoolExecutor(self._count, multiprocessing.get_context("spawn"))

    def rate(
        self, address: str, requests: Sequence[Tensors], in_flight: int, seconds: float
    ) -> float:
        """Answers a second, with `in_flight` calls open in all."""
        job = address, list(map(serialise, requests)), max(1, in_flight // self._count), seconds
        calls = [self._pool.submit(call_for, *job) for _ in range(self._count)]
        return sum(call.result() for call in calls)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._pool.shutdown()
