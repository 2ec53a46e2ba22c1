"""The training loop that every task shares."""

import math
import time
from collections.abc import Generator, Sequence
from contextlib import closing
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, Protocol

import torch
from torch import Tensor

from acinus.errors import TrainingError
from acinus.models.folder import HISTORY_FILE
from acinus.nets.device import fast_dtype
from acinus.progress import Progress
from acinus.tables import write_table
from acinus.training.checkpoint import CHECKPOINT_FILE, Checkpoint
from acinus.training.recipe import Schedule

CHECKPOINT_EVERY_S = 300
SAVING_SHARE = 0.03
"""An epoch ends with a checkpoint unless those would take more than this share of the time."""
UNREAD_LOSSES = 16
MAX_GRADIENT_NORM = 3.0


class Task(Protocol):
    """What is particular to one kind of model."""

    @property
    def network(self) -> torch.nn.Module: ...

    @property
    def steps_per_epoch(self) -> int: ...

    def batches(self, first_step: int) -> Generator[Sequence[Tensor], None, None]:
        """The rest of the run. A batch depends only on the seed and the step."""

    def loss(self, *batch: Tensor) -> Tensor: ...

    def validate(self) -> dict[str, float | None]: ...


def rate_at(step: int, steps: int, schedule: Schedule) -> float:
    warmup = round(steps * schedule.warmup_share)
    if step < warmup:
        return schedule.learning_rate * (step + 1) / warmup
    return schedule.learning_rate * (1 + math.cos(math.pi * (step - warmup) / (steps - warmup))) / 2


class Step:
    """One step of the optimiser, for a task whose network is on the device."""

    def __init__(self, task: Task, schedule: Schedule, device: torch.device) -> None:
        self._task, self._device, self._parameters = task, device, list(task.network.parameters())
        dtype = fast_dtype(device) if schedule.mixed_precision else torch.float32
        self.precision = partial(torch.autocast, device.type, dtype, enabled=dtype != torch.float32)
        self.scaler = torch.amp.GradScaler(device.type, enabled=dtype == torch.float16)
        # Biases and norms take no weight decay.
        groups: list[dict[str, Any]] = [
            {"params": [p for p in self._parameters if p.ndim > 1]},
            {"params": [p for p in self._parameters if p.ndim <= 1], "weight_decay": 0.0},
        ]
        fused = device.type in ("cpu", "cuda")
        self.optimiser = torch.optim.AdamW(groups, weight_decay=schedule.weight_decay, fused=fused)

    def __call__(self, batch: Sequence[Tensor], rate: float) -> Tensor:
        for group in self.optimiser.param_groups:
            group["lr"] = rate
        with self.precision():
            loss = self._task.loss(*(t.to(self._device, non_blocking=True) for t in batch))
        self.optimiser.zero_grad()
        self.scaler.scale(loss).backward()
        self.scaler.unscale_(self.optimiser)
        torch.nn.utils.clip_grad_norm_(self._parameters, MAX_GRADIENT_NORM)
        self.scaler.step(self.optimiser)
        self.scaler.update()
        return loss.detach()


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
    step = Step(task, schedule, device)
    checkpoint = Checkpoint(run / CHECKPOINT_FILE, settings, network, step.optimiser, step.scaler)
    position, steps = checkpoint.resume(), schedule.epochs * task.steps_per_epoch
    losses: list[Tensor] = []
    saved_at, saving_s = time.monotonic(), 0.0

    def note_losses() -> None:
        """Reading a loss waits for the GPU, so several are read at once."""
        for loss in torch.stack(losses).tolist() if losses else ():
            if not math.isfinite(loss):
                epoch = len(position.history) + 1
                raise TrainingError(
                    f"The loss became {loss} in epoch {epoch}: lower the learning rate."
                )
            position.epoch_loss += loss
        losses.clear()

    def save_if_older_than(seconds: float) -> None:
        nonlocal saved_at, saving_s
        if (start := time.monotonic()) - saved_at >= seconds:
            note_losses()
            checkpoint.save(position)
            saved_at = time.monotonic()
            saving_s = saved_at - start

    with closing(task.batches(position.step)) as batches:
        for epoch in range(len(position.history) + 1, schedule.epochs + 1):
            network.train()
            for batch in islice(batches, epoch * task.steps_per_epoch - position.step):
                # Seeding each step lets a resumed run repeat an unbroken one's dropout.
                torch.manual_seed(schedule.seed * 1_000_003 + position.step)
                losses.append(step(batch, rate_at(position.step, steps, schedule)))
                position.step += 1
                if len(losses) >= UNREAD_LOSSES:
                    note_losses()
                save_if_older_than(CHECKPOINT_EVERY_S)
                progress("Training", position.step, steps)

            note_losses()
            network.eval()
            mean_loss, position.epoch_loss = position.epoch_loss / task.steps_per_epoch, 0.0
            with step.precision():
                position.history.append({"epoch": epoch, "loss": mean_loss, **task.validate()})
            write_table(run / HISTORY_FILE, list(position.history[-1]), position.history)
            save_if_older_than(saving_s / SAVING_SHARE if epoch < schedule.epochs else 0)
    network.eval()
