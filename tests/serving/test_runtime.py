"""OpenVINO, which serves on a CPU, against ONNX Runtime."""

import sys

import numpy as np
import pytest

from polypwatch_export.parity import FP32_TOLERANCE, check_parity, probe_views
from polypwatch_serving.repository import Stamp, graph_file
from polypwatch_serving.runtime import OnnxNetwork, OpenVinoNetwork
from polypwatch_serving.weights import NETWORKS


@pytest.mark.parametrize("name", NETWORKS)
def test_it_agrees_whatever_the_batch(repository, name):
    graph, size = graph_file(repository, name), Stamp.load(repository).weights.sizes[name]
    reference, served = OnnxNetwork(graph), OpenVinoNetwork(graph)
    exact = OpenVinoNetwork(graph, bfloat16=False)
    assert check_parity(name, reference, exact, size, FP32_TOLERANCE, [2]) <= FP32_TOLERANCE
    assert check_parity(name, reference, served, size, 0.2, [2]) <= 0.2
    views = probe_views(3, size)
    together, alone = served(views), served(views[1:2])
    assert all(np.array_equal(together[output][1:2], alone[output]) for output in together)
    assert "openvino_telemetry" not in sys.modules
