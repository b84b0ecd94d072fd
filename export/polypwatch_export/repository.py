"""Export a complete model repository."""

import shutil
from functools import partial
from pathlib import Path

from polypwatch.contract import PIPELINE
from polypwatch.errors import BadInputError
from polypwatch_export.configs import TORCH_WEIGHTS_FOLDER, write_configs
from polypwatch_export.fingerprint import exporter_digest
from polypwatch_export.graphs import write_graph
from polypwatch_export.parity import FP16_TOLERANCE, FP32_TOLERANCE, check_parity
from polypwatch_export.precision import to_half
from polypwatch_serving.cascade.signatures import STEPS, signatures
from polypwatch_serving.files.whole import replacing
from polypwatch_serving.progress import track
from polypwatch_serving.runtimes.networks import OnnxNetwork
from polypwatch_serving.weights.format import NETWORKS, WeightsInfo, model_version, tensor_file
from polypwatch_serving.weights.repository import (
    METADATA_FILE,
    RepositoryMetadata,
    Target,
    graph_file,
    head_file,
)
from polypwatch_training.store import load_network, run_network

_OUR_ENTRIES = {PIPELINE, METADATA_FILE, *STEPS, *NETWORKS}


def export(weights: Path, out: Path, target: Target = "cpu") -> RepositoryMetadata:
    """Write ONNX graphs and their configs. If anything fails, `out` stays as it was."""
    info = WeightsInfo.load(weights)
    model_version(weights)  # which names a missing file before the slow part
    if out.exists() and (not out.is_dir() or {e.name for e in out.iterdir()} - _OUR_ENTRIES):
        raise BadInputError(f"{out} holds more than a PolypWatch repository; choose another folder")
    tolerance = FP32_TOLERANCE if target == "cpu" else FP16_TOLERANCE
    with replacing(out) as draft:
        write_configs(draft, info, target)
        for name in track(list(info.sizes), "export"):
            network = load_network(weights, name)
            signature = signatures(info)[name]
            graph = graph_file(draft, name)
            graph.parent.mkdir()
            write_graph(network if target == "cpu" else to_half(network), signature, graph)
            original = partial(run_network, network, signature)
            check_parity(name, original, OnnxNetwork(graph), info.sizes[name], tolerance)
        return _finish(draft, weights, target)


def export_for_torch(weights: Path, out: Path, target: Target) -> RepositoryMetadata:
    """Write the same ensemble into an empty folder, with PyTorch behind the networks."""
    info = WeightsInfo.load(weights)
    write_configs(out, info, target, "python")
    for name in info.sizes:
        load_network(weights, name)  # download and fail here, where the cause can be read
        folder = out / name / TORCH_WEIGHTS_FOLDER
        folder.mkdir()
        info.save(folder)
        shutil.copyfile(tensor_file(weights, name), tensor_file(folder, name))
    return _finish(out, weights, target)


def _finish(repository: Path, weights: Path, target: Target) -> RepositoryMetadata:
    info = WeightsInfo.load(weights)
    if not info.one_stage:
        shutil.copyfile(tensor_file(weights, "classifier"), head_file(repository))
    metadata = RepositoryMetadata(
        target=target,
        model_version=model_version(weights),
        exporter=exporter_digest(),
        digests={},
        weights=info,
    )
    return metadata.seal(repository)
