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


class Grid(NamedTuple):
    """The points of all levels, finest first, row by row."""

    xy: Tensor  # [points, 2]
    stride: Tensor  # [points]
    level: Tensor  # [points]


class Targets(NamedTuple):
    """For each point. One that is neither positive nor negative is ignored, but has its box."""

    positive: Tensor
    negative: Tensor
    offsets: Tensor
    penalty: Tensor
    labels: Tensor


def make_grid(sides: list[int]) -> Grid:
    xy, stride, level = [], [], []
    for index, side in enumerate(sides):
        steps = (torch.arange(side) + 0.5) / side
        xy.append(torch.cartesian_prod(steps, steps).flip(1))
        stride.append(torch.full((side * side,), 1 / side))
        level.append(torch.full((side * side,), index))
    return Grid(torch.cat(xy), torch.cat(stride), torch.cat(level))


def cosine_factor(distance: Tensor, levels: int) -> Tensor:
    """Eq. 2. The angle stops at a right angle, where the factor reaches zero."""
    angle = COSINE_LAMBDA * distance * math.pi / (2 * levels)
    return torch.where(angle < math.pi / 2, angle.cos(), 0)


def assign(grid: Grid, xyxy: Tensor, labels: Tensor, cosine_projection: bool = True) -> Targets:
    """The targets of one image with the boxes `xyxy`, `[n, 4]`."""
    if not len(xyxy):
        zeros = torch.zeros_like(grid.stride)
        return Targets(zeros > 0, zeros == 0, zeros[:, None].repeat(1, 4), zeros, zeros.long())
    centre, size = (xyxy[:, :2] + xyxy[:, 2:]) / 2, xyxy[:, 2:] - xyxy[:, :2]
    away = centre[:, None] - grid.xy  # [n, points, 2]
    squared = away.square().sum(dim=2)
    # The least scale at which a box would hold the point.
    reach = (2 * away.abs() / size[:, None]).amax(dim=2)

    span = size.prod(dim=1).sqrt()[:, None] / grid.stride
    best = grid.level[(span / STRIDES_PER_BOX).log().abs().argmin(dim=1)]
    distance = (grid.level - best[:, None]).abs()
    claims = (distance == 0) & (reach <= POSITIVE_SCALE)
    nearest = squared.masked_fill(distance > 0, math.inf).argmin(dim=1)
    claims[torch.arange(len(xyxy)), nearest] = True

    levels = int(grid.level[-1]) + 1
    factor = cosine_factor(distance, levels) if cosine_projection else (distance == 0).float()
    shielded = reach < NON_NEGATIVE_SCALE * factor  # eq. 3

    positive = claims.any(dim=0)
    suitors = torch.where(positive, claims, shielded)
    owner = torch.where(suitors, size.prod(dim=1)[:, None], math.inf).argmin(dim=0)
    points, stride = torch.arange(len(owner)), grid.stride[:, None]
    offsets = torch.cat([away[owner, points] / stride, (size[owner] / stride).log()], 1)  # eq. 4
    spread = 2 * GAUSSIAN_ALPHA * size[owner].amax(dim=1).square()
    penalty = torch.exp(-squared[owner, points] / spread)  # eq. 6
    return Targets(positive, ~positive & ~shielded.any(dim=0), offsets, penalty, labels[owner])


def decode(offsets: Tensor, grid: Grid) -> Tensor:
    """Eq. 4 backwards: `[..., points, 4]` offsets to left, top, right and bottom."""
    stride = grid.stride[:, None]
    centre = grid.xy + offsets[..., :2] * stride
    half = offsets[..., 2:].clamp(max=6).exp() * (stride / 2)
    return torch.cat([centre - half, centre + half], dim=-1)
