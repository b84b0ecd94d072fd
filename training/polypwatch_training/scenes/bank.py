"""Hold a training set's images decoded, as near to the device as they fit."""

import tempfile
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor

from polypwatch.contract import Array
from polypwatch_serving.progress import track

Item = TypeVar("Item")

OVERSAMPLING = 1.5
"""Images are held this much larger than a network's input, so that zooming in shows real detail."""
_GPU_SHARE = 0.4  # of its free memory


class Bank:
    """Equal uint8 images, mapped from a file that has no name and ends with the process.

    The system keeps in memory as much of the file as fits, so a set of any size trains. A GPU
    holds a copy if it has room, and is otherwise sent each batch's images.

    Args:
        items: One for each image.
        load: Gives an item's image, `[side, side, channels]`.
        folder: Where the file's disk space is taken from.
    """

    def __init__(self, items: Sequence[Item], load: Callable[[Item], Array], folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=folder) as file, ThreadPoolExecutor() as threads:
            images = threads.map(load, items)
            for _, image in zip(track(items, "loading"), images, strict=True):
                file.write(image.tobytes())
            file.flush()
            self._mapped = np.memmap(file, np.uint8, "c", shape=(len(items), *image.shape))
        self._held: dict[torch.device, Tensor] = {}

    def take(self, rows: Array, device: torch.device) -> Tensor:
        """uint8 `[rows, channels, side, side]`, on `device`."""
        if device not in self._held:
            whole = torch.from_numpy(self._mapped)
            self._held[device] = whole.to(device) if self._fits_on(device) else whole
        return self._held[device][torch.from_numpy(rows)].to(device).permute(0, 3, 1, 2)

    def _fits_on(self, device: torch.device) -> bool:
        if device.type != "cuda":
            return False
        free_bytes, _ = torch.cuda.mem_get_info(device)
        return bool(self._mapped.nbytes < _GPU_SHARE * free_bytes)
