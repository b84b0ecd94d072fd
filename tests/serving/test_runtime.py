"""OpenVINO, which serves on a CPU, against ONNX Runtime."""

import math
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


@pytest.fixture
def run(monkeypatch):
    """The result of `build(input)` in OpenVINO, after `change(model)`."""
    monkeypatch.setitem(sys.modules, "openvino.tools.ovc", None)  # it would send telemetry
    from openvino import Model, compile_model
    from openvino import opset13 as op

    def run(values, build, change=lambda model: None):
        given = op.parameter(values.shape, np.float32)
        change(model := Model([build(op, given)], [given]))
        return compile_model(model, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})(values)[0]

    return run


@pytest.mark.parametrize("form", ["by_matrix", "by_convolution"])
def test_int8_keeps_faint_tokens_beside_huge_and_empty_ones(run, form):
    from polypwatch_serving import quantising

    rng = np.random.default_rng(0)
    loudness = np.float32([1e4, 1, 1e-3, 0])[None, :, None]
    tokens = loudness * rng.standard_normal((1, 4, 64), np.float32)
    weights = rng.standard_normal((64, 32), np.float32) * np.geomspace(1e-2, 1, 32, dtype="f")
    error = abs(run(tokens, lambda _, x: getattr(quantising, form)(x, weights)) - tokens @ weights)
    assert (error <= 0.05 * loudness * np.linalg.norm(weights, axis=0)).all()
    assert error[0, 1].max() > 1e-3


@pytest.mark.parametrize("outputs", [32, 128])
def test_a_channel_that_is_huge_in_every_token_drowns_no_other(run, outputs):
    from polypwatch_serving.quantising import centred

    rng = np.random.default_rng(0)
    tokens = rng.standard_normal((1, 9, 64), np.float32)
    tokens[..., 3] += 1000
    weights = rng.standard_normal((64, outputs), np.float32)
    weights[5] = 0
    error = abs(run(tokens, lambda _, x: centred(x, weights)) - tokens @ weights)
    assert (error <= 0.05 * np.linalg.norm(weights, axis=0)).all()


@pytest.mark.parametrize(("stride", "dilation"), [(1, 1), (2, 1), (1, 2)])
@pytest.mark.parametrize("transformer", [True, False])
def test_only_a_transformers_head_is_rounded(run, stride, dilation, transformer):
    from polypwatch_serving.quantising import quantise

    rng = np.random.default_rng(0)
    tokens = rng.standard_normal((1, 32, 36), np.float32)
    filters = rng.standard_normal((16, 32, 3, 3), np.float32)

    def build(op, x):
        x = op.matmul(x, np.eye(36, dtype="f"), False, False) if transformer else x
        picture, pads = op.reshape(x, [1, 32, 6, 6], False), [dilation] * 2
        return op.convolution(picture, filters, [stride] * 2, pads, pads, [dilation] * 2)

    exact, rounded = run(tokens, build), run(tokens, build, lambda model: quantise(model, False))
    assert abs(rounded - exact).max() <= (0.1 * exact.std() if transformer else 0)


def test_the_polynomial_stays_close_to_gelu(run):
    from polypwatch_serving.activation import gelu

    x = np.float32([-200, *np.linspace(-8, 8, 1601), 200])
    exact = [value * (1 + math.erf(value / math.sqrt(2))) / 2 for value in x.tolist()]
    assert run(x, lambda _, given: gelu(given)) == pytest.approx(exact, abs=0.002)
