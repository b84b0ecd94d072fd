"""Serve TensorRT engines only once they are shown to agree with the ONNX graphs."""

import logging
from functools import partial
from pathlib import Path

from tritonclient.utils import InferenceServerException

from polypwatch import PolypWatchError
from polypwatch.contract import Array, Tensors
from polypwatch.transport import Connection, from_outputs, to_inputs
from polypwatch_export.engines import build_repository
from polypwatch_export.parity import FP16_TOLERANCE, ExportError, check_parity
from polypwatch_serving.cascade.signatures import VIEWS
from polypwatch_serving.runtimes.networks import OnnxNetwork
from polypwatch_serving.triton.server import TritonServer
from polypwatch_serving.weights.format import NetworkName
from polypwatch_serving.weights.repository import (
    MAX_BATCH,
    RepositoryMetadata,
    check_networks,
    graph_file,
)

logger = logging.getLogger(__name__)


def fastest_repository(exported: Path, engines: Path, scratch: Path) -> Path:
    """TensorRT's, if its engines can be built and agree with ONNX. Otherwise `exported`."""
    if RepositoryMetadata.load(exported).target == "cpu":
        logger.info("Using the CPU")
        return exported
    check_networks(exported)  # an engine would agree with the damaged graph that it was built from
    candidate = scratch / "tensorrt"
    try:
        build_repository(exported, engines, candidate)
        compare_with_onnx(candidate, exported)
    except (PolypWatchError, OSError) as error:
        logger.warning("Using ONNX Runtime on CUDA, because TensorRT failed: %s", error)
        return exported
    logger.info("Using TensorRT: its engines agree with the ONNX graphs")
    return candidate


def compare_with_onnx(candidate: Path, reference: Path) -> None:
    """Serve `candidate` on loopback, and hold each network to the graph in `reference`."""
    metadata = RepositoryMetadata.load(reference)
    batches = (1, 3, MAX_BATCH[metadata.target])
    with TritonServer(candidate) as server, Connection(server.address, None) as connection:
        for name, size in metadata.weights.sizes.items():
            graph = OnnxNetwork(graph_file(reference, name))
            served = partial(run_served, connection, name)
            check_parity(name, graph, served, size, FP16_TOLERANCE, batches)


def run_served(connection: Connection, network: NetworkName, views: Array) -> Tensors:
    """Call one network of a running server directly."""
    inputs = to_inputs({VIEWS[network]: views})
    try:
        return from_outputs(connection.infer(network, inputs, client_timeout=60))
    except InferenceServerException as error:
        raise ExportError(f"{network}: {error.message()}") from error
