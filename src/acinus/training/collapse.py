"""Telling a collapsed teacher from one that has not woken yet."""

import math
from collections.abc import Sequence

from acinus.errors import TrainingError
from acinus.training.dino_recipe import DinoRecipe
from acinus.training.step import Figures
from acinus.wording import count

MIN_INFORMATION, AWAKE_INFORMATION = 0.02, 0.2
"""In nats. Under the first, the teacher gives every tile much the same output."""
ROUNDING, WAKING_RISE = 1e-4, 1.25
"""A network whose branches start near zero, as Bony's do, climbs from nothing for many steps."""


def is_idle(epoch: Figures) -> bool:
    return (epoch["teacher_information"] or 0) < MIN_INFORMATION


def check_for_collapse(
    history: Sequence[Figures], steps_per_epoch: int, recipe: DinoRecipe
) -> None:
    """A random teacher is idle too, so the first half of the warm-up counts only once it woke."""
    schedule, outputs = recipe.schedule, recipe.dino.outputs
    grace = max(schedule.frozen_epochs, schedule.capped(schedule.warmup_epochs) // 2)
    idle, best = 0, ROUNDING
    for number, epoch in enumerate(history):
        information = epoch["teacher_information"] or 0
        waking = best < AWAKE_INFORMATION and (number < grace or information > best * WAKING_RISE)
        idle = idle + 1 if is_idle(epoch) and not waking else 0
        best = max(best, information)
    if not recipe.collapse_steps or idle * steps_per_epoch < recipe.collapse_steps:
        return
    entropy, uniform = history[-1]["teacher_entropy"] or 0, math.log(outputs)
    remedy = "schedule.final_teacher_temperature or schedule.learning_rate"
    if entropy < uniform / 2:
        remedy = "dino.centre_momentum or schedule.learning_rate"
    raise TrainingError(
        f"Training has collapsed: for {count(idle, 'epoch')} the teacher has given all tiles the "
        f"same output (its entropy is {entropy:.2f}, and the loss {history[-1]['loss']:.2f}, where "
        f"ln {outputs} is {uniform:.2f}). Check that the tiles differ, and start a new run with a "
        f"lower {remedy}. To go on all the same, add --set collapse_steps=0."
    )
