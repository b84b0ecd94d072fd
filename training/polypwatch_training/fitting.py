"""One training loop for all the networks, with progress and resumption."""

import itertools
import logging
import math
import signal
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import Any

import lightning
import torch
from lightning.pytorch.callbacks import ModelCheckpoint
from lightning.pytorch.utilities.exceptions import SIGTERMException
from torch import Tensor, nn

from polypwatch_serving.progress import ProgressBar
from polypwatch_training.recipe import NetworkRecipe
from polypwatch_training.scenes.randomness import Randomness

CHECKPOINT_INTERVAL = timedelta(seconds=60)
_WARM_UP = 0.05


@dataclass(frozen=True)
class Task:
    """What to train, how to make a batch, and the batch's loss."""

    name: str
    network: nn.Module
    recipe: NetworkRecipe
    make_batch: Callable[[Randomness, float], Any]
    """From random numbers, and the share of the steps that are done."""
    loss: Callable[[Any], Tensor]


def fit(task: Task, checkpoints: Path, seed: int) -> None:
    """Train, going on from the task's checkpoint if there is one. Every GPU found is used."""
    logging.getLogger("lightning.pytorch").setLevel(logging.ERROR)
    saver = ModelCheckpoint(
        checkpoints,
        task.name,
        train_time_interval=CHECKPOINT_INTERVAL,
        enable_version_counter=False,
    )
    trainer = lightning.Trainer(
        max_steps=task.recipe.steps,
        precision="bf16-mixed" if has_fast_bf16() else "32-true",
        gradient_clip_val=5.0,
        callbacks=[saver, _Progress(task.name)],
        logger=False,
        enable_progress_bar=False,
        enable_model_summary=False,
    )
    checkpoint = checkpoints / f"{task.name}.ckpt"
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="lightning")
        try:
            trainer.fit(
                _Module(task, seed),
                ckpt_path=checkpoint if checkpoint.exists() else None,
                weights_only=True,
            )
        except SIGTERMException:  # Lightning would exit with 0, as if the training were done
            raise SystemExit(128 + signal.SIGTERM) from None
    trainer.save_checkpoint(checkpoint, weights_only=False)
    task.network.cpu().eval()


def has_fast_bf16() -> bool:
    if torch.cuda.is_available():
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return bool(torch.cpu._is_avx512_bf16_supported())


class _Module(lightning.LightningModule):
    def __init__(self, task: Task, seed: int) -> None:
        super().__init__()
        self.task = task
        self.seed = seed
        self.network = task.network.train()

    def train_dataloader(self) -> Iterator[Any]:
        """A batch follows from its step's number, so a resumed run sees what a whole one sees."""
        for step in itertools.count(self.trainer.global_step):
            random = Randomness([self.seed, self.global_rank, step], self.device)
            yield self.task.make_batch(random, step / self.task.recipe.steps)

    def training_step(self, batch: Any) -> Tensor:
        torch.manual_seed(hash((self.seed, self.global_rank, self.global_step)))
        return self.task.loss(batch)

    def configure_optimizers(self) -> Any:
        recipe = self.task.recipe
        groups: dict[tuple[float, float], list[Tensor]] = {}
        for name, parameter in self.network.named_parameters():
            if parameter.requires_grad:
                # Pretrained weights learn more slowly than new ones, and biases do not decay.
                is_pretrained = (
                    "backbone." in name and recipe.pretrained and recipe.tuning == "full"
                )
                rate = recipe.learning_rate / (10 if is_pretrained else 1)
                decay = recipe.weight_decay if parameter.ndim > 1 else 0
                groups.setdefault((rate, decay), []).append(parameter)
        optimizer = torch.optim.AdamW(
            [
                {"params": p, "lr": rate, "weight_decay": decay}
                for (rate, decay), p in groups.items()
            ]
        )

        def warm_then_cosine(step: int) -> float:
            done = (step + 0.5) / recipe.steps
            return min(1, done / _WARM_UP) * (1 + math.cos(math.pi * done)) / 2

        schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, warm_then_cosine)
        return [optimizer], [{"scheduler": schedule, "interval": "step"}]


class _Progress(lightning.Callback):
    def __init__(self, name: str) -> None:
        self.name = name
        self.loss = 0.0  # a moving average

    def on_train_start(self, trainer: lightning.Trainer, *_: Any) -> None:
        self.bar = ProgressBar(self.name, trainer.max_steps, trainer.global_step)

    def on_train_batch_end(self, trainer: Any, module: Any, outputs: Any, *_: Any) -> None:
        loss = float(outputs["loss"])
        self.loss = 0.95 * self.loss + 0.05 * loss if self.loss else loss
        self.bar.advance(f"loss {self.loss:.3f}")

    def on_train_end(self, *_: Any) -> None:
        self.bar.close()

    def on_exception(self, *_: Any) -> None:
        if hasattr(self, "bar"):
            self.bar.close()
