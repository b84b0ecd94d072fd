"""The shipped weights against their model card, and weights of the first format."""

import json
import shutil

import pytest
from safetensors.numpy import load_file, save_file

from polypwatch.wire import prepare
from polypwatch_serving.cascade.local import open_repository, run_pipeline
from polypwatch_serving.weights.format import DEFAULT_WEIGHTS, WeightsInfo, tensor_file
from polypwatch_training.data.public import load_data
from polypwatch_training.evaluation.measuring import measure
from polypwatch_training.evaluation.observing import observe
from polypwatch_training.store import open_weights
from support.frames import face, frame
from support.processes import ROOT

SAMPLE = 60  # frames of each source
MARGIN = 0.07  # for so small a sample, and for another CPU's rounding


def card_value(row, column):
    """The first number in that cell of the model card's tables."""
    lines = (ROOT / "docs/model-card.md").read_text().splitlines()
    line = next(line for line in lines if line.startswith(f"| {row}"))
    return float(line.split("|")[1 + column].split()[0])


def test_the_default_weights_lack_nothing():
    assert WeightsInfo.load(DEFAULT_WEIGHTS).shortcomings() == []


def test_a_sample_of_the_test_splits_agrees_with_the_model_card(repository, public_data, tmp_path):
    sources = {"cvc-clinicdb": "CVC-ClinicDB", "bkai-neopolyp": "BKAI"}
    for name in (*sources, "photographs"):
        (tmp_path / name).symlink_to(public_data / name)
    frames = load_data(tmp_path).split("test")
    sample = []
    for name in (*sources, "photographs"):
        of_source = [each for each in frames if each.source == name]
        sample += of_source[:: len(of_source) // SAMPLE]
    stages = open_repository(repository)
    metrics = measure(observe(stages, sample), stages.info)

    for name, row in sources.items():
        assert metrics["cascade"][name]["F1"]["value"] == pytest.approx(
            card_value(row, 1), abs=MARGIN
        )
        assert metrics["gates"][name]["polyp frames lost: all"]["value"] <= 0.02
    accuracy = metrics["diagnosis"]["figures"]["accuracy on the surest 80%"]["value"]
    assert accuracy == pytest.approx(card_value("Accuracy on the surest 80%", 1), abs=MARGIN)
    assert metrics["gates"]["photographs"]["outside frames called outside"]["value"] > 0.8


def test_weights_of_format_1_open_and_say_what_they_lack(tmp_path):
    """Format 1 is format 2 without the embedding, the gate's second output, and their keys."""
    old = shutil.copytree(DEFAULT_WEIGHTS, tmp_path / "old")
    info = json.loads((old / "weights.json").read_text())
    del (
        info["knows_outside"],
        info["has_embedding"],
        info["parent"],
        info["runs"],
        info["calibration"]["max_outside"],
    )
    (old / "weights.json").write_text(json.dumps(info | {"format_version": 1}))
    gate = load_file(tensor_file(old, "gate"))
    gate |= {name: gate[name][:1] for name in ("linear.weight", "linear.bias")}
    save_file(gate, tensor_file(old, "gate"))
    classifier = load_file(tensor_file(old, "classifier"))
    kept = {name: tensor for name, tensor in classifier.items() if "embedding" not in name}
    save_file(kept, tensor_file(old, "classifier"))

    stages = open_weights(old)
    answer = run_pipeline(stages, prepare(frame()).tensors())
    expected = run_pipeline(open_weights(DEFAULT_WEIGHTS), prepare(frame()).tensors())
    for name in ("BOXES", "PROBABILITIES", "OBSTRUCTION"):
        assert answer[name] == pytest.approx(expected[name])
    assert not answer["EMBEDDINGS"].any()
    assert not run_pipeline(stages, prepare(face()).tensors())["OUTSIDE"].item()
    assert len(stages.info.shortcomings()) == 2
