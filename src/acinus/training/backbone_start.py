"""An encoder that a network's backbone starts from: a `train dino` run, or a file of weights."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import timm

from acinus.errors import ModelError, UsageError
from acinus.models.encoder_loading import entry_named, load_entry, named_encoders
from acinus.models.features import Encoder
from acinus.models.folder import Model, is_model, load_model
from acinus.models.networks import load_encoder
from acinus.nets.backbones import COLOURS, Weights
from acinus.nets.pixels import PixelNetwork

_BUILT_IN = {"backbone", "depth", "stages", "haar_levels", "haar_bands", "normalise", "stain"}
FILE_MPP = 0.5
"""Bony's and HistoEncoder's scale."""


@dataclass(frozen=True)
class Start:
    encoder: Encoder
    weights: Weights
    fixed: Mapping[str, Any]
    """The network's settings that the weights decide."""
    mpp: float | None
    model: Model | None = None


def find_start(name: str | Path, weights: str | Path | None) -> Start | None:
    """None for one of timm's own names."""
    name = str(name)
    own = name.startswith(("timm/", "timm:")) or timm.is_model(name)
    if weights and (own or is_model(name)):
        raise UsageError(
            f"{name} has its own weights. To start from a file, name it as --backbone."
        )
    if not own and is_model(name):
        return start_of_run(load_model(name))
    if own:
        return None
    if not (Path(name).exists() or ":" in name or name.casefold() in named_encoders()):
        raise ModelError(f"timm has no backbone named {name!r}, and there is no such run or file.")
    entry = entry_named(name, Path(weights) if weights else None, None)
    if not entry.architecture:
        raise UsageError(
            f"{entry.name} cannot be built into a model. Name a timm model, a run of train dino, "
            "bony, a HistoEncoder or a DINO checkpoint."
        )
    encoder, network = load_entry(entry, download=True)
    fixed = {"backbone": entry.architecture, "depth": None, "stages": None, "normalise": "backbone"}
    return Start(encoder, _weights_of(network, COLOURS), fixed, FILE_MPP)


def start_of_run(model: Model) -> Start:
    encoder = model.card.encoder
    if not (encoder and encoder.network):
        raise ModelError(f"{model.card.about.name} is no run of train dino: adapt it with --from.")
    network = load_encoder(model.weights(str(encoder.file)), encoder.network)
    weights = _weights_of(network, COLOURS * network.haar.gain)
    fixed = encoder.network.model_dump(include=_BUILT_IN)
    return Start(encoder, weights, fixed, encoder.network.mpp, model)


def _weights_of(network: PixelNetwork, channels: int) -> Weights:
    mean, std = (network.mean / 255).tolist(), (network.std / 255).tolist()
    return Weights(network.backbone.state_dict(), mean, std, channels)
