import shutil

import numpy as np
import pytest

from polypwatch import BadInputError
from polypwatch_export import repository as exporting
from polypwatch_export.cache import is_current
from polypwatch_export.configs import generate, stage_instances
from polypwatch_export.parity import ExportError, check_parity
from polypwatch_serving.weights.format import DEFAULT_WEIGHTS, WeightsInfo
from polypwatch_training.recipe import Recipe, load_recipe
from polypwatch_training.store import load_network
from support.processes import ROOT

INFO = WeightsInfo.load(DEFAULT_WEIGHTS)


def test_the_committed_configs_are_the_generated_ones():
    for name, text in generate(INFO, "cpu").items():
        assert (ROOT / "model_repository" / name).read_text() == text, "run `make configs`"


def test_the_default_weights_come_from_their_recipe_and_no_test_set():
    recipe = load_recipe("long-fine-tune", Recipe())
    for name in ("afp_net", "fsad_net", "classifier"):
        assert getattr(Recipe.model_validate(INFO.recipe), name) == getattr(recipe, name)
    assert "cvc-clinicdb" not in INFO.trained_on | INFO.calibrated_on


@pytest.mark.parametrize("wrong", [np.nan, 0.01])
def test_parity_catches_a_graph_that_is_wrong_only_in_larger_batches(wrong):
    def original(views):
        return {"OUT": np.zeros((len(views), 1))}

    def converted(views):
        return {"OUT": np.full((len(views), 1), wrong if len(views) > 2 else 0)}

    with pytest.raises(ExportError, match=r"OUT is off by .* at batch size 5"):
        check_parity("net", original, converted, 32, 1e-3)


def test_parity_lets_tied_boxes_change_places_and_catches_a_shifted_one():
    boxes = np.random.default_rng(0).random((1, 32, 4))

    def detector(changed):
        return lambda views: {"POINT_BOXES": changed.repeat(len(views), axis=0)}

    assert check_parity("net", detector(boxes), detector(boxes[:, ::-1]), 32, 1e-3) == 0
    with pytest.raises(ExportError, match="POINT_BOXES is off"):
        check_parity("net", detector(boxes), detector(boxes + 0.01), 32, 1e-3)


def test_the_stages_beside_a_gpu_follow_the_hosts_cores():
    assert [stage_instances("preprocess", cores) for cores in (2, 16, 32, 256)] == [2, 6, 12, 16]


def test_a_failed_export_leaves_the_previous_repository_whole(repository, tmp_path, monkeypatch):
    out = shutil.copytree(repository, tmp_path / "models")
    monkeypatch.setattr(exporting, "FP32_TOLERANCE", 0)
    with pytest.raises(ExportError):
        exporting.export(DEFAULT_WEIGHTS, out)
    assert is_current(out, DEFAULT_WEIGHTS, "cpu")
    assert list(tmp_path.iterdir()) == [out]


def test_export_will_not_replace_a_folder_of_other_things(tmp_path):
    (tmp_path / "thesis.txt").write_text("mine")
    with pytest.raises(BadInputError, match="holds more than"):
        exporting.export(DEFAULT_WEIGHTS, tmp_path)
    assert (tmp_path / "thesis.txt").read_text() == "mine"


def test_other_weights_another_target_or_a_damaged_file_make_it_stale(repository, tmp_path):
    copy, weights = (
        shutil.copytree(repository, tmp_path / "models"),
        shutil.copytree(DEFAULT_WEIGHTS, tmp_path / "w"),
    )
    assert is_current(copy, weights, "cpu") and not is_current(copy, weights, "gpu")
    INFO.replace(calibration=INFO.calibration.replace(temperature=9)).save(weights)
    assert not is_current(copy, weights, "cpu")
    graph = copy / "gate/1/model.onnx"
    graph.write_bytes(graph.read_bytes()[::-1])
    assert not is_current(copy, DEFAULT_WEIGHTS, "cpu")


def test_damaged_weights_are_named(tmp_path):
    weights = shutil.copytree(DEFAULT_WEIGHTS, tmp_path / "w")
    (weights / "gate.safetensors").write_bytes(b"version https")
    with pytest.raises(BadInputError, match=r"gate\.safetensors is damaged"):
        load_network(weights, "gate")
