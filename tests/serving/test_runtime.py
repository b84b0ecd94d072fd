"""OpenVINO, which serves on a CPU, against ONNX Runtime."""

import sys

import numpy as np
import pytest

from polypwatch.wire import prepare
from polypwatch_export.parity import FP32_TOLERANCE, check_parity, probe_views
from polypwatch_serving.local import open_repository, run_pipeline
from polypwatch_serving.repository import Stamp, graph_file
from polypwatch_serving.runtime import OnnxNetwork, OpenVinoNetwork
from polypwatch_serving.weights import NETWORKS
from support.frames import frame


@pytest.mark.parametrize("name", NETWORKS)
def test_it_agrees_whatever_the_batch(repository, name):
    graph, size = graph_file(repository, name), Stamp.load(repository).weights.sizes[name]
    reference, served = OnnxNetwork(graph), OpenVinoNetwork(graph)
    exact = OpenVinoNetwork(graph, bfloat16=False, int8=False)
    assert check_parity(name, reference, exact, size, FP32_TOLERANCE, [2]) <= FP32_TOLERANCE
    assert check_parity(name, reference, served, size, 0.2, [2]) <= 0.2
    views = probe_views(3, size)
    together, alone = served(views), served(views[1:2])
    assert all(np.array_equal(together[output][1:2], alone[output]) for output in together)
    assert "openvino_telemetry" not in sys.modules


def test_low_precision_finds_the_same_polyps(repository):
    served = open_repository(repository)
    exact = open_repository(repository, OnnxNetwork)
    inputs = prepare(frame(1)).tensors()
    found, expected = run_pipeline(served, inputs), run_pipeline(exact, inputs)
    assert found["COUNT"] == expected["COUNT"] == 1
    assert found["BOXES"] == pytest.approx(expected["BOXES"], abs=2)
    assert found["SCORES"] == pytest.approx(expected["SCORES"], abs=0.03)
    assert found["PROBABILITIES"] == pytest.approx(expected["PROBABILITIES"], abs=0.03)


@pytest.mark.parametrize("form", ["by_matrix", "by_convolution"])
def test_int8_keeps_faint_tokens_beside_huge_and_empty_ones(monkeypatch, form):
    monkeypatch.setitem(sys.modules, "openvino.tools.ovc", None)  # it would send telemetry
    from openvino import Model, compile_model
    from openvino import opset13 as op

    from polypwatch_serving import quantising

    rng = np.random.default_rng(0)
    loudness = np.float32([1e4, 1, 1e-3, 0])[None, :, None]
    tokens = loudness * rng.standard_normal((1, 4, 64), np.float32)
    weights = rng.standard_normal((64, 32), np.float32) * np.geomspace(1e-2, 1, 32, dtype="f")
    given = op.parameter(tokens.shape, np.float32)
    model = Model([op.matmul(given, weights, False, False)], [given])
    quantising.quantise(model, getattr(quantising, form), spared=0)
    settings = {"INFERENCE_PRECISION_HINT": "f32"}
    error = abs(compile_model(model, "CPU", settings)(tokens)[0] - tokens @ weights)
    assert (error <= 0.05 * loudness * np.linalg.norm(weights, axis=0)).all()
    assert error[0, 1].max() > 1e-3
