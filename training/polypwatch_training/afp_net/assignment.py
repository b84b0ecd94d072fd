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
_MAX_LOG_SIZE = 6  # keeps an untrained network's boxes finite


class Grid(NamedTuple):
    """The points of all pyramid levels, finest first, row by row."""

    xy: Tensor  # [points, 2]
    stride: Tensor  # [points]
    level: Tensor  # [points]


class Targets(NamedTuple):
    """What each point should predict. One that is neither positive nor negative is ignored."""

    positive: Tensor  # [points], bool
    negative: Tensor  # [points], bool
    offsets: Tensor  # [points, 4], to the point's box, as in eq. 4. Ignored points have one too
    penalty: Tensor  # [points], the Gaussian weight of eq. 6
    labels: Tensor  # [points], the class index of the point's box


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


def cosine_factor(level_distance: Tensor, levels: int) -> Tensor:
    """Eq. 2. The angle stops at a right angle, where the factor reaches zero."""
    angle = COSINE_LAMBDA * level_distance * math.pi / (2 * levels)
    return torch.where(angle < math.pi / 2, angle.cos(), 0)


def assign(grid: Grid, xyxy: Tensor, labels: Tensor, cosine_projection: bool = True) -> Targets:
    """Match the points of one image to its true boxes.

    Args:
        grid: The detector's points.
        xyxy: `[boxes, 4]`, the true boxes.
        labels: `[boxes]`, their class indices.
        cosine_projection: Also ignore points around a box on the levels next to its best one.
    """
    if not len(xyxy):
        return _all_negative(grid)
    centre = (xyxy[:, :2] + xyxy[:, 2:]) / 2  # [boxes, 2]
    size = xyxy[:, 2:] - xyxy[:, :2]  # [boxes, 2]
    area = size.prod(dim=1)  # [boxes]

    # Measure every point against every box. The tensors below are [boxes, points].
    to_centre = centre[:, None] - grid.xy
    squared_distance = to_centre.square().sum(dim=2)
    # A box that is scaled by this much about its centre just holds the point.
    scale_to_hold = (2 * to_centre.abs() / size[:, None]).amax(dim=2)

    # Give each box the level whose stride suits its size.
    span_in_strides = area.sqrt()[:, None] / grid.stride
    best_level = grid.level[(span_in_strides / STRIDES_PER_BOX).log().abs().argmin(dim=1)]
    level_distance = (grid.level - best_level[:, None]).abs()
    on_best_level = level_distance == 0

    # There, the points in the box's middle are positive. So is the nearest one, since a small box
    # may lie between points.
    in_positive_region = on_best_level & (scale_to_hold <= POSITIVE_SCALE)
    nearest_point = squared_distance.masked_fill(~on_best_level, math.inf).argmin(dim=1)
    in_positive_region[torch.arange(len(xyxy)), nearest_point] = True

    # The points around it are not negative, in a region that shrinks from level to level (eq. 3).
    levels = int(grid.level[-1]) + 1
    shrink = cosine_factor(level_distance, levels) if cosine_projection else on_best_level.float()
    in_non_negative_region = scale_to_hold < NON_NEGATIVE_SCALE * shrink

    # Where regions overlap, a point goes to the smallest box. From here on, tensors are [points].
    positive = in_positive_region.any(dim=0)
    negative = ~positive & ~in_non_negative_region.any(dim=0)
    is_candidate = torch.where(positive, in_positive_region, in_non_negative_region)
    matched_box = torch.where(is_candidate, area[:, None], math.inf).argmin(dim=0)
    pairs = matched_box, torch.arange(len(matched_box))

    # Encode that box in the point's own strides (eq. 4), and weigh the point by how central it
    # is (eq. 6).
    stride = grid.stride[:, None]
    offsets = torch.cat([to_centre[pairs] / stride, (size[matched_box] / stride).log()], dim=1)
    variance = GAUSSIAN_ALPHA * size[matched_box].amax(dim=1).square()
    penalty = torch.exp(-squared_distance[pairs] / (2 * variance))
    return Targets(positive, negative, offsets, penalty, labels[matched_box])


def decode(offsets: Tensor, grid: Grid) -> Tensor:
    """Eq. 4 backwards: `[..., points, 4]` offsets to left, top, right and bottom."""
    stride = grid.stride[:, None]
    centre = grid.xy + offsets[..., :2] * stride
    half_size = offsets[..., 2:].clamp(max=_MAX_LOG_SIZE).exp() * (stride / 2)
    return torch.cat([centre - half_size, centre + half_size], dim=-1)


def _all_negative(grid: Grid) -> Targets:
    points = len(grid.xy)
    return Targets(
        positive=torch.zeros(points, dtype=torch.bool),
        negative=torch.ones(points, dtype=torch.bool),
        offsets=torch.zeros(points, 4),
        penalty=torch.zeros(points),
        labels=torch.zeros(points, dtype=torch.long),
    )
