"""All that can be shown of the GPU repository without a GPU."""

import os
import shutil
import sys

import numpy as np
import onnx
import pytest
from google.protobuf import text_format
from tritonclient.grpc.model_config_pb2 import DataType, ModelConfig, ModelInstanceGroup

from polypwatch.wire import prepare
from polypwatch_app.hosting.tensorrt import compare_with_onnx, fastest_repository
from polypwatch_export.configs import generate
from polypwatch_export.engines import PROFILE, build_repository
from polypwatch_export.parity import ExportError
from polypwatch_serving.cascade.local import open_repository, run_pipeline
from polypwatch_serving.runtimes.networks import OpenVinoNetwork
from polypwatch_serving.weights.format import DEFAULT_WEIGHTS, NETWORKS, WeightsInfo
from polypwatch_serving.weights.repository import RepositoryMetadata, graph_file
from support.frames import frame
from support.processes import ROOT, run

ONNX_TYPES = {onnx.TensorProto.UINT8: "TYPE_UINT8", onnx.TensorProto.FLOAT: "TYPE_FP32"}


@pytest.mark.parametrize("backend", ["onnxruntime", "tensorrt"])
def test_every_config_parses_and_fits_its_graph(gpu_repository, backend):
    files = generate(WeightsInfo.load(DEFAULT_WEIGHTS), "gpu", backend)
    configs = [
        text_format.Parse(text, ModelConfig())
        for name, text in files.items()
        if name.endswith(".pbtxt")
    ]
    assert len(configs) == 8
    for config in (config for config in configs if config.name in NETWORKS):
        graph = onnx.load(graph_file(gpu_repository, config.name)).graph
        declared = [
            (t.name, DataType.Name(t.data_type), ["batch", *t.dims])
            for t in (*config.input, *config.output)
        ]
        actual = [
            (
                v.name,
                ONNX_TYPES[v.type.tensor_type.elem_type],
                [d.dim_param or d.dim_value for d in v.type.tensor_type.shape.dim],
            )
            for v in (*graph.input, *graph.output)
        ]
        assert declared == actual
        assert (
            config.backend == backend
            and config.instance_group[0].kind == ModelInstanceGroup.KIND_GPU
        )
        assert [w.batch_size for w in config.model_warmup] == list(range(1, PROFILE["max"] + 1))


@pytest.mark.parametrize("name", NETWORKS)
def test_products_are_fp16_and_sensitive_operations_are_not(gpu_repository, name):
    graph = onnx.load(graph_file(gpu_repository, name)).graph
    types = {
        value.name: value.type.tensor_type.elem_type for value in (*graph.value_info, *graph.output)
    }
    half = {
        node.op_type for node in graph.node if types.get(node.output[0]) == onnx.TensorProto.FLOAT16
    }
    assert "MatMul" in half and not half & {"LayerNormalization", "Exp", "Sigmoid", "ReduceMean"}


def test_fp16_finds_the_same_polyps(repository, gpu_repository):
    full, half = (
        run_pipeline(open_repository(r), prepare(frame(3)).tensors())
        for r in (repository, gpu_repository)
    )
    assert half["COUNT"] == full["COUNT"] == 3
    # Their scores are so close that the order may differ, so pair the boxes from left to right.
    half_boxes, full_boxes = (np.array(sorted(x["BOXES"][0, :3].tolist())) for x in (half, full))
    assert half_boxes == pytest.approx(full_boxes, abs=2)


@pytest.mark.parametrize("name", NETWORKS)
def test_tensorrt_compiles_the_graph_for_dynamic_batches(gpu_repository, name):
    trt = pytest.importorskip("tensorrt_rtx", reason="its wheel is for x86-64 Linux")
    logger = trt.Logger(trt.Logger.INTERNAL_ERROR)
    builder = trt.Builder(logger)
    network = builder.create_network(1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED))
    parser = trt.OnnxParser(network, logger)
    assert parser.parse_from_file(str(graph_file(gpu_repository, name))), parser.get_error(0)
    view, profile, config = (
        network.get_input(0),
        builder.create_optimization_profile(),
        builder.create_builder_config(),
    )
    profile.set_shape(view.name, *((batch, *tuple(view.shape)[1:]) for batch in PROFILE.values()))
    config.add_optimization_profile(profile)
    assert builder.build_serialized_network(network, config).nbytes > 1e6


def test_the_containers_onnx_runtime_loads_every_graph(repository, gpu_repository):
    older = ROOT / ".tools/onnxruntime"
    if not older.is_dir():
        pytest.skip("`make test` installs it")
    graphs = [
        graph_file(folder, name) for folder in (repository, gpu_repository) for name in NETWORKS
    ]
    script = "import sys, onnxruntime as r; [*map(r.InferenceSession, sys.argv[1:])]; print(r.__version__)"
    version = run(
        sys.executable, "-c", script, *graphs, env={"PYTHONPATH": str(older)}
    ).stdout.strip()
    assert f'"onnxruntime=={version}"' in (ROOT / "deploy/triton.Dockerfile").read_text()


@pytest.fixture
def builds(tmp_path, monkeypatch):
    """Mocks of trtexec and nvidia-smi. The log holds a line for each build."""
    scripts = {
        "nvidia-smi": 'echo "$GPU"',
        "trtexec": f'[ "$1" = --help ] && echo "[TensorRT v$TRT] [b1]" && exit\n'
        f'echo "$@" >> {tmp_path}/log; echo engine > "${{2#--saveEngine=}}"',
    }
    for name, script in scripts.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o755)
    for name, value in {
        "PATH": f"{tmp_path}:{os.environ['PATH']}",
        "GPU": "L4",
        "TRT": "110000",
    }.items():
        monkeypatch.setenv(name, value)
    return lambda: (tmp_path / "log").read_text().splitlines()


def test_engines_are_cached_by_graph_version_and_gpu(gpu_repository, builds, tmp_path, monkeypatch):
    source, counts = shutil.copytree(gpu_repository, tmp_path / "source"), []
    for index, change in enumerate([
        lambda: None,
        lambda: None,
        lambda: graph_file(source, "gate").write_bytes(b"another graph"),
        lambda: monkeypatch.setenv("GPU", "H100"),
        lambda: monkeypatch.setenv("TRT", "110100"),
    ]):  # fmt: skip
        change()
        build_repository(source, tmp_path / "cache", tmp_path / str(index))
        counts.append(len(builds()))
    assert counts == [4, 4, 5, 9, 13]
    assert "--minShapes=DETECTOR_VIEW:1x224x224x3" in builds()[2]
    assert (tmp_path / "0/gate/1/model.plan").exists()


def test_engines_that_do_not_serve_fall_back_and_say_so(gpu_repository, builds, tmp_path, caplog):
    assert fastest_repository(gpu_repository, tmp_path / "cache", tmp_path) == gpu_repository
    assert "Using ONNX Runtime on CUDA, because TensorRT failed" in caplog.text


def test_the_comparison_catches_a_network_that_serves_wrong_numbers(
    repository, tmp_path, monkeypatch
):
    monkeypatch.setattr(
        "polypwatch_app.hosting.tensorrt.OnnxNetwork", OpenVinoNetwork
    )  # as a CPU rounds
    candidate = shutil.copytree(repository, tmp_path / "candidate")
    model = onnx.load(graph_file(candidate, "classifier"))
    tensor = next(t for t in model.graph.initializer if "patch_embed.proj.weight" in t.name)
    tensor.CopyFrom(onnx.numpy_helper.from_array(-onnx.numpy_helper.to_array(tensor), tensor.name))
    onnx.save(model, graph_file(candidate, "classifier"))
    RepositoryMetadata.load(candidate).seal(candidate)
    with pytest.raises(ExportError, match="classifier: FEATURES is off"):  # the other three passed
        compare_with_onnx(candidate, repository)
