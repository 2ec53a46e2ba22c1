"""What a task is, and one step of the optimiser on it."""

from abc import ABC, abstractmethod
from collections.abc import Generator, Iterable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from acinus.nets.device import fast_dtype, mend_half_gradients
from acinus.training.schedule import Clock, Steps
from acinus.training.team import Team
from acinus.units import Ints

MAX_GRADIENT_NORM = 3.0
type Batch = Sequence[Tensor]
type Figures = dict[str, float | None]


class Task(ABC):
    """What is particular to one kind of model."""

    network: torch.nn.Module
    batches_per_epoch: int

    @abstractmethod
    def draws(self, rng: np.random.Generator, batches: int) -> Iterable[Ints]:
        """For each of an epoch's batches, all that decides it. A few more may be asked for."""

    @abstractmethod
    def batches(self, draws: Iterator[Ints]) -> Generator[Batch]: ...

    @abstractmethod
    def loss(self, *batch: Tensor) -> Tensor: ...

    @abstractmethod
    def validate(self) -> Figures: ...

    def before_step(self, clock: Clock) -> None:  # noqa: B027
        pass

    def clip(self, parameters: Sequence[Tensor]) -> None:
        torch.nn.utils.clip_grad_norm_(parameters, MAX_GRADIENT_NORM)

    def after_step(self, clock: Clock) -> None:  # noqa: B027
        """The network's buffers have been averaged over the processes."""

    def tallies(self) -> Figures:
        """Of the epoch's batches. Unlike `validate`, this is called in every process."""
        return {}

    def review(self, history: Sequence[Figures], clock: Clock) -> None:  # noqa: B027
        """After each epoch, and on resuming. Raising stops the run."""


class Step:
    """For a task whose network is on the team's device."""

    def __init__(self, task: Task, schedule: Steps, team: Team) -> None:
        self._task, self._schedule, self._team, device = task, schedule, team, team.device
        self._parameters = [p for p in task.network.parameters() if p.requires_grad]
        self._buffers = [own for own in task.network.buffers() if own.is_floating_point()]
        dtype = fast_dtype(device) if schedule.mixed_precision else torch.float32
        if device.type == "cpu" and dtype != torch.float32:
            mend_half_gradients(task.network)
        self.precision = partial(torch.autocast, device.type, dtype, enabled=dtype != torch.float32)
        self.scaler = torch.amp.GradScaler(device.type, enabled=dtype == torch.float16)
        # Biases and norms take no weight decay.
        groups: list[dict[str, Any]] = [
            {"params": [p for p in self._parameters if p.ndim > 1]},
            {"params": [p for p in self._parameters if p.ndim <= 1]},
        ]
        fused = device.type in ("cpu", "cuda")
        self.optimiser = torch.optim.AdamW(groups, weight_decay=0.0, fused=fused)

    def __call__(self, batches: Iterator[Batch], clock: Clock) -> Tensor:
        """Takes this process's batches of the step, and gives the mean loss of all."""
        task, schedule, team = self._task, self._schedule, self._team
        for group in self.optimiser.param_groups:
            group["lr"] = schedule.rate_at(clock)
        self.optimiser.param_groups[0]["weight_decay"] = schedule.decay_at(clock)
        self.optimiser.zero_grad()
        task.before_step(clock)
        mean_loss = torch.zeros((), device=team.device)
        for turn in range(team.rank, clock.batches, team.size):
            batch = [tensor.to(team.device, non_blocking=True) for tensor in next(batches)]
            # Seeding each batch lets a resumed run, or another process, repeat its dropout.
            torch.manual_seed(schedule.seed * 1_000_003 + clock.step * clock.batches + turn)
            with self.precision():
                loss = task.loss(*batch) / schedule.accumulation
            self.scaler.scale(loss).backward()
            mean_loss += loss.detach()
        team.average([p.grad for p in self._parameters if p.grad is not None])
        # In float64 the mean of equal values is exact, so constants stay as they are.
        team.average([mean_loss, *self._buffers], torch.float64)
        self.scaler.unscale_(self.optimiser)
        task.clip(self._parameters)
        self.scaler.step(self.optimiser)
        self.scaler.update()
        task.after_step(clock)
        return mean_loss
