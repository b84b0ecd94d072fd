"""Train, calibrate, evaluate, export and serve, on a generated site with the five classes."""

import json
from datetime import timedelta

import numpy as np
import pytest
import torch

from polypwatch import BadInputError, Client
from polypwatch_export.cache import ensure_repository
from polypwatch_serving.files.stills import read_image
from polypwatch_serving.triton.server import TritonServer
from polypwatch_serving.weights.format import (
    DEFAULT_WEIGHTS,
    WeightsInfo,
    model_version,
    tensor_file,
)
from polypwatch_training import fitting
from polypwatch_training.evaluation.measuring import ALL, measure
from polypwatch_training.evaluation.observing import observe
from polypwatch_training.fsad_net.task import fsad_tasks
from polypwatch_training.recipe import Recipe, load_recipe
from polypwatch_training.store import build, open_weights
from polypwatch_training.train import tasks_for, train, train_networks
from support.frames import holds
from support.processes import polypwatch
from support.sites import FIVE_CLASSES, make_site

TINY = {"blocks": 2, "size": 56, "batch_size": 16, "learning_rate": 3e-3}
SMALL = {
    "afp_net": TINY
    | {"size": 84, "channels": 32, "levels": 3, "steps": 90, "second_round_steps": 30},
    "fsad_net": TINY | {"steps": 50},
    "gate": TINY | {"steps": 30},
    "classifier": TINY | {"steps": 60},
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("site")


@pytest.fixture(scope="module")
def site(folder):
    return make_site(folder)


@pytest.fixture(scope="module")
def weights(site, folder):
    lines = (
        f"{name}.{key} = {value}" for name, part in SMALL.items() for key, value in part.items()
    )
    (folder / "recipe.toml").write_text("\n".join(lines))
    done = polypwatch(
        "train",
        "--data",
        folder / "manifest.json",
        "--out",
        folder / "weights",
        "--recipe",
        folder / "recipe.toml",
    )
    assert "90/90" in done.stderr and "gates: too little data" in done.stderr
    assert not (folder / "weights.checkpoints").exists()
    return folder / "weights"


def served(weights, frames):
    with (
        TritonServer(ensure_repository(weights)) as server,
        Client(server.address, timeout_s=60) as client,
    ):
        return [client.analyze(read_image(frame.file), force_detect=True) for frame in frames]


def test_five_classes_train_export_and_serve(weights, site):
    frames = site.split("test")[:16]
    for frame, result in zip(frames, served(weights, frames), strict=True):
        if not frame.boxes:
            assert result.polyps == ()
            continue
        (found,) = result.polyps
        assert tuple(found.probabilities) == FIVE_CLASSES and holds(frame.boxes[0].xyxy, found.xyxy)
        assert max(found.probabilities, key=found.probabilities.get) == frame.boxes[0].label


def test_calibrate_writes_new_weights_and_evaluate_compares_them(weights, folder):
    data, version, new = (
        ("--data", folder / "manifest.json"),
        model_version(weights),
        folder / "<new>",
    )
    calibrate = (
        "calibrate",
        *data,
        "--weights",
        weights,
        "--out",
        new,
        "--sensitivity=0.9",
        "--coverage=0.6",
    )
    polypwatch(*calibrate)
    assert model_version(weights) == version != model_version(new)
    assert WeightsInfo.load(new).calibration.min_sharpness > 0
    assert "never overwritten" in polypwatch(*calibrate, check=False).stderr

    polypwatch(
        "evaluate",
        *data,
        "--split=val",
        "--weights",
        weights,
        "--weights",
        new,
        "--out",
        folder / "report",
    )
    old, refitted = json.loads((folder / "report/evaluation.json").read_text())["weights"].values()
    assert old["detector"][ALL]["F1"]["low"] > 0.8
    assert (
        old["roc"]["feces/water"][ALL]["auc"]["value"]
        > 0.9
        < old["roc"]["FSAD-Net"][ALL]["auc"]["value"]
    )
    assert refitted["gates"][ALL]["polyp frames lost: all"]["value"] <= 0.1
    assert 0.6 <= refitted["diagnosis"]["figures"]["coverage as served"]["value"] <= 0.8
    page = (folder / "report/evaluation.html").read_text()
    assert (
        page.count("data:image/svg+xml") == 5
        and "&lt;new&gt;" in page
        and "http" not in page.split("base64")[0]
    )
    assert "image/jpeg" not in page


def test_patients_frames_are_in_the_page_only_when_asked_for(site, folder, tmp_path):
    for options, is_shown in (([], False), (["--gallery"], True)):
        polypwatch("evaluate", "--data", folder / "manifest.json", "--out", tmp_path, *options)
        assert ("image/jpeg" in (tmp_path / "evaluation.html").read_text()) == is_shown


def test_one_network_is_trained_and_the_rest_are_kept(weights, site, tmp_path):
    recipe = Recipe.model_validate({"fsad_net": TINY | {"steps": 2}})
    remarks = train(site, recipe, tmp_path / "new", parent=weights, networks=["gate", "fsad_net"])
    assert "the default gate is kept" in remarks[0]  # since the site has no frame from outside
    for name, origin in (("afp_net", weights), ("gate", DEFAULT_WEIGHTS)):
        assert (
            tensor_file(tmp_path / "new", name).read_bytes()
            == tensor_file(origin, name).read_bytes()
        )
    info = WeightsInfo.load(tmp_path / "new")
    assert (info.parent, info.knows_outside) == (model_version(weights), True)
    assert info.calibration.min_score == WeightsInfo.load(weights).calibration.min_score
    assert info.classes == FIVE_CLASSES


def test_calibrate_says_so_when_there_is_too_little_data(weights, tmp_path):
    make_site(tmp_path, [("val", 8)])
    done = polypwatch(
        "calibrate",
        "--data",
        tmp_path / "manifest.json",
        "--weights",
        weights,
        "--out",
        tmp_path / "new",
        check=False,
    )
    assert done.returncode == 1 and "needs 100 polyp frames, and there are 5" in done.stderr
    assert not (tmp_path / "new").exists()


def test_an_interrupted_run_resumes_to_the_same_weights(site, tmp_path, monkeypatch):
    recipe, steps = Recipe.model_validate({"classifier": TINY | {"steps": 8}}), []
    step = fitting._Module.training_step

    def run(name):
        return train_networks(
            recipe, site.split("train")[:16], FIVE_CLASSES, tmp_path / name, ["classifier"]
        )["classifier"]

    def failing_once(module, batch):
        steps.append(module.global_step)
        if len(steps) == 6:
            raise RuntimeError("power cut")
        return step(module, batch)

    whole = run("whole")
    monkeypatch.setattr(fitting, "CHECKPOINT_INTERVAL", timedelta(microseconds=1))
    monkeypatch.setattr(fitting._Module, "training_step", failing_once)
    with pytest.raises(RuntimeError, match="power cut"):
        run("broken")
    resumed = run("broken")
    assert steps == [0, 1, 2, 3, 4, 5, 5, 6, 7]
    assert all(
        torch.allclose(whole[name], resumed[name], atol=1e-5)
        for name in whole
        if "novelty" not in name
    )


@pytest.mark.xdist_group("serving")  # which has time left when it gets here
def test_the_one_stage_detector_learns_classes_and_serves(site, tmp_path):
    changes = {name: SMALL[name] | {"steps": 2} for name in ("gate", "fsad_net")}
    detector = SMALL["afp_net"] | {
        "one_stage": load_recipe("one-stage").afp_net.one_stage,
        "steps": 140,
        "second_round_steps": 0,
    }
    train(site, Recipe.model_validate(changes | {"afp_net": detector}), tmp_path / "weights")
    stages = open_weights(tmp_path / "weights")
    figures = measure(observe(stages, site.split("test")), stages.info)
    assert figures["diagnosis"]["figures"]["accuracy"]["value"] > 0.7
    frames = site.split("test")[:5]
    found = [result.polyps[0] for result in served(tmp_path / "weights", frames)]
    assert all(holds(f.boxes[0].xyxy, p.xyxy) for f, p in zip(frames, found, strict=True))
    assert {(tuple(p.probabilities), p.embedding) for p in found} == {(FIVE_CLASSES, None)}


def paper(**changes):
    """The paper preset from random weights, which need no download."""
    recipe = load_recipe("paper")
    cut = {"pretrained": "", "batch_size": 2, "steps": 1} | changes
    return recipe.replace(**{name: part.replace(**cut) for name, part in recipe.networks.items()})


def test_the_papers_networks_train_export_and_serve_at_full_size(site, tmp_path):
    recipe = paper()
    recipe = recipe.replace(fsad_net=recipe.fsad_net.replace(infomax_steps=2))
    few = site.replace(frames=site.frames[:8])
    train(few, recipe, tmp_path / "weights")
    info = WeightsInfo.load(tmp_path / "weights")
    assert (info.points, info.features) == (40**2 + 20**2 + 10**2 + 5**2 + 3**2 + 1, 1024)
    info.replace(calibration=info.calibration.replace(min_score=1e-4)).save(tmp_path / "weights")
    (result,) = served(tmp_path / "weights", site.frames[:1])
    assert sum(result.polyps[0].probabilities.values()) == pytest.approx(1)
    assert {found.label for found in result.polyps} == {None}  # there was no `val` to calibrate on
    assert "never calibrated" in info.shortcomings()[0]


@pytest.mark.parametrize(
    ("name", "changes"),
    [
        ("afp_net", {}),
        ("afp_net", {"backbone": "resnet18", "fpn": False, "cem": False, "negatives": "ohem"}),
        (
            "afp_net",
            {"backbone": "resnet50", "cosine_projection": False, "gaussian_penalty": False},
        ),
        ("gate", {}),
        ("classifier", {"bayesian": False}),
    ],
)
def test_each_of_the_papers_networks_learns_a_batch(site, tmp_path, name, changes):
    recipe = paper(size=64, batch_size=4, steps=25, learning_rate=5e-4)
    narrow = {"levels": 4, "channels": 48} if name == "afp_net" else {}
    recipe = recipe.replace(**{name: recipe.networks[name].replace(**narrow, **changes)})
    torch.manual_seed(0)
    (task,) = tasks_for(build(name, recipe, 5), recipe, site.split("train"), FIVE_CLASSES)
    batch = task.make_batch(np.random.default_rng(0))
    before = task.loss(batch).item()
    fitting.fit(
        fitting.Task(name, task.network, task.recipe, lambda _: batch, task.loss), tmp_path, 0
    )
    task.network.train()
    assert task.loss(batch).item() < 0.6 * before


@pytest.mark.xdist_group("serving")
def test_deep_infomax_learns_and_then_a_few_polyp_frames_do(site, tmp_path):
    recipe = paper(size=32, batch_size=16, steps=900, learning_rate=1e-3)
    few_shot = recipe.fsad_net.replace(infomax_steps=60, polyp_frames=10)
    torch.manual_seed(0)
    network = build("fsad_net", recipe, 5)
    for task in fsad_tasks(network, few_shot, site.split("train")):
        batches = [task.make_batch(np.random.default_rng([9, 9, n])) for n in range(16)]
        before = sum(task.loss(batch).item() for batch in batches)
        fitting.fit(task, tmp_path, 0)
        assert sum(task.loss(batch).item() for batch in batches) < 0.85 * before, task.name


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[afp_net]\ncme = false", "afp_net.cme"),
        ("gate.size = 100", "multiple of 14"),
        ("gate.backbone = 'vgg16'", "no adapters"),
        ("[gate", "line 1"),
    ],
)
def test_a_bad_recipe_is_named(tmp_path, text, cause):
    (tmp_path / "recipe.toml").write_text(text + "\n")
    with pytest.raises(BadInputError, match=cause):
        load_recipe(str(tmp_path / "recipe.toml"))


def test_training_refuses_a_patient_on_both_sides(site, tmp_path):
    leaking = site.replace(frames=(*site.frames, site.frames[0].replace(split="test")))
    with pytest.raises(BadInputError, match="patient train0 of site is in test and train"):
        train(leaking, Recipe(), tmp_path / "weights")
