"""A gRPC server whose delay is known, for tests that must not race with Triton."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import grpc
import tritonclient.grpc as triton
from tritonclient.grpc import service_pb2, service_pb2_grpc

from polypwatch.contract import PIPELINE
from polypwatch.transport import channel_arguments, to_inputs
from polypwatch.wire import prepare
from support.frames import frame


class Replay(service_pb2_grpc.GRPCInferenceServiceServicer):
    """Answers every frame as the real server answered one polyp frame."""

    def __init__(self, real_address, delay_s):
        with triton.InferenceServerClient(**channel_arguments(real_address, None)) as client:
            self.answer = client.infer(PIPELINE, to_inputs(prepare(frame()).tensors()))
        self.delay_s = delay_s
        self.calls = 0
        self.priorities = []
        self.sleeps_at_call = None
        self.awake = threading.Event()
        self.awake.set()
        self.company = []  # how many calls each one found under way
        self._busy = []

    def freeze(self, seconds):
        self.awake.clear()
        time.sleep(seconds)
        self.awake.set()

    def ModelInfer(self, request, context):
        self.priorities.append(request.parameters["priority"].uint64_param)
        self.calls += 1
        if self.calls == self.sleeps_at_call:
            self.awake.clear()
        self.company.append(len(self._busy))
        self._busy.append(request)
        time.sleep(self.delay_s)
        self.awake.wait()
        self._busy.pop()
        return self.answer.get_response()

    def ModelReady(self, request, context):
        return service_pb2.ModelReadyResponse(ready=True)


@contextmanager
def replaying(real_address, delay_s):
    replay = Replay(real_address, delay_s)
    server = grpc.server(ThreadPoolExecutor(32))
    service_pb2_grpc.add_GRPCInferenceServiceServicer_to_server(replay, server)
    replay.address = f"127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"
    server.start()
    try:
        yield replay
    finally:
        replay.awake.set()
        server.stop(0)
