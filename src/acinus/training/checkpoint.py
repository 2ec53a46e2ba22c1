"""Everything needed to resume a run, in one safetensors file."""

import json
from collections import defaultdict
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file

from acinus.errors import UsageError
from acinus.files import replacing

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
    """All that decides the weights. A run resumes only where these are unchanged."""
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
        try:
            with safe_open(self.path, "pt") as file:
                notes = json.loads(file.metadata()["acinus"])
                for key in file.keys():  # noqa: SIM118 (not a dict)
                    owner, name = key.split("/")
                    parts[owner][name] = file.get_tensor(key).clone()
        except (SafetensorError, KeyError, TypeError, ValueError) as error:
            raise UsageError(f"{self.path} is damaged: remove it to start again.") from error
        if notes["format_version"] > FORMAT_VERSION:
            raise UsageError(f"{self.path} is from a later release: upgrade Acinus.")
        if changes := _changes(notes["settings"], self.settings):
            raise UsageError(
                f"{self.path.parent} was started with other settings ({'; '.join(changes)}): "
                "restore them to resume, or choose another --out."
            )
        self.network.load_state_dict(parts.pop("network"))
        state = {int(index): tensors for index, tensors in parts.items()}
        self.optimiser.load_state_dict(self.optimiser.state_dict() | {"state": state})
        if notes["scaler"]:
            self.scaler.load_state_dict(notes["scaler"])
        return Position(**notes["position"])


def _changes(old: Any, new: Any, name: str = "") -> list[str]:
    if isinstance(old, dict) and isinstance(new, dict):
        pairs = ((old.get(key), new.get(key), f"{name}.{key}") for key in old | new)
        return [change for pair in pairs for change in _changes(*pair)]
    return [] if old == new else [f"{name[1:]} was {old}, and is now {new}"]
