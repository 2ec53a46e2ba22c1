"""The processes that `torchrun` starts for one run. A process by itself is a team of one."""

import atexit
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from functools import cache
from typing import Any

import torch
from torch import Tensor, distributed

from acinus.errors import TrainingError, UsageError
from acinus.nets.device import choose_device
from acinus.threads import launched

STEP_WAIT, LEADER_WAIT = timedelta(minutes=30), timedelta(days=7)
"""The second covers reading and scoring a cohort. A process that dies is noticed at once."""


@dataclass(frozen=True)
class Team:
    """All train. The leader alone validates, scores and writes."""

    device: torch.device
    rank: int = 0
    size: int = 1
    patient_group: Any = None

    @property
    def leads(self) -> bool:
        return self.rank == 0

    def gathered[T](self, value: T) -> list[T]:
        """Every process's value, once all have come this far."""
        values = [value] * self.size
        if self.size > 1:
            with _together():
                distributed.all_gather_object(values, value, self.patient_group)
        return values

    def told[T](self, value: T) -> T:
        """The leader's value."""
        return self.gathered(value)[0]

    def wait(self) -> None:
        self.gathered(None)

    def follow(self, tensors: Sequence[Tensor]) -> None:
        """Take the leader's values."""
        with _together():
            for tensor in tensors if self.size > 1 else ():
                distributed.broadcast(own := tensor.contiguous(), 0)
                tensor.copy_(own)

    @torch.no_grad()
    def average(self, tensors: Sequence[Tensor], dtype: torch.dtype = torch.float32) -> None:
        """In place, as one message whose layout never changes, so the rounding repeats too."""
        if self.size == 1:
            return
        flat = torch.cat([tensor.reshape(-1) for tensor in tensors]).to(dtype)
        with _together():
            distributed.all_reduce(flat)
        parts = flat.div_(self.size).split([tensor.numel() for tensor in tensors])
        means = [part.view(tensor.shape) for part, tensor in zip(parts, tensors, strict=True)]
        torch._foreach_copy_(list(tensors), means)


def join_team(device_name: str) -> Team:
    rank, size = launched()
    device = choose_device(device_name)
    if size == 1:
        return Team(device)
    if device.type == "cuda":
        local, gpus = int(os.environ.get("LOCAL_RANK", 0)), torch.cuda.device_count()
        if ":" in device_name or local >= gpus:
            raise UsageError(
                f"Under torchrun each process takes a GPU of its own, and there are {gpus} here. "
                "Choose them with CUDA_VISIBLE_DEVICES, and not with --device."
            )
        torch.cuda.set_device(device := torch.device("cuda", local))
    elif device.type != "cpu":
        raise UsageError("Several processes train on CUDA GPUs or with --device cpu.")
    return Team(device, rank, size, _patient_group(device.type))


@cache
def _patient_group(device_type: str) -> Any:
    with _together():
        if not distributed.is_initialized():
            backend = "nccl" if device_type == "cuda" else "gloo"
            distributed.init_process_group(backend, timeout=STEP_WAIT)
            atexit.register(distributed.destroy_process_group)
        return distributed.new_group(backend="gloo", timeout=LEADER_WAIT)


@contextmanager
def _together() -> Iterator[None]:
    try:
        yield
    except (RuntimeError, ValueError) as error:
        cause = " ".join(str(error).split())[:200]
        raise TrainingError(f"Another process of this run cannot be reached ({cause}).") from error
