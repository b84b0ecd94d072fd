"""The ensemble in one process, for calibration and evaluation."""

from collections.abc import Callable
from functools import cache
from pathlib import Path

from polypwatch.contract import Array, Tensors
from polypwatch_serving.cascade.signatures import VIEWS
from polypwatch_serving.cascade.stages import Stages
from polypwatch_serving.runtimes.networks import Network, open_graph
from polypwatch_serving.weights.format import NetworkName
from polypwatch_serving.weights.repository import RepositoryMetadata, graph_file, head_file


def until_detection(stages: Stages, inputs: Tensors) -> Tensors:
    """Every tensor up to the boxes."""
    tensors = inputs | stages.preprocess(inputs)
    tensors |= stages.run("gate", tensors[VIEWS["gate"]])
    tensors |= stages.run("fsad_net", tensors[VIEWS["fsad_net"]])
    return tensors | stages.detect(tensors)


def run_pipeline(stages: Stages, inputs: Tensors) -> Tensors:
    tensors = until_detection(stages, inputs)
    return tensors | stages.classify(tensors)


def open_repository(repository: Path, load: Callable[[Path], Network] | None = None) -> Stages:
    """The stages over a repository's own graphs, on the CPU: as served, or as `load` opens them."""
    metadata = RepositoryMetadata.load(repository)

    @cache
    def network(name: NetworkName) -> Network:
        graph = graph_file(repository, name)
        return load(graph) if load else open_graph(graph, metadata.target)

    def run(name: NetworkName, views: Array) -> Tensors:
        return network(name)(views)

    return Stages(metadata.weights, metadata.model_version, head_file(repository), run)
