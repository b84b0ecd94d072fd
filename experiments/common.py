"""What the experiments share."""

import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from polypwatch import Client
from polypwatch.contract import Array
from polypwatch_export.cache import ensure_repository
from polypwatch_serving.triton.server import TritonServer
from polypwatch_serving.weights.format import DEFAULT_WEIGHTS
from polypwatch_training.data.manifest import Manifest
from polypwatch_training.data.public import load_data
from polypwatch_training.evaluation.intervals import Estimate
from polypwatch_training.fitting import Task, fit, has_fast_bf16

_BATCH = 16


def data_folder() -> Path:
    """The command's one argument."""
    if len(sys.argv) != 2:
        raise SystemExit("usage: python -m experiments.NAME DATA, with the folder of public sets")
    return Path(sys.argv[1])


def data() -> Manifest:
    return load_data(data_folder())


@contextmanager
def default_client() -> Iterator[Client]:
    """A client of an embedded server with the default weights."""
    repository = ensure_repository(DEFAULT_WEIGHTS)
    with TritonServer(repository) as server, Client(server.address) as client:
        yield client


def fit_once(tasks: Iterable[Task]) -> None:
    with tempfile.TemporaryDirectory() as checkpoints:
        for task in tasks:
            fit(task, Path(checkpoints), seed=0)


@torch.no_grad()
def in_batches(network: Callable[[Tensor], Any], views: Sequence[Array]) -> Tensor:
    """The network's last output for every view."""
    outputs = []
    with torch.autocast("cpu", enabled=has_fast_bf16()):
        for start in range(0, len(views), _BATCH):
            batch = torch.from_numpy(np.stack(views[start : start + _BATCH]))
            outputs.append(network(batch)[-1].half())
    return torch.cat(outputs)  # bfloat16 autocast refuses to join FP16


def print_row(*cells: str | float | Estimate) -> None:
    """Print one row of a Markdown table."""

    def text(cell: str | float | Estimate) -> str:
        if isinstance(cell, dict):
            return f"{cell['value']:.3f} ({cell['low']:.2f} to {cell['high']:.2f})"
        return cell if isinstance(cell, str) else f"{cell:.3f}"

    print("|", " | ".join(map(text, cells)), "|", flush=True)
