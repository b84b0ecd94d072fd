"""Make images look as if they came from another scope, processor or codec. No pixel moves."""

import math

import numpy as np
import torch
from scipy.fft import dct
from torch import Tensor
from torch.nn import functional as F

from polypwatch_training.scenes.geometry import positions
from polypwatch_training.scenes.randomness import Randomness
from polypwatch_training.scenes.scene import Scenes

NARROW_BAND = np.array([[0.8, 0.1, 0.05], [0.8, 0.25, 0.1], [0, 1.05, 0.15]])
"""A rough likeness of narrow-band light, which shows green as red, and blue as the rest."""
_TO_YCBCR = np.array([[0.114, 0.587, 0.299], [0.5, -0.331, -0.169], [-0.081, -0.419, 0.5]])
_BLOCK = 8
_DCT = dct(np.eye(_BLOCK), axis=0, norm="ortho")
_COARSENESS = 1 + 0.45 * np.add.outer(np.arange(_BLOCK), np.arange(_BLOCK))  # by frequency
_GUIDE_GREEN = (140, 175, 20)


def another_scope(scenes: Scenes, strength: float, random: Randomness) -> Scenes:
    """All that leaves "is there a polyp, and where?" unchanged."""
    is_narrow_band = random.chance(0.06 * strength, len(scenes.images), 1, 1, 1)
    narrow_band = mix_channels(scenes.images, random.tensor(NARROW_BAND))
    images = torch.where(is_narrow_band, narrow_band, scenes.images)
    images = degrade(recolour(images, strength, random), strength, random)
    return scenes._replace(images=add_inset(images, scenes.regions > 0, random))


def mix_channels(images: Tensor, matrices: Tensor) -> Tensor:
    """Multiply each pixel by one `[3, 3]` matrix, or by its image's own of `[batch, 3, 3]`."""
    return (matrices @ images.flatten(2)).view(images.shape)


def recolour(images: Tensor, strength: float, random: Randomness) -> Tensor:
    """Another saturation, white balance, exposure, fall of the light, and gamma."""
    count = len(images)
    saturation = (strength * random.uniform(-0.6, 0.35, count, 1, 1)).exp()
    mix = saturation * torch.eye(3, device=images.device) + (1 - saturation) / 3
    mix += random.normal(0.025 * strength, count, 3, 3)
    log_gain = random.uniform(-0.35, 0.25, count, 1, 1) + random.uniform(-0.1, 0.1, count, 3, 1)
    images = mix_channels(images, (strength * log_gain).exp() * mix)

    light = random.normal(0.18 * strength, count, 1, 3, 3).exp()
    light = F.interpolate(light, images.shape[2:], mode="bilinear", align_corners=True)
    gamma = (strength * random.uniform(-0.35, 0.4, count, 1, 1, 1)).exp()
    return 255 * (images * light / 255).clamp(0, 1) ** gamma


def degrade(images: Tensor, strength: float, random: Randomness) -> Tensor:
    """Defocus, smear or sharpen some images, add a sensor's noise to some, and compress some."""
    images = images.clone()
    for change, share in ((_refocus, 0.45), (_add_noise, 0.25), (_compress, 0.3)):
        rows = random.some_of(len(images), share * strength)
        if rows:
            images[rows] = change(images[rows], random).clamp(0, 255)
    return images


def blur(images: Tensor, width: Tensor, length: Tensor, random: Randomness) -> Tensor:
    """A Gaussian blur at a random angle. Its two deviations are `[batch, 1, 1]`, up to 3 px."""
    count = len(images)
    radius = 4
    x = torch.arange(-radius, radius + 1.0, device=images.device)
    y = x[:, None]
    angle = random.uniform(0, math.pi, count, 1, 1)
    along = x * angle.cos() + y * angle.sin()
    across = y * angle.cos() - x * angle.sin()
    kernels = torch.exp(-((along / length) ** 2 + (across / width) ** 2) / 2)
    kernels /= kernels.sum(dim=(1, 2), keepdim=True)
    # With the batch as channels, one grouped convolution gives each image its own kernel.
    padded = F.pad(images.transpose(0, 1), [radius] * 4, "replicate")
    return F.conv2d(padded, kernels[:, None], groups=count).transpose(0, 1)


def _refocus(images: Tensor, random: Randomness) -> Tensor:
    count = len(images)
    width = random.uniform(0.35, 1.1, count, 1, 1)
    smear = random.uniform(0.5, 2, count, 1, 1) * random.chance(0.4, count, 1, 1)
    # Going away from the blurred image sharpens, as a video processor does.
    towards_blurred = torch.where(random.chance(0.25, count, 1, 1, 1), -0.7, 1.0)
    return images.lerp(blur(images, width, width + smear, random), towards_blurred)


def _add_noise(images: Tensor, random: Randomness) -> Tensor:
    return images + random.uniform(0, 4, len(images), 1, 1, 1) * random.noise_like(images)


def _compress(images: Tensor, random: Randomness) -> Tensor:
    """JPEG's loss: each block's cosine transform is rounded, most coarsely where it is finest."""
    side = images.shape[-1]
    margin = -side % _BLOCK
    planes = mix_channels(images, random.tensor(_TO_YCBCR))
    planes = F.pad(planes, (0, margin, 0, margin), "replicate")
    blocks = planes.unfold(2, _BLOCK, _BLOCK).unfold(3, _BLOCK, _BLOCK)  # [batch, 3, y, x, 8, 8]

    basis = random.tensor(_DCT)
    step = random.uniform(1.5, 9, len(images), 1, 1, 1, 1, 1) * random.tensor(_COARSENESS)
    spectra = (basis @ blocks @ basis.T / step).round() * step
    planes = (basis.T @ spectra @ basis).transpose(3, 4).reshape(planes.shape)
    return mix_channels(planes[..., :side, :side], random.tensor(np.linalg.inv(_TO_YCBCR)))


def add_inset(images: Tensor, must_show: Tensor | None, random: Randomness) -> Tensor:
    """Cover a corner of some images with a scope guide or a black box, sparing `must_show`.

    In public data such a box comes with some classes only, and a network would learn just that.
    """
    count, _, size, _ = images.shape
    corner = random.uniform(-1, 1, count, 1, 1, 2).sign()
    begins = random.uniform(0.3, 0.68, count, 1, 1, 2)
    inset = (positions(size, images.device) * corner > begins).all(dim=3)[:, None]
    inset &= random.chance(0.25, count, 1, 1, 1)
    if must_show is not None:
        inset &= ~(inset & must_show).any(dim=(2, 3), keepdim=True)
    colour = random.tensor(_GUIDE_GREEN).view(3, 1, 1) * random.chance(0.4, count, 1, 1, 1)
    return torch.where(inset, colour, images)
