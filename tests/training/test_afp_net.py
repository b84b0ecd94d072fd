"""Assignment and losses, against values worked out from the paper's equations."""

import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from polypwatch_training.afp_net.assignment import Targets, assign, cosine_factor, decode, make_grid
from polypwatch_training.afp_net.auxiliary import outline_loss, peak_loss
from polypwatch_training.afp_net.loss import confident_box_loss, detection_loss
from polypwatch_training.afp_net.network import AfpNet, ContextEnhancement, Prediction
from polypwatch_training.recipe import DetectorRecipe, load_recipe

GRID = make_grid([40, 20, 10, 5, 3, 1])  # at 320 px


def targets_of(*boxes, **options):
    """Of the second image of a batch, with a box of padding that must change nothing."""
    xyxy = torch.tensor([*boxes, (150, 150, 170, 170)], dtype=torch.float32) / 320
    labels = torch.arange(len(xyxy)).expand(2, -1)
    present = labels < torch.tensor([[len(xyxy)], [len(boxes)]])
    batch = assign(GRID, torch.stack([xyxy.flip(0), xyxy]), present, labels, **options)
    return Targets(*(part[1] for part in batch))


def per_level(flags):
    return [int(flags[GRID.level == level].sum()) for level in range(6)]


def point(x, y, level):
    return int(
        (
            ((GRID.xy * 320 - torch.tensor([x, y])).abs().sum(1) < 0.01) & (GRID.level == level)
        ).nonzero()
    )


def test_cosine_factors():
    assert cosine_factor(torch.arange(6), 6).tolist() == pytest.approx(
        [1, 0.793, 0.259, 0, 0, 0], abs=1e-3
    )


def test_no_box_makes_every_point_negative():
    assert targets_of().negative.all()


def test_regions_of_one_box():
    # 64 px about (160, 160) suits stride 16. The positive region reaches 24 px each way, and the
    # non-negative one 40 px, times 0.793 on the next levels and 0.259 on those beyond.
    targets = targets_of((129, 129, 191, 191))
    assert per_level(targets.positive) == [0, 4, 0, 0, 0, 0]
    assert per_level(~targets.negative) == [64, 16, 4, 1, 0, 0]
    assert per_level(~targets_of((129, 129, 191, 191), cosine_projection=False).negative) == [
        0,
        16,
        0,
        0,
        0,
        0,
    ]


def test_offsets_and_gaussian_penalty():
    targets, index = targets_of((120, 130, 200, 180)), point(152, 152, level=1)
    expected = [8 / 16, 3 / 16, math.log(80 / 16), math.log(50 / 16)]
    assert targets.offsets[index].tolist() == pytest.approx(expected, abs=1e-5)
    assert float(targets.penalty[index]) == pytest.approx(math.exp(-(64 + 9) / (2 * 80**2)))


def test_an_overlap_goes_to_the_smaller_box():
    assert targets_of((120, 120, 200, 200), (125, 125, 180, 180)).labels[point(152, 152, 1)] == 1


@given(*[st.floats(0, 250)] * 2, *[st.floats(1, 300)] * 2)
def test_every_box_has_a_positive_point_and_all_its_points_decode_to_it(x, y, width, height):
    box = (x, y, min(x + width, 320), min(y + height, 320))
    targets = targets_of(box)
    decoded = decode(targets.offsets, GRID)[~targets.negative] * 320
    assert targets.positive.any() and torch.allclose(
        decoded, torch.tensor(box, dtype=torch.float32), atol=0.01
    )
    assert not (targets.positive & targets.negative).any()


LOCALISATION = 0.45 * (0.5 * 0.5**2 + (2 - 0.5))
POSITIVE = -math.log(0.8)
FOCAL = -0.75 * (0.3**2 * math.log(0.7) + 3 * 0.1**2 * math.log(0.9))


@pytest.mark.parametrize(
    ("switches", "expected"),
    [
        ({}, 0.6 * POSITIVE + FOCAL),
        ({"gaussian_penalty": False}, POSITIVE + FOCAL),
        ({"negatives": "ohem"}, 0.6 * POSITIVE - math.log(0.7) - 2 * math.log(0.9)),
        ({"one_stage": True}, 0.6 * POSITIVE + FOCAL + math.log(5)),
    ],
)
def test_the_loss_of_one_positive_one_ignored_and_four_negative_points(switches, expected):
    logits = torch.tensor([[0.8, 0.99, 0.3, 0.1, 0.1, 0.1]]).logit()
    offsets = torch.zeros(1, 6, 4)
    offsets[0, 0] = torch.tensor([0.5, -2, 0, 0])
    index = torch.arange(6)[None]
    targets = Targets(
        index == 0, index > 1, torch.zeros(1, 6, 4), torch.full((1, 6), 0.6), index * 0
    )
    recipe = DetectorRecipe(giou_weight=0, **switches)
    loss = detection_loss(Prediction(logits, offsets, torch.zeros(1, 6, 5)), targets, GRID, recipe)
    assert float(loss) == pytest.approx(expected + LOCALISATION, rel=1e-5)


def test_an_ignored_point_belongs_to_the_box_that_shields_it():
    targets = targets_of((10, 10, 60, 60), (200, 200, 280, 280))
    ignored = ~targets.positive & ~targets.negative
    assert ignored.any() and (targets.labels == (GRID.xy[:, 0] > 0.4))[ignored].all()


def test_boxes_count_by_their_scores_unless_they_are_negative():
    offsets, index = torch.zeros(1, 4, 4), torch.arange(4)[None]
    offsets[0, 1:, 2] = math.log(2)  # twice as wide: an IoU of a half
    prediction = Prediction(torch.tensor([[0.9, 0.6, 0.5, 0.9]]).logit(), offsets, offsets[..., :0])
    targets = Targets(index == 0, index == 3, offsets * 0, index * 0, index * 0)
    loss = confident_box_loss(prediction, targets, make_grid([2]))
    assert float(loss) == pytest.approx((0.6 * 0.5 + 0.5 * 0.5) / (0.9 + 0.6 + 0.5))


def test_only_each_frames_highest_true_and_false_scores_count():
    logits = torch.tensor([[0.8, 0.5, 0.99, 0.1, 0.4], [0.1, 0.2, 0.3, 0.9, 0.2]]).logit()
    positive = torch.tensor([[1, 1, 0, 0, 0], [0, 0, 0, 0, 0]]).bool()
    background = torch.tensor([[0, 0, 0, 1, 1], [1, 1, 1, 1, 1]]).bool()
    expected = -math.log(0.8 * (1 - 0.4) * (1 - 0.9)) / 2
    assert peak_loss(logits, positive, background).item() == pytest.approx(expected, rel=1e-5)


def test_a_frame_without_a_polyp_has_no_dice_loss():
    cover = torch.tensor([[1.0, 0, 0, 0], [0, 0, 0, 0]]).reshape(2, 1, 2, 2)
    dice = (2 * 0.5 + 1) / (4 * 0.5 + 1 + 1)
    expected = math.log(2) + 0.25 * (1 - dice) / 2
    assert outline_loss(torch.zeros_like(cover), cover).item() == pytest.approx(expected)


def test_the_context_module_sees_2_4_and_6_points_far():
    module, features = ContextEnhancement(50), torch.rand(1, 50, 15, 15, requires_grad=True)
    torch.manual_seed(0)
    module(features)[0, :, 7, 7].sum().backward()
    reached = [
        chunk.abs().sum((0, 1)).nonzero().max() - 7
        for chunk in features.grad[0].split(module.widths)
    ]
    assert module.widths == [16, 17, 17] and reached == [2, 4, 6]


@pytest.mark.parametrize("backbone", ["vgg16", "resnet50"])
def test_the_paper_has_six_levels_at_320_px(backbone):
    recipe = load_recipe("paper").afp_net.replace(backbone=backbone, pretrained="")
    assert AfpNet(recipe, 2).head.pyramid.sides == [40, 20, 10, 5, 3, 1]
