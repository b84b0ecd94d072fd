"""Train, calibrate, evaluate, export and serve, on a generated site with the five classes."""

import json
import signal
import subprocess
import sys
from datetime import timedelta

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
from polypwatch_training.afp_net.network import AfpNet
from polypwatch_training.evaluation.measuring import ALL, measure
from polypwatch_training.evaluation.observing import observe
from polypwatch_training.fsad_net.task import fsad_tasks
from polypwatch_training.plan import Plan
from polypwatch_training.recipe import Recipe, load_recipe
from polypwatch_training.scenes.frames import TrainingSet
from polypwatch_training.scenes.randomness import Randomness
from polypwatch_training.store import build, open_weights, read_recipe, stored_state
from polypwatch_training.train import tasks_for, train, train_networks
from support.frames import holds
from support.processes import polypwatch, run
from support.sites import FIVE_CLASSES, make_site

TINY = {"blocks": 2, "size": 56, "batch_size": 16, "learning_rate": 3e-3}
SMALL = {
    "afp_net": TINY | {"size": 84, "channels": 32, "levels": 3, "steps": 160},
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
    assert "160/160" in done.stderr and "gates: too little data" in done.stderr
    assert not (folder / "weights.checkpoints").exists()
    return folder / "weights"


def training_set(site, scratch):
    return TrainingSet(site.split("train"), FIVE_CLASSES, scratch)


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

    done = polypwatch(
        "evaluate",
        *data,
        "--split=val",
        "--weights",
        weights,
        "--weights",
        new,
        "--out",
        folder / "report",
        "--fail-if-worse",
        check=False,
    )
    assert done.returncode == 1 and "polyps that get a diagnosis" in done.stderr.splitlines()[-1]
    assert "B - A (95% interval)" in done.stdout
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


def test_a_site_with_boxes_alone_tunes_the_detector_and_keeps_the_rest(weights, site, tmp_path):
    frames = [
        frame.replace(boxes=tuple(box.replace(label=None) for box in frame.boxes))
        for frame in site.frames
    ]
    site.replace(frames=frames).save(tmp_path / "site.json")
    (tmp_path / "recipe.toml").write_text("afp_net.steps = 3")
    done = polypwatch(
        *("train", "--data", tmp_path / "site.json", "--recipe", tmp_path / "recipe.toml"),
        *("--weights", weights, "--network", "afp_net", "--out", tmp_path / "new"),
    )
    # Three steps from nothing would find no polyp.
    _, before, after, *_ = next(r.split() for r in done.stdout.splitlines() if "recall" in r)
    assert float(before) > 0.8 < float(after)

    for name in ("afp_net", "fsad_net", "classifier", "gate"):
        old, new = (tensor_file(each, name).read_bytes() for each in (weights, tmp_path / "new"))
        assert (old == new) == (name != "afp_net")
    parent, info = WeightsInfo.load(weights), WeightsInfo.load(tmp_path / "new")
    assert info.classes == FIVE_CLASSES
    assert info.calibration.replace(min_score=1) == parent.calibration.replace(min_score=1)
    first, second = info.runs
    assert (first.parent, first.fine_tuned, len(first.networks)) == (None, (), 4)
    assert (second.parent, second.fine_tuned) == (model_version(weights), ("afp_net",))
    assert second.frames == {"site": 120} and len(second.networks["afp_net"]["phases"]) == 2


def test_the_default_classifier_is_tuned_to_a_sites_own_classes(site, tmp_path):
    recipe = load_recipe("default", read_recipe(DEFAULT_WEIGHTS))
    recipe = recipe.replace(classifier=recipe.classifier.replace(steps=2))
    few = site.replace(frames=site.frames[:8])
    train(few, recipe, tmp_path / "new", DEFAULT_WEIGHTS, ["classifier"])
    old, new = (stored_state(each, "classifier") for each in (DEFAULT_WEIGHTS, tmp_path / "new"))
    hidden = "head.hidden.linear.weight"
    assert torch.allclose(old[hidden], new[hidden], atol=2e-3)
    assert len(new["head.output.linear.bias"]) == 2 * len(FIVE_CLASSES)
    assert "never calibrated" in WeightsInfo.load(tmp_path / "new").shortcomings()[0]


def test_a_share_of_the_parent_is_blended_back(site, tmp_path):
    def change(share):
        recipe = load_recipe("default", read_recipe(DEFAULT_WEIGHTS))
        recipe = recipe.replace(fsad_net=recipe.fsad_net.replace(steps=2, parent_share=share))
        plan = Plan(recipe, DEFAULT_WEIGHTS, FIVE_CLASSES, ["fsad_net"])
        state = train_networks(plan, site.frames[:8], tmp_path)["fsad_net"]
        return state["score.0.bias"] - stored_state(DEFAULT_WEIGHTS, "fsad_net")["score.0.bias"]

    whole = change(0)
    assert whole.abs().max() > 1e-5 and torch.allclose(change(0.75), whole / 4, atol=1e-6)


def test_weights_without_a_gate_for_outside_get_the_default_one(weights, site, tmp_path):
    recipe = load_recipe("default", read_recipe(weights))
    few = site.replace(frames=site.frames[:8])
    assert "default gate is kept" in train(few, recipe, tmp_path / "new", weights, ["gate"])[0]
    gate = tensor_file(tmp_path / "new", "gate").read_bytes()
    assert gate == tensor_file(DEFAULT_WEIGHTS, "gate").read_bytes()
    assert WeightsInfo.load(tmp_path / "new").knows_outside


def test_the_accurate_recipe_is_packed_and_learns_offline_and_serves(weights, site, tmp_path):
    """At a small size, and with a teacher of the pupil's backbone, which needs no more downloads."""
    (tmp_path / "small.toml").write_text(
        "[afp_net]\nsize = 84\nblocks = 2\nfrozen_blocks = 0\nlevels = 3\nchannels = 32\n"
        "batch_size = 12\nsteps = 120\nlearning_rate = 3e-3\n"
        "teacher = {backbone = 'dinov2-small', blocks = 3, steps = 120, learning_rate = 3e-3}\n"
    )
    manifest = site.frames[0].file.with_name("manifest.json")
    job = tmp_path / "gpu job"
    polypwatch("pack", "--data", manifest, "--recipe", tmp_path / "small.toml", "--out", job)
    moved = job.rename(tmp_path / "elsewhere")
    offline = {"PYTHON": sys.executable, "HF_HUB_OFFLINE": "1", "HF_HOME": str(tmp_path / "empty")}
    done = run(moved / "train.sh", "--weights", weights, "--network", "afp_net", env=offline)
    assert "teacher" in done.stderr and "120/120" in done.stderr
    frames = site.split("test")[:5]
    for frame, result in zip(frames, served(moved / "weights", frames), strict=True):
        assert holds(frame.boxes[0].xyxy, result.polyps[0].xyxy)


def test_the_accurate_preset_has_a_teacher_with_the_pupils_points():
    recipe = load_recipe("accurate").afp_net
    assert (recipe.size, recipe.blocks, recipe.as_teacher.backbone) == (448, 12, "dinov2-base")
    shallow = {"pretrained": "", "tuning": "full", "blocks": 2}
    pupil, teacher = (AfpNet(each.replace(**shallow), 2) for each in (recipe, recipe.as_teacher))
    assert torch.equal(pupil.grid.xy, teacher.grid.xy) and teacher.backbone.channels == [2 * 768]


def test_a_terminated_run_does_not_exit_as_if_it_were_done(site, tmp_path):
    manifest = site.frames[0].file.with_name("manifest.json")
    script = (
        "import os, signal; from polypwatch_training import fitting; "
        "fitting._Progress.on_train_batch_end = lambda *_: os.kill(os.getpid(), signal.SIGTERM); "
        "from polypwatch_app.__main__ import main; main()"
    )
    options = (
        "--data",
        manifest,
        "--out",
        tmp_path / "new",
        "--weights=default",
        "--network=classifier",
    )
    done = subprocess.run([sys.executable, "-c", script, "train", *options], check=False)
    assert done.returncode == 128 + signal.SIGTERM and not (tmp_path / "new").exists()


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

    def trained(name):
        plan = Plan(recipe, None, FIVE_CLASSES, ["classifier"], {"afp_net": DEFAULT_WEIGHTS})
        return train_networks(plan, site.split("train")[:16], tmp_path / name)["classifier"]

    def failing_once(module, batch):
        steps.append(module.global_step)
        if len(steps) == 6:
            raise RuntimeError("power cut")
        return step(module, batch)

    whole = trained("whole")
    monkeypatch.setattr(fitting, "CHECKPOINT_INTERVAL", timedelta(microseconds=1))
    monkeypatch.setattr(fitting._Module, "training_step", failing_once)
    with pytest.raises(RuntimeError, match="power cut"):
        trained("broken")
    resumed = trained("broken")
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
        "steps": 180,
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
    (task,) = tasks_for(build(name, recipe, 5), recipe, training_set(site, tmp_path))
    batch = task.make_batch(Randomness(0), 0)
    before = task.loss(batch).item()
    fitting.fit(
        fitting.Task(name, task.network, task.recipe, lambda *_: batch, task.loss), tmp_path, 0
    )
    task.network.train()
    assert task.loss(batch).item() < 0.6 * before


@pytest.mark.xdist_group("serving")
def test_deep_infomax_learns_and_then_a_few_polyp_frames_do(site, tmp_path):
    recipe = paper(size=32, batch_size=16, steps=900, learning_rate=1e-3)
    few_shot = recipe.fsad_net.replace(infomax_steps=60, polyp_frames=10)
    torch.manual_seed(0)
    network = build("fsad_net", recipe, 5)
    for task in fsad_tasks(network, few_shot, training_set(site, tmp_path)):
        batches = [task.make_batch(Randomness([9, 9, n]), 0) for n in range(16)]
        before = sum(task.loss(batch).item() for batch in batches)
        fitting.fit(task, tmp_path, 0)
        assert sum(task.loss(batch).item() for batch in batches) < 0.85 * before, task.name


def test_training_refuses_a_patient_on_both_sides(site, tmp_path):
    leaking = site.replace(frames=(*site.frames, site.frames[0].replace(split="test")))
    with pytest.raises(BadInputError, match="patient train0 of site is in test and train"):
        train(leaking, Recipe(), tmp_path / "weights")
