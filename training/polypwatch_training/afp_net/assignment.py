"""Anchor-free label assignment and box coding. Lengths are shares of the image's side."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

POSITIVE_SCALE = 0.75  # epsilon_p
NON_NEGATIVE_SCALE = 1.25  # epsilon_n
COSINE_LAMBDA = 2.5
GAUSSIAN_ALPHA = 1.0
STRIDES_PER_BOX = 4.0  # the best level is the one on which a box spans about so many points
_MIN_SIZE = 1e-4  # keeps the padding's targets finite
_MAX_LOG_SIZE = 6  # keeps an untrained network's boxes finite


class Grid(NamedTuple):
    """The points of all pyramid levels, finest first, row by row."""

    xy: Tensor  # [points, 2]
    stride: Tensor  # [points]
    level: Tensor  # [points]


class Targets(NamedTuple):
    """What each point should predict. One that is neither positive nor negative is ignored."""

    positive: Tensor  # [batch, points], bool
    negative: Tensor  # [batch, points], bool
    offsets: Tensor  # [batch, points, 4], to the point's box (eq. 4). Ignored points have one too
    penalty: Tensor  # [batch, points], the Gaussian weight of eq. 6
    labels: Tensor  # [batch, points], the class index of the point's box


def make_grid(sides: list[int]) -> Grid:
    """The centres of the cells of square feature maps with these sides."""
    xy = []
    stride = []
    level = []
    for index, side in enumerate(sides):
        steps = (torch.arange(side) + 0.5) / side
        xy.append(torch.cartesian_prod(steps, steps).flip(1))
        stride.append(torch.full((side * side,), 1 / side))
        level.append(torch.full((side * side,), index))
    return Grid(torch.cat(xy), torch.cat(stride), torch.cat(level))


def cosine_factor(level_distance: Tensor, levels: Tensor | int) -> Tensor:
    """Eq. 2. The angle stops at a right angle, where the factor reaches zero."""
    angle = COSINE_LAMBDA * level_distance * math.pi / (2 * levels)
    return torch.where(angle < math.pi / 2, angle.cos(), 0)


def assign(
    grid: Grid, xyxy: Tensor, present: Tensor, labels: Tensor, cosine_projection: bool = True
) -> Targets:
    """Match the points of each image of a batch to its true boxes.

    Args:
        grid: The detector's points.
        xyxy: `[batch, boxes, 4]`, the true boxes, padded to one number of at least 1.
        present: `[batch, boxes]`, false for the padding.
        labels: `[batch, boxes]`, the boxes' class indices.
        cosine_projection: Also ignore points around a box on the levels next to its best one.
    """
    centre = (xyxy[..., :2] + xyxy[..., 2:]) / 2  # [batch, boxes, 2]
    size = (xyxy[..., 2:] - xyxy[..., :2]).clamp(min=_MIN_SIZE)  # [batch, boxes, 2]
    area = size.prod(dim=2, keepdim=True)  # [batch, boxes, 1]

    # Measure every point against every box. The tensors below are [batch, boxes, points].
    to_centre = centre[:, :, None] - grid.xy
    squared_distance = to_centre.square().sum(dim=3)
    # A box that is scaled by this much about its centre just holds the point.
    scale_to_hold = (2 * to_centre.abs() / size[:, :, None]).amax(dim=3)

    # Give each box the level whose stride suits its size.
    span_in_strides = area.sqrt() / grid.stride
    misfit = (span_in_strides / STRIDES_PER_BOX).log().abs()
    level_distance = (grid.level - grid.level[misfit.argmin(dim=2, keepdim=True)]).abs()
    on_best_level = level_distance == 0

    # There, the points in the box's middle are positive. So is the nearest one, since a small box
    # may lie between points.
    in_positive_region = on_best_level & (scale_to_hold <= POSITIVE_SCALE)
    distance_on_level = squared_distance.masked_fill(~on_best_level, math.inf)
    in_positive_region.scatter_(2, distance_on_level.argmin(dim=2, keepdim=True), True)
    in_positive_region &= present[..., None]

    # The points around it are not negative, in a region that shrinks from level to level (eq. 3).
    levels = grid.level[-1] + 1
    shrink = cosine_factor(level_distance, levels) if cosine_projection else on_best_level.float()
    in_non_negative_region = (scale_to_hold < NON_NEGATIVE_SCALE * shrink) & present[..., None]

    # Where regions overlap, a point goes to the smallest box. From here on: [batch, points].
    positive = in_positive_region.any(dim=1)
    negative = ~positive & ~in_non_negative_region.any(dim=1)
    is_candidate = torch.where(positive[:, None], in_positive_region, in_non_negative_region)
    matched_box = torch.where(is_candidate, area, math.inf).argmin(dim=1)
    matched_size = size.take_along_dim(matched_box[..., None], dim=1)
    to_matched = centre.take_along_dim(matched_box[..., None], dim=1) - grid.xy

    # Encode that box in the point's own strides (eq. 4), and weigh the point by how central it
    # is (eq. 6).
    stride = grid.stride[:, None]
    offsets = torch.cat([to_matched / stride, (matched_size / stride).log()], dim=2)
    variance = GAUSSIAN_ALPHA * matched_size.amax(dim=2).square()
    penalty = torch.exp(-to_matched.square().sum(dim=2) / (2 * variance))
    return Targets(positive, negative, offsets, penalty, labels.gather(1, matched_box))


def decode(offsets: Tensor, grid: Grid) -> Tensor:
    """Eq. 4 backwards: `[..., points, 4]` offsets to left, top, right and bottom."""
    stride = grid.stride[:, None]
    centre = grid.xy + offsets[..., :2] * stride
    half_size = offsets[..., 2:].clamp(max=_MAX_LOG_SIZE).exp() * (stride / 2)
    return torch.cat([centre - half_size, centre + half_size], dim=-1)
