"""The training loop that every task shares."""

import math
import time
from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, Protocol

import torch
from torch import Tensor

from acinus.errors import TrainingError
from acinus.nets.device import fast_dtype
from acinus.progress import Progress
from acinus.tables import write_table
from acinus.training.checkpoint import CHECKPOINT_FILE, Checkpoint
from acinus.training.recipe import Schedule

HISTORY_FILE = "history.csv"
CHECKPOINT_EVERY_S = 300
MAX_GRADIENT_NORM = 3.0


class Task(Protocol):
    """What is particular to one kind of model."""

    @property
    def network(self) -> torch.nn.Module: ...

    @property
    def steps_per_epoch(self) -> int: ...

    def batches(self, epoch: int, first_step: int) -> Iterable[Sequence[Tensor]]:
        """The rest of an epoch. A batch depends only on the seed, the epoch and the step."""

    def loss(self, *batch: Tensor) -> Tensor: ...

    def validate(self) -> dict[str, float | None]: ...


def rate_at(step: int, steps: int, schedule: Schedule) -> float:
    warmup = round(steps * schedule.warmup_share)
    if step < warmup:
        return schedule.learning_rate * (step + 1) / warmup
    return schedule.learning_rate * (1 + math.cos(math.pi * (step - warmup) / (steps - warmup))) / 2


def fit(
    task: Task,
    schedule: Schedule,
    run: Path,
    settings: dict[str, Any],
    device: torch.device,
    progress: Progress,
) -> None:
    """Train `task.network` in place, going on from the checkpoint in `run` if there is one."""
    network = task.network.to(device)
    dtype = fast_dtype(device) if schedule.mixed_precision else torch.float32
    precision = partial(torch.autocast, device.type, dtype, enabled=dtype != torch.float32)
    optimiser = _optimiser(network, schedule)
    scaler = torch.amp.GradScaler(device.type, enabled=dtype == torch.float16)
    checkpoint = Checkpoint(run / CHECKPOINT_FILE, settings, network, optimiser, scaler)
    position, saved_at = checkpoint.resume(), time.monotonic()
    steps = schedule.epochs * task.steps_per_epoch

    for epoch in range(len(position.history), schedule.epochs):
        network.train()
        for batch in task.batches(epoch, position.step - epoch * task.steps_per_epoch):
            # Seeding each step lets a resumed run repeat an unbroken one's dropout.
            torch.manual_seed(schedule.seed * 1_000_003 + position.step)
            for group in optimiser.param_groups:
                group["lr"] = rate_at(position.step, steps, schedule)
            with precision():
                loss = task.loss(*(tensor.to(device, non_blocking=True) for tensor in batch))
            if not math.isfinite(loss.item()):
                raise TrainingError(
                    f"The loss became {loss.item()} in epoch {epoch + 1}: lower the learning rate."
                )
            optimiser.zero_grad()
            scaler.scale(loss).backward()
            scaler.unscale_(optimiser)
            torch.nn.utils.clip_grad_norm_(network.parameters(), MAX_GRADIENT_NORM)
            scaler.step(optimiser)
            scaler.update()
            position.step += 1
            position.epoch_loss += loss.item()
            if time.monotonic() - saved_at > CHECKPOINT_EVERY_S:
                checkpoint.save(position)
                saved_at = time.monotonic()
            progress("Training", position.step, steps)

        network.eval()
        mean_loss, position.epoch_loss = position.epoch_loss / task.steps_per_epoch, 0.0
        with precision():
            position.history.append({"epoch": epoch + 1, "loss": mean_loss, **task.validate()})
        write_table(run / HISTORY_FILE, list(position.history[0]), position.history)
        checkpoint.save(position)
        saved_at = time.monotonic()
    network.eval()


def _optimiser(network: torch.nn.Module, schedule: Schedule) -> torch.optim.Optimizer:
    """Biases and norms take no weight decay."""
    weights = [p for p in network.parameters() if p.ndim > 1]
    others = [p for p in network.parameters() if p.ndim <= 1]
    groups: list[dict[str, Any]] = [{"params": weights}, {"params": others, "weight_decay": 0.0}]
    return torch.optim.AdamW(groups, weight_decay=schedule.weight_decay)
