"""Everything needed to resume a run, in one safetensors file."""

import json
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file

from acinus.errors import UsageError
from acinus.files import replacing
from acinus.records import differences
from acinus.wording import some

CHECKPOINT_FILE = "checkpoint.safetensors"
FORMAT_VERSION = 1


@dataclass
class Position:
    """How far a run has come."""

    step: int = 0
    epoch_loss: float = 0.0
    """Summed over the steps of the unfinished epoch."""
    history: list[dict[str, float | None]] = field(default_factory=list)


@dataclass(frozen=True)
class Checkpoint:
    path: Path
    settings: dict[str, Any]
    """All that decides the weights, stored so that a rerun can be checked against them."""
    network: torch.nn.Module
    optimiser: torch.optim.Optimizer
    scaler: torch.amp.GradScaler

    def save(self, position: Position) -> None:
        tensors = {f"network/{name}": value for name, value in self.network.state_dict().items()}
        for index, state in self.optimiser.state_dict()["state"].items():
            tensors |= {f"{index}/{name}": value for name, value in state.items()}
        notes = {
            "format_version": FORMAT_VERSION,
            "settings": self.settings,
            "position": asdict(position),
            "scaler": self.scaler.state_dict(),
        }
        with replacing(self.path) as partial:
            packed = {name: value.contiguous() for name, value in tensors.items()}
            save_file(packed, partial, {"acinus": json.dumps(notes)})

    def resume(self) -> Position:
        """Load the saved state, if there is one."""
        if not self.path.exists():
            return Position()
        parts: dict[str, dict[str, torch.Tensor]] = defaultdict(dict)
        with _opened(self.path) as (file, notes):
            for key in file.keys():  # noqa: SIM118 (not a dict)
                owner, name = key.split("/")
                parts[owner][name] = file.get_tensor(key).clone()
            self.network.load_state_dict(parts.pop("network"))
            state = {int(index): tensors for index, tensors in parts.items()}
            self.optimiser.load_state_dict(self.optimiser.state_dict() | {"state": state})
            if notes["scaler"]:
                self.scaler.load_state_dict(notes["scaler"])
            return Position(**notes["position"])


def stored_settings(path: Path) -> dict[str, Any] | None:
    if not path.exists():
        return None
    with _opened(path) as (_, notes):
        return notes["settings"]


def refuse_changes(run: Path, old: Any, new: Any, defaults: Any) -> None:
    """A setting that is newer than the run had its default there."""
    if changes := differences(old, new, defaults):
        raise UsageError(
            f"{run} was started with other settings ({some(changes, 4)}): "
            "restore them to resume, or choose another --out."
        )


@contextmanager
def _opened(path: Path) -> Iterator[tuple[Any, dict[str, Any]]]:
    try:
        with safe_open(path, "pt") as file:
            notes = json.loads(file.metadata()["acinus"])
            if notes["format_version"] > FORMAT_VERSION:
                raise UsageError(f"{path} is from a later release: upgrade Acinus.")
            yield file, notes
    except (SafetensorError, KeyError, RuntimeError, TypeError, ValueError) as error:
        raise UsageError(f"{path} is damaged: remove it to start again.") from error
