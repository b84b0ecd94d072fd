"""Export a complete model repository."""

import shutil
from functools import partial
from pathlib import Path

from polypwatch.contract import PIPELINE
from polypwatch.errors import BadInputError
from polypwatch_export.configs import write_configs
from polypwatch_export.freshness import exporter_digest, file_sizes
from polypwatch_export.graphs import write_graph
from polypwatch_export.parity import FP16_TOLERANCE, FP32_TOLERANCE, check_parity
from polypwatch_export.precision import to_half
from polypwatch_serving.folders import replacing
from polypwatch_serving.members import STEPS, members
from polypwatch_serving.progress import track
from polypwatch_serving.repository import STAMP_FILE, Stamp, Target, graph_file, head_file
from polypwatch_serving.runtime import OnnxNetwork
from polypwatch_serving.weights import NETWORKS, WeightsInfo, model_version, tensor_file
from polypwatch_training.store import load_network, run_network

_OURS = {PIPELINE, STAMP_FILE, *STEPS, *NETWORKS}


def export(weights: Path, out: Path, target: Target = "cpu") -> Stamp:
    """If anything fails, whatever was in `out` stays as it was."""
    info, version = WeightsInfo.load(weights), model_version(weights)
    if out.exists() and (not out.is_dir() or {entry.name for entry in out.iterdir()} - _OURS):
        raise BadInputError(f"{out} holds more than a PolypWatch repository; choose another folder")
    with replacing(out) as draft:
        write_configs(draft, info, target)
        for name in track(list(info.sizes), "export"):
            network, member, graph = (
                load_network(weights, name),
                members(info)[name],
                graph_file(draft, name),
            )
            graph.parent.mkdir()
            write_graph(network if target == "cpu" else to_half(network), member, graph)
            tolerance = FP32_TOLERANCE if target == "cpu" else FP16_TOLERANCE
            original = partial(run_network, network, member)
            check_parity(name, original, OnnxNetwork(graph), info.sizes[name], tolerance)
        if not info.one_stage:
            shutil.copyfile(tensor_file(weights, "classifier"), head_file(draft))
        stamp = Stamp(
            target=target,
            model_version=version,
            exporter=exporter_digest(),
            files=file_sizes(draft),
            weights=info,
        )
        stamp.save(draft)
    return stamp
