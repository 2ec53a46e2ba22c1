"""How the optimiser's settings change over a run."""

import math
from typing import NamedTuple

from pydantic import Field

from acinus.records import Record

MAX_WARMUP_SHARE = 2 / 3
REFERENCE_BATCH = 256


class Clock(NamedTuple):
    """Where a run stands."""

    step: int
    steps_per_epoch: int
    batches: int = 1
    """In a step, over all processes."""

    @property
    def epoch(self) -> int:
        """From 0."""
        return self.step // self.steps_per_epoch


class Steps(Record):
    """AdamW, with a linear warm-up and a cosine decay."""

    epochs: int = Field(default=40, ge=1)
    batch_size: int = Field(default=32, ge=2)
    """What one process holds at once."""
    accumulation: int = Field(default=1, ge=1, le=4096)
    """The batches that each process adds to a step."""
    learning_rate: float = Field(default=3e-3, gt=0)
    weight_decay: float = Field(default=0.05, ge=0)
    mixed_precision: bool = True
    seed: int = Field(default=0, ge=0, lt=2**32)

    def rate_at(self, clock: Clock) -> float:
        raise NotImplementedError

    def decay_at(self, clock: Clock) -> float:
        return self.weight_decay

    def _warmed(self, clock: Clock, warmup: int, peak: float, last: float) -> float:
        if clock.step < warmup:
            return peak * (clock.step + 1) / warmup
        steps = self.epochs * clock.steps_per_epoch
        return _cosine(peak, last, (clock.step - warmup) / (steps - warmup))


class Schedule(Steps):
    warmup_share: float = Field(default=0.05, ge=0, lt=1)

    def rate_at(self, clock: Clock) -> float:
        warmup = round(self.epochs * clock.steps_per_epoch * self.warmup_share)
        return self._warmed(clock, warmup, self.learning_rate, 0)


class DinoSchedule(Steps):
    """The defaults are Bony's."""

    epochs: int = Field(default=15, ge=1)
    batch_size: int = Field(default=64, ge=2)
    learning_rate: float = Field(default=7.5e-4, gt=0)
    """For a step of 256 tiles, and in proportion for any other."""
    final_learning_rate: float = Field(default=2e-6, ge=0)
    warmup_epochs: int = Field(default=10, ge=0)
    """Like the temperature's, at most two thirds of the run."""
    final_weight_decay: float = Field(default=0.4, ge=0)
    teacher_momentum: float = Field(default=0.996, ge=0, le=1)
    """It rises to 1."""
    teacher_temperature: float = Field(default=0.04, gt=0)
    final_teacher_temperature: float = Field(default=0.07, gt=0)
    temperature_epochs: int = Field(default=10, ge=0)
    frozen_epochs: int = Field(default=1, ge=0)
    """For the head's last layer."""
    clip: float = Field(default=3.0, gt=0)
    """The longest gradient of each tensor."""

    def rate_at(self, clock: Clock) -> float:
        peak = self.learning_rate * clock.batches * self.batch_size / REFERENCE_BATCH
        warmup = self.capped(self.warmup_epochs) * clock.steps_per_epoch
        return self._warmed(clock, warmup, peak, min(peak, self.final_learning_rate))

    def decay_at(self, clock: Clock) -> float:
        return _cosine(self.weight_decay, self.final_weight_decay, self._share(clock))

    def momentum_at(self, clock: Clock) -> float:
        return _cosine(self.teacher_momentum, 1, self._share(clock))

    def temperature_at(self, clock: Clock) -> float:
        """It changes between epochs, and the last of the warm-up has the final value."""
        first, last = self.teacher_temperature, self.final_teacher_temperature
        if not self.temperature_epochs:
            return last
        rising = max(1, self.capped(self.temperature_epochs) - 1)
        return first + (last - first) * min(1, clock.epoch / rising)

    def capped(self, epochs: int) -> int:
        return min(epochs, math.floor(self.epochs * MAX_WARMUP_SHARE + 1e-9))

    def _share(self, clock: Clock) -> float:
        return clock.step / (self.epochs * clock.steps_per_epoch)


def _cosine(first: float, last: float, share: float) -> float:
    return last + (first - last) * (1 + math.cos(math.pi * share)) / 2
