"""What the experiments share."""

import sys
import tempfile
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from polypwatch.contract import Array
from polypwatch_training.data.manifest import Manifest
from polypwatch_training.data.public import load_data
from polypwatch_training.evaluation.intervals import Estimate
from polypwatch_training.fitting import Task, fit, has_fast_bf16


def data() -> Manifest:
    return load_data(Path(sys.argv[1]))


def fit_once(tasks: Iterable[Task]) -> None:
    with tempfile.TemporaryDirectory() as checkpoints:
        for task in tasks:
            fit(task, Path(checkpoints), seed=0)


@torch.no_grad()
def in_batches(network: Callable[[Tensor], Any], views: Sequence[Array]) -> Tensor:
    """The network's last output for every view."""
    batches = (torch.from_numpy(np.stack(views[i : i + 16])) for i in range(0, len(views), 16))
    with torch.autocast("cpu", enabled=has_fast_bf16()):
        outputs = [network(batch)[-1].half() for batch in batches]
    return torch.cat(outputs)  # bfloat16 autocast refuses to join FP16


def print_row(*cells: str | float | Estimate) -> None:
    def text(cell: str | float | Estimate) -> str:
        if isinstance(cell, dict):
            return f"{cell['value']:.3f} ({cell['low']:.2f} to {cell['high']:.2f})"
        return cell if isinstance(cell, str) else f"{cell:.3f}"

    print("|", " | ".join(map(text, cells)), "|", flush=True)
