"""Random numbers for one batch."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor


class Randomness:
    """Draws on the host and gives tensors on the device, so that no choice waits for a GPU."""

    def __init__(self, seed: int | Sequence[int], device: torch.device | str = "cpu") -> None:
        self.rng = np.random.default_rng(seed)
        self.device = torch.device(device)

    def tensor(self, values: ArrayLike) -> Tensor:
        return torch.as_tensor(np.asarray(values, np.float32), device=self.device)

    def uniform(self, low: float, high: float, *shape: int) -> Tensor:
        return self.tensor(self.rng.uniform(low, high, shape))

    def normal(self, deviation: float, *shape: int) -> Tensor:
        return self.tensor(self.rng.normal(0, deviation, shape))

    def chance(self, share: float, *shape: int) -> Tensor:
        """True with the probability `share`."""
        return torch.as_tensor(self.rng.random(shape) < share, device=self.device)

    def some_of(self, count: int, share: float) -> list[int]:
        """About `share` of the indices below `count`."""
        return [int(index) for index in np.flatnonzero(self.rng.random(count) < share)]

    def noise_like(self, images: Tensor) -> Tensor:
        """Standard normal noise, which is too large to draw on the host."""
        generator = torch.Generator(self.device).manual_seed(int(self.rng.integers(2**63)))
        return torch.randn(images.shape, generator=generator, device=self.device)
