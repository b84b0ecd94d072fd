"""Recipes, and the plan that a run makes of one."""

import pytest

from polypwatch import BadInputError
from polypwatch_serving.weights.format import DEFAULT_WEIGHTS
from polypwatch_training.data.manifest import Box, Frame, Manifest
from polypwatch_training.plan import make_plan
from polypwatch_training.recipe import PRESETS, Recipe, load_recipe
from polypwatch_training.store import read_recipe

DEFAULT = read_recipe(DEFAULT_WEIGHTS)


@pytest.fixture
def load(tmp_path):
    def load_text(text, parent=None):
        (tmp_path / "recipe.toml").write_text(text + "\n")
        return load_recipe(str(tmp_path / "recipe.toml"), parent)

    return load_text


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[afp_net]\ncme = false", "afp_net.cme"),
        ("gate.size = 100", "multiple of 14"),
        ("gate.backbone = 'vgg16'", "no adapters"),
        ("[gate", "line 1"),
        ("gate = 3", "gate"),
        ("afp_net.phases = [{share = 0.5}]", "add up to 1"),
        ("afp_net.phases = []", "add up to 1"),
        ("[afp_net]\nbackbone = 'vgg16'\ntuning = 'full'\nteacher.steps = 1", "only a DINOv2"),
    ],
)
@pytest.mark.parametrize("parent", [None, DEFAULT])
def test_a_bad_recipe_is_named(load, text, cause, parent):
    with pytest.raises(BadInputError, match=cause):
        load(text, parent)


@pytest.mark.parametrize("preset", sorted(path.stem for path in PRESETS.glob("*.toml")))
def test_every_backbone_of_a_preset_is_pinned(preset):
    for network in load_recipe(preset).networks.values():
        assert not network.pretrained or len(network.pretrained.partition("@")[2]) == 40


def test_the_phases_follow_each_other(load):
    recipe = load("afp_net.phases = [{share = 0.25, strength = 1}, {share = 0.75, strength = 0}]")
    assert [recipe.afp_net.phase_at(done).strength for done in (0, 0.24, 0.25, 1)] == [1, 1, 0, 0]


def test_the_rounds_of_a_released_recipe_become_steps(load):
    assert load("[afp_net]\nsteps = 100\nsecond_round_steps = 200").afp_net.steps == 950
    one_round = load("[afp_net]\nsteps = 100\nsecond_round_steps = 0").afp_net
    assert (one_round.steps, one_round.outline_weight) == (100, 0)


def test_fine_tuning_has_the_parents_architecture_and_a_short_schedule(load):
    parent = load("[afp_net]\nsize = 84\nblocks = 3\nchannels = 32\nsteps = 9999")
    detector = load("afp_net.learning_rate = 1e-5", parent).afp_net
    assert (detector.size, detector.blocks, detector.channels) == (84, 3, 32)
    assert (detector.steps, detector.learning_rate) == (300, 1e-5)
    assert load_recipe("paper", parent) == load_recipe("paper")


def site(*labels, normal=True):
    boxes = [(Box(xyxy=(0, 0, 9, 9), label=label),) for label in labels] + [()] * normal
    frames = (Frame(file="x", source="s", group="g", split="train", boxes=each) for each in boxes)
    return Manifest(frames=tuple(frames))


@pytest.mark.parametrize(
    ("manifest", "trained"),
    [
        (site(None, normal=False), ["afp_net"]),
        (site("neoplastic"), ["afp_net", "fsad_net"]),
        (site("I", "II"), ["afp_net", "fsad_net", "classifier"]),
    ],
)
def test_fine_tuning_trains_what_the_data_can_and_says_what_it_keeps(manifest, trained):
    plan = make_plan(manifest, load_recipe("default", DEFAULT), DEFAULT_WEIGHTS, None)
    assert plan.trained == trained and all(map(plan.fine_tunes, trained))
    assert [remark.partition(":")[0] for remark in plan.remarks if "kept" in remark] == [*plan.kept]
    assert ("more false boxes" in plan.remarks[-1]) == ("fsad_net" not in trained)
    assert plan.classes == (
        ("I", "II") if "classifier" in trained else ("neoplastic", "non_neoplastic")
    )


def test_a_network_that_is_asked_for_and_cannot_be_trained_is_an_error():
    with pytest.raises(BadInputError, match=r"classifier cannot be trained.*two classes"):
        make_plan(site(None), Recipe(), DEFAULT_WEIGHTS, ["classifier"])


def test_another_architecture_starts_anew():
    plan = make_plan(site(None), load_recipe("accurate", DEFAULT), DEFAULT_WEIGHTS, ["afp_net"])
    assert plan.trained == ["afp_net"] and not plan.fine_tunes("afp_net")
    assert plan.recipe.fsad_net == DEFAULT.fsad_net
