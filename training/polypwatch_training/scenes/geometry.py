"""Move the scope: turn, zoom, pan, and push a polyp into the distance.

A warp is a grid `[batch, size, size, 2]`, which says where each new pixel lies in the old image.
"""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

from polypwatch_training.scenes.randomness import Randomness
from polypwatch_training.scenes.scene import Scenes

_ROLLED_SHARE = 0.35
_CLOSE_UP_SHARE = 0.08
_DISTANT_SHARE = 0.3
_SMALLEST_PUSHED = 0.25  # a polyp's extent, of the image's 2


def positions(size: int, device: torch.device) -> Tensor:
    """The x and y of each pixel's centre: `[size, size, 2]`."""
    steps = (torch.arange(size, device=device) + 0.5) / size * 2 - 1
    return torch.stack(torch.meshgrid(steps, steps, indexing="xy"), dim=-1)


def turn(grid: Tensor, rolled_share: float, random: Randomness) -> Tensor:
    """Mirror each grid or not, and turn it by right angles. Some are rolled by any angle."""
    count = len(grid)
    angle = random.tensor(random.rng.integers(4, size=count) * math.pi / 2)
    angle += random.uniform(-math.pi / 4, math.pi / 4, count) * random.chance(rolled_share, count)
    mirror = random.uniform(-1, 1, count).sign()
    cos = angle.cos()
    sin = angle.sin()
    matrices = torch.stack([cos * mirror, -sin, sin * mirror, cos], dim=1).view(count, 2, 2)
    return torch.einsum("bij,bhwj->bhwi", matrices, grid)


def window(
    count: int, size: int, zoom: tuple[float, float], rolled_share: float, random: Randomness
) -> Tensor:
    """Grids that turn, zoom and pan. A zoom below 1 shows what lies beyond the image's edge."""
    log_zoom = random.uniform(math.log(zoom[0]), math.log(zoom[1]), count, 1, 1, 1)
    scale = (log_zoom + random.uniform(-0.08, 0.08, count, 1, 1, 2)).exp()
    grid = turn(positions(size, random.device) / scale, rolled_share, random)
    slack = (1 - 1 / scale).abs() + 0.03
    return grid + slack * random.uniform(-1, 1, count, 1, 1, 2)


def warp(scenes: Scenes, grid: Tensor, shrinks: Tensor | None = None) -> Scenes:
    """Resample. Against aliasing, a scene that `shrinks` marks takes two samples for a pixel."""
    offset = 0 if shrinks is None else shrinks * 1.5 / scenes.images.shape[-1]
    images = F.grid_sample(scenes.images, grid + offset, align_corners=False)
    if shrinks is not None:
        images = images.lerp(F.grid_sample(scenes.images, grid - offset, align_corners=False), 0.5)
    regions = F.grid_sample(scenes.regions.float(), grid, "nearest", align_corners=False)
    return Scenes(images, regions.byte(), scenes.labels)


def main_polyp(scenes: Scenes, random: Randomness) -> tuple[Tensor, Tensor]:
    """The centre `[batch, 1, 1, 2]` and the longer side `[batch, 1, 1, 1]` of the first polyp.

    A scene with none gives some patch of its wall, which is then treated just as a polyp is.
    """
    count = len(scenes.images)
    xyxy, in_view = scenes._replace(labels=scenes.labels[:, :1]).boxes()
    corner = random.uniform(0.2, 0.6, count, 1, 2)
    anywhere = torch.cat([corner, corner + 0.2], dim=2)
    low, high = (2 * torch.where(in_view[..., None], xyxy, anywhere) - 1)[:, None].chunk(2, dim=3)
    return (low + high) / 2, (high - low).amax(dim=3, keepdim=True)


def reframe(scenes: Scenes, size: int, strength: float, random: Randomness) -> Scenes:
    """The same places as another moment of the procedure might show them, at `size` px."""
    count = len(scenes.images)
    zoom = math.exp(-0.15 * strength), math.exp(0.4 * strength)
    grid = window(count, size, zoom, _ROLLED_SHARE * strength, random)
    grid = torch.where(random.chance(_CLOSE_UP_SHARE * strength, count, 1, 1, 1), grid / 1.6, grid)

    # A lens shrinks the polyp and leaves the far wall in place, so there is no seam. Public data
    # has few small polyps.
    centre, extent = main_polyp(scenes, random)
    is_pushed = random.chance(_DISTANT_SHARE * strength, count, 1, 1, 1)
    push = random.uniform(1, 5, count, 1, 1, 1) * is_pushed * (extent > _SMALLEST_PUSHED)
    width = random.uniform(0.12, 0.3, count, 1, 1, 1)

    def shrinkage(distance: Tensor | float) -> Tensor:
        return 1 + push * (1 + (distance / width) ** 2).rsqrt()

    from_centre = grid - centre
    lens = shrinkage(from_centre.norm(dim=3, keepdim=True)) / shrinkage(1)
    return warp(scenes, centre + from_centre * lens, shrinks=push > 2)


def jitter_crops(crops: Tensor, size: int, random: Randomness) -> Tensor:
    """Polyp crops at `size` px, with edges about as far off as the detector's."""
    grid = window(len(crops), size, zoom=(0.92, 1.15), rolled_share=0.2, random=random)
    return F.grid_sample(crops, grid, padding_mode="reflection", align_corners=False)
