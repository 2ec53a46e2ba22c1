"""The training loop that every task shares, in one process or in several."""

import math
import time
from collections.abc import Iterator
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from acinus.errors import TrainingError
from acinus.models.folder import HISTORY_FILE
from acinus.progress import Progress
from acinus.tables import write_table
from acinus.training.checkpoint import CHECKPOINT_FILE, Checkpoint
from acinus.training.schedule import Clock, Steps
from acinus.training.step import Step, Task
from acinus.training.team import Team
from acinus.units import Ints

CHECKPOINT_EVERY_S = 300
SAVING_SHARE = 0.03
"""An epoch ends with a checkpoint unless those would take more than this share of the time."""
UNREAD_LOSSES = 16


def starting_clock(task: Task, schedule: Steps, team: Team) -> Clock:
    batches = team.size * schedule.accumulation
    return Clock(0, -(-task.batches_per_epoch // batches), batches)


def own_draws(task: Task, schedule: Steps, team: Team, clock: Clock) -> Iterator[Ints]:
    """This process's, for the rest of the run. They depend only on the seed and the step."""
    for epoch in range(clock.epoch, schedule.epochs):
        rng = np.random.default_rng([schedule.seed, epoch])
        done = max(0, clock.step - epoch * clock.steps_per_epoch) * clock.batches
        draws = task.draws(rng, clock.steps_per_epoch * clock.batches)
        yield from islice(draws, done + team.rank, None, team.size)


def fit(
    task: Task, schedule: Steps, run: Path, settings: dict[str, Any], team: Team, progress: Progress
) -> None:
    """Train `task.network` in place, going on from the checkpoint in `run` if there is one."""
    network = task.network.to(team.device)
    step = Step(task, schedule, team)
    checkpoint = Checkpoint(run / CHECKPOINT_FILE, settings, network, step.optimiser, step.scaler)
    position = checkpoint.resume()
    if len(set(team.gathered(position.step))) > 1:
        raise TrainingError(f"The processes see different checkpoints in {run}.")
    team.follow(list(network.state_dict().values()))
    clock = starting_clock(task, schedule, team)._replace(step=position.step)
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
        if team.leads and (start := time.monotonic()) - saved_at >= seconds:
            note_losses()
            checkpoint.save(position)
            saved_at = time.monotonic()
            saving_s = saved_at - start

    task.review(position.history, clock)
    with closing(task.batches(own_draws(task, schedule, team, clock))) as batches:
        for epoch in range(len(position.history) + 1, schedule.epochs + 1):
            network.train()
            while position.step < epoch * clock.steps_per_epoch:
                losses.append(step(batches, clock._replace(step=position.step)))
                position.step += 1
                if len(losses) >= UNREAD_LOSSES:
                    note_losses()
                save_if_older_than(CHECKPOINT_EVERY_S)
                progress("Training", position.step, schedule.epochs * clock.steps_per_epoch)

            note_losses()
            network.eval()
            mean_loss, position.epoch_loss = position.epoch_loss / clock.steps_per_epoch, 0.0
            with step.precision():
                figures = task.tallies() | (task.validate() if team.leads else {})
            position.history.append({"epoch": epoch, "loss": mean_loss, **figures})
            if team.leads:
                columns = dict.fromkeys(name for row in position.history for name in row)
                write_table(run / HISTORY_FILE, list(columns), position.history)
            save_if_older_than(saving_s / SAVING_SHARE if epoch < schedule.epochs else 0)
            team.wait()
            task.review(position.history, clock)
    network.eval()
