"""An encoder's features of labelled tiles, one vector a tile."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import torch

from acinus.datasets.images import Images
from acinus.datasets.manifest import Sample
from acinus.datasets.remembered import remembered_array
from acinus.errors import ModelError, TrainingError
from acinus.evaluation.windows import window_means
from acinus.models.card import Card
from acinus.models.embedder import Embedder
from acinus.models.encoder_loading import entry_named
from acinus.models.features import Embedding, Encoder
from acinus.models.folder import Model, digest_of, is_model, load_model
from acinus.models.patterns_part import Network
from acinus.models.torch_runner import encoder_runner
from acinus.nets.device import choose_device
from acinus.nets.tile_classifier import Features, TileEncoder
from acinus.progress import Progress
from acinus.training.encoders import Tiles, check_embeds, choose_encoder, measured_scaling
from acinus.units import Floats

RANDOM = "random:"
SCALING_TILES = 256
_AS_THEY_COME = Tiles(224, 0.5, "none")
"""Only the stain is used: tiles are resized to the input of an encoder that has no scale."""


@dataclass(frozen=True)
class Candidate:
    name: str
    source: str | Model
    weights: Path | None = None
    random: bool = False

    @property
    def card(self) -> Card | None:
        """Of an encoder that Acinus trained, which tells what it has seen."""
        card = self.source.card if isinstance(self.source, Model) and not self.random else None
        used = card and next(iter(card.embeddings), None)
        return None if used and not used.encoder.shape else card


def candidate(given: str | Path | Model) -> Candidate:
    """As for `embed`, or `NAME=WEIGHTS`, or `random:RUN`. Nothing is downloaded yet."""
    if isinstance(given, Model):
        check_embeds(given.card)
        return Candidate(given.card.about.name, given)
    name = str(given)
    if is_model(name):
        return replace(candidate(load_model(name)), name=name)
    if name.startswith(RANDOM):
        model = load_model(name.removeprefix(RANDOM))
        if not model.card.encoder:
            raise ModelError(f"{RANDOM} goes with a run of train dino, and {name} names none.")
        return Candidate(name, model, random=True)
    source, _, file = (name, "", "") if Path(name).exists() else name.partition("=")
    weights = Path(file).expanduser() if file else None
    entry_named(source, weights, None)
    return Candidate(name, source, weights)


def tile_features(
    own: Candidate,
    samples: Sequence[Sample],
    unscored: Sequence[Sample],
    device: str,
    half: bool | None,
    out: Path | None,
    progress: Progress,
) -> tuple[Floats, str]:
    """With how they were made. They are kept under `out`, for a rerun."""
    embedder = _embedder(own, unscored, device, half)
    encoder = embedder.embedding.encoder
    network, view = _resized(encoder), f"each tile resized to {encoder.input_px} px"
    if (shape := encoder.shape) and shape.mpp and any(sample.mpp for sample in samples):
        network = shape
        view = f"the mean of each tile's {shape.window_px} px windows at {shape.mpp:g} µm/px"

    def make() -> Floats:
        def report(_: str, done: float, total: float) -> None:
            progress(f"Embedding with {encoder.name}", done, total)

        sizes = embedder.batch_size, encoder.width
        # No encoder may see more than the others, so a slide's tile comes without surroundings.
        images = Images(network.model_copy(update={"window_px": 1}) if network.mpp else network)
        try:
            found, failures = window_means(
                samples, images, embedder, *sizes, report, np.float32, network
            )
        except ModelError as error:
            raise ModelError(f"{own.name}: {error}") from error
        for index, cause in failures.items():
            raise TrainingError(f"{own.name} cannot take {samples[index].origin}: {cause}")
        return found

    places = [(sample.digest, sample.square, sample.mpp, sample.slide) for sample in samples]
    features = remembered_array(ascii((encoder, network, half, device, places)).encode(), out, make)
    return features, f"{encoder.width:,} features; {view}; weights {encoder.weights_sha256[:12]}"


def _embedder(
    own: Candidate, unscored: Sequence[Sample], device: str, half: bool | None
) -> Embedder:
    if own.random:
        assert isinstance(own.source, Model)
        return _untrained(own.source.card, device, half)
    options = {"weights": own.weights, "half": half, "device": device, "part": "grader"}
    choose = partial(choose_encoder, own.source, Tiles(None, None, None), _AS_THEY_COME, **options)  # type: ignore[arg-type]
    if not (chosen := choose()).needs_scaling:
        return chosen.embedder
    images = Images(_resized(chosen.embedder.embedding.encoder, "none"))
    spread = unscored[:: -(-len(unscored) // SCALING_TILES)]
    return choose(scaling=measured_scaling(map(images.load, spread))).embedder


def _untrained(card: Card, device: str, half: bool | None) -> Embedder:
    """The very weights that the run began with, if it began from scratch."""
    assert card.encoder and card.encoder.network
    shape, seed = card.encoder.network, card.settings_of("encoder")["schedule"]["seed"]
    torch.manual_seed(seed)
    run = encoder_runner(Features(TileEncoder(shape)), choose_device(device), half)
    own = {
        "name": RANDOM + card.about.name,
        "weights_sha256": digest_of(ascii((seed, shape)).encode()),
    }
    tiles = Tiles(None, None, shape.stain).before(_AS_THEY_COME)
    return Embedder(
        Embedding.model_validate({"encoder": card.encoder.model_copy(update=own), **tiles}), *run
    )


def _resized(encoder: Encoder, stain: str | None = None) -> Network:
    side, stain = encoder.input_px, stain or (encoder.shape.stain if encoder.shape else "none")
    return Network.model_validate(
        {"mpp": None, "window_px": side, "stride_px": side, "stain": stain}
    )
