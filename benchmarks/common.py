"""What the benchmarks share."""

import shutil
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import cv2
import numpy as np
from google.protobuf import text_format
from tritonclient.grpc.model_config_pb2 import ModelConfig

from polypwatch.contract import PIPELINE, Tensors
from polypwatch.wire import prepare
from polypwatch_app.hosting.runtime import has_gpu
from polypwatch_serving.cascade.local import run_pipeline
from polypwatch_serving.triton.server import TritonServer
from polypwatch_serving.weights.format import DEFAULT_WEIGHTS
from polypwatch_training.store import open_weights

SECONDS = 1 if has_gpu() else 3
ROUNDS = 7
REFERENCE = open_weights(DEFAULT_WEIGHTS)

Measure = Callable[[], float]


def polyp_requests(video: Path | None) -> list[Tensors]:
    """Encoded frames in which the detector finds a polyp."""
    if video:
        capture = cv2.VideoCapture(str(video))
        frames = [frame for ok, frame in (capture.read() for _ in range(80)) if ok][::5]
    else:
        from polypwatch_app.media.demo_clip import CLEAN_UNTIL_S, clip_frame

        frames = [clip_frame(CLEAN_UNTIL_S + index / 5) for index in range(12)]
    requests = [prepare(frame, force_detect=True).tensors() for frame in frames]
    found = [request for request in requests if run_pipeline(REFERENCE, request)["COUNT"].any()]
    if not found:
        raise SystemExit(f"{video} cannot be read, or its first frames show no polyp")
    return found


def in_turns(measures: Mapping[str, Measure], rounds: int = ROUNDS) -> dict[str, float]:
    """Each one's median. They take turns, so that a noisy machine slows all alike."""
    values = [[measure() for measure in measures.values()] for _ in range(rounds)]
    return dict(zip(measures, np.median(values, axis=0).tolist(), strict=True))


def rate(work: Callable[[int], object]) -> float:
    """Calls a second."""
    work(0)
    count = 0
    start = time.monotonic()
    while time.monotonic() - start < SECONDS:
        count += 1
        work(count)
    return count / (time.monotonic() - start)


@contextmanager
def serve(repository: Path, change: Callable[[ModelConfig], object]) -> Iterator[TritonServer]:
    """A server for a copy of a repository, with each model's config changed by `change`."""
    with tempfile.TemporaryDirectory() as scratch:
        copy = shutil.copytree(repository, Path(scratch, "models"))
        for path in copy.glob("*/config.pbtxt"):
            config = text_format.Parse(path.read_text(), ModelConfig())
            if config.name != PIPELINE:
                change(config)
                path.write_text(text_format.MessageToString(config))
        with TritonServer(copy) as server:
            yield server
