"""Scenes made of several frames, with the small and the second polyps that public data lacks."""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

from polypwatch_training.scenes.geometry import main_polyp, positions, turn, warp
from polypwatch_training.scenes.randomness import Randomness
from polypwatch_training.scenes.scene import Scenes

# A graft's extent, of the image's 2.
_SMALLEST = 0.1
_LARGEST = 0.45
_DECOY_SHARE = 0.25
_DARKEST_WALL = 35


def mosaic(tiles: Scenes) -> Scenes:
    """Four scenes in one. The result has a quarter as many scenes, of twice the side."""

    def tile(parts: Tensor) -> Tensor:
        top_left, top_right, bottom_left, bottom_right = parts.chunk(4)
        top = torch.cat([top_left, top_right], dim=3)
        return torch.cat([top, torch.cat([bottom_left, bottom_right], dim=3)], dim=2)

    # Each corner gets slots of its own.
    count, slots = tiles.labels.shape
    corner = torch.arange(count, device=tiles.labels.device) // (count // 4)
    renumbered = (tiles.regions + (corner * slots).byte().view(-1, 1, 1, 1)) * (tiles.regions > 0)
    return Scenes(tile(tiles.images), tile(renumbered), torch.cat(tiles.labels.chunk(4), dim=1))


def graft(hosts: Scenes, donors: Scenes, decoys: Scenes | None, random: Randomness) -> Scenes:
    """Blend each donor's first polyp, shrunken, into its host's wall, if the place is free.

    Some hosts get a patch of a polyp-free decoy instead, so that a seam is no sign of a polyp.
    """
    count, _, size, _ = hosts.images.shape

    # Bring the polyp to a random place, size and angle.
    centre, extent = main_polyp(donors, random)
    new_extent = random.uniform(math.log(_SMALLEST), math.log(_LARGEST), count, 1, 1, 1).exp()
    shrinkage = (extent / new_extent).clamp(1, 6)
    from_place = positions(size, random.device) - random.uniform(-0.7, 0.7, count, 1, 1, 2)
    grid = centre + turn(from_place * shrinkage, rolled_share=1, random=random)
    patches, regions, _ = warp(donors, grid, shrinks=shrinkage > 1.5)
    is_decoy = random.chance(_DECOY_SHARE if decoys else 0, count, 1, 1, 1)
    if decoys:
        patches = torch.where(is_decoy, warp(decoys, grid, shrinkage > 1.5).images, patches)

    # The seam is a soft ring of mucosa around the polyp.
    polyp = (regions == 1).float()
    coarse = F.adaptive_max_pool2d(polyp, max(size // 4, 8))
    widened = F.avg_pool2d(F.max_pool2d(coarse, 3, stride=1, padding=1), 3, stride=1, padding=1)
    opacity = F.interpolate(widened, size, mode="bilinear")
    ring = opacity * (1 - polyp) + 1e-9

    def mean_on_ring(values: Tensor) -> Tensor:
        return (values * ring).sum(dim=(2, 3), keepdim=True) / ring.sum(dim=(2, 3), keepdim=True)

    def is_dark(images: Tensor) -> Tensor:
        return mean_on_ring((images.amax(dim=1, keepdim=True) < _DARKEST_WALL).float()) > 0.02

    hides_a_polyp = (opacity * (hosts.regions > 0)).amax(dim=(2, 3), keepdim=True) > 0
    fits = ~(is_dark(hosts.images) | is_dark(patches) | hides_a_polyp)

    # Light the patch as the wall around it is lit.
    gain = (mean_on_ring(hosts.images) + 4) / (mean_on_ring(patches) + 4)
    opacity = opacity * fits * random.uniform(0.75, 1, count, 1, 1, 1)
    new_number = hosts.labels.shape[1] + 1
    return Scenes(
        images=hosts.images.lerp((patches * gain).clamp(max=255), opacity),
        regions=hosts.regions.masked_fill((polyp > 0) & fits & ~is_decoy, new_number),
        labels=torch.cat([hosts.labels, donors.labels[:, :1]], dim=1),
    )
