"""OpenVINO, which serves on a CPU, against ONNX Runtime."""

import math
import sys
from functools import partial

import numpy as np
import pytest

from polypwatch.wire import prepare
from polypwatch_export.parity import (
    FP16_TOLERANCE,
    FP32_TOLERANCE,
    ExportError,
    check_parity,
    probe_views,
)
from polypwatch_serving.cascade.local import open_repository, run_pipeline
from polypwatch_serving.runtimes.networks import OnnxNetwork, OpenVinoNetwork
from polypwatch_serving.weights.format import NETWORKS
from polypwatch_serving.weights.repository import RepositoryMetadata, graph_file
from support.frames import frame


@pytest.mark.parametrize("name", NETWORKS)
def test_it_agrees_whatever_the_batch(repository, name):
    graph, size = (
        graph_file(repository, name),
        RepositoryMetadata.load(repository).weights.sizes[name],
    )
    reference, served = OnnxNetwork(graph), OpenVinoNetwork(graph)
    exact = OpenVinoNetwork(graph, bfloat16=False, int8=False)
    assert check_parity(name, reference, exact, size, FP32_TOLERANCE, [2]) <= FP32_TOLERANCE
    assert check_parity(name, reference, served, size, 0.2, [2]) <= 0.2
    views = probe_views(name, 3, size)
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
        model = Model([build(op, given)], [given])
        change(model)
        return compile_model(model, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})(values)[0]

    return run


@pytest.mark.parametrize("form", ["by_matrix", "by_convolution"])
def test_int8_keeps_faint_tokens_beside_huge_and_empty_ones(run, form):
    from polypwatch_serving.runtimes import quantising

    rng = np.random.default_rng(0)
    loudness = np.float32([1e4, 1, 1e-3, 0])[None, :, None]
    tokens = loudness * rng.standard_normal((1, 4, 64), np.float32)
    weights = rng.standard_normal((64, 32), np.float32) * np.geomspace(1e-2, 1, 32, dtype="f")
    error = abs(run(tokens, lambda _, x: getattr(quantising, form)(x, weights)) - tokens @ weights)
    assert (error <= 0.05 * loudness * np.linalg.norm(weights, axis=0)).all()
    assert error[0, 1].max() > 1e-3


@pytest.mark.parametrize("outputs", [32, 128])
def test_a_channel_that_is_huge_in_every_token_drowns_no_other(run, outputs):
    from polypwatch_serving.runtimes.quantising import centred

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
    from polypwatch_serving.runtimes.quantising import quantise

    rng = np.random.default_rng(0)
    tokens = rng.standard_normal((1, 32, 36), np.float32)
    filters = rng.standard_normal((16, 32, 3, 3), np.float32)

    def build(op, x):
        x = op.matmul(x, np.eye(36, dtype="f"), False, False) if transformer else x
        picture, pads = op.reshape(x, [1, 32, 6, 6], False), [dilation] * 2
        return op.convolution(picture, filters, [stride] * 2, pads, pads, [dilation] * 2)

    exact, rounded = run(tokens, build), run(tokens, build, lambda model: quantise(model, False))
    assert abs(rounded - exact).max() <= (0.1 * exact.std() if transformer else 0)


@pytest.mark.parametrize("halved_first", [False, True])
def test_the_polynomial_stays_close_to_gelu_in_any_order_of_operations(run, halved_first):
    from polypwatch_serving.runtimes.activation import approximate_gelu

    def build(op, x):
        doubled = op.add(op.erf(op.divide(x, np.float32(math.sqrt(2)))), np.float32(1))
        if halved_first:
            return op.multiply(op.multiply(x, np.float32(0.5)), doubled)
        return op.multiply(op.multiply(x, doubled), np.float32(0.5))

    x = np.float32([-200, *np.linspace(-8, 8, 1601), 200])
    exact = [value * (1 + math.erf(value / math.sqrt(2))) / 2 for value in x.tolist()]
    assert 1e-4 < abs(run(x, build, approximate_gelu) - exact).max() < 0.002


@pytest.mark.parametrize("tolerance", [FP32_TOLERANCE, FP16_TOLERANCE, 0.2])
@pytest.mark.parametrize("loudness", [1, 0.01])
def test_a_dead_detector_fails_parity_however_little_the_true_one_sees(
    repository, tolerance, loudness
):
    detector = OnnxNetwork(graph_file(repository, "afp_net"))

    def with_scores_times(factor, views):
        points = detector(views)
        assert (points["POINT_SCORES"].max(axis=1) > 0.9).all()  # each probe shows a polyp
        return points | {"POINT_SCORES": factor * points["POINT_SCORES"]}

    true, dead = (partial(with_scores_times, factor) for factor in (loudness, 0))
    with pytest.raises(ExportError, match="POINT_SCORES is off by 1 "):
        check_parity("afp_net", true, dead, 224, tolerance, [4])
