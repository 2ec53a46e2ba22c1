"""From what the user calls an encoder to one that runs, and the files that must go with it."""

import shutil
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from acinus.errors import ModelError, UsageError
from acinus.files import replacing, sha256_of
from acinus.models.card import Card
from acinus.models.embedder import Embedder
from acinus.models.features import Embedding, Encoder, FeatureKind, Pooling
from acinus.models.folder import CARD_FILE, Model, digest_of, is_model, load_model
from acinus.models.patterns_part import PATTERNS_FILE, Stain
from acinus.records import checked, read_versioned
from acinus.units import Bytes


class Tiles(NamedTuple):
    """What is None is left to the encoder, or to the usual values."""

    tile_px: int | None
    mpp: float | None
    stain: Stain | None

    def before(self, *others: Tiles) -> dict[str, object]:
        every = zip(self._fields, zip(self, *others, strict=True), strict=True)
        return {name: next(own for own in values if own is not None) for name, values in every}


@dataclass(frozen=True)
class Chosen:
    embedder: Embedder
    files: Mapping[str, bytes] = field(default_factory=dict)
    """The weights, where the encoder is one that Acinus trained."""
    model: Model | None = None
    """That model, whose card tells what the encoder has seen."""
    needs_scaling: bool = False
    """Its mean and std are to be measured on the tiles."""

    def keep_in(self, folder: Path) -> None:
        for name, weights in self.files.items():
            assert self.model
            with replacing(folder / name) as partial:
                partial.write_bytes(weights)
            with replacing((folder / name).with_suffix(".json")) as partial:
                shutil.copyfile(self.model.folder / CARD_FILE, partial)  # a model goes by its hash


def choose_encoder(
    name: str | Path | Model,
    asked: Tiles,
    usual: Tiles,
    *,
    part: str,
    device: str,
    weights: str | Path | None = None,
    pooling: Pooling | None = None,
    half: bool | None = None,
    scaling: Mapping[str, object] | None = None,
) -> Chosen:
    """A model stands for the encoder and tiles of its `part`, or else for its tile classifier."""
    from acinus.models.encoder_loading import entry_named, load_entry
    from acinus.models.torch_runner import encoder_runner
    from acinus.nets.device import choose_device

    on, place = choose_device(device), Path(weights) if weights else None
    model, own = None, usual
    if is_model(name):
        model = load_model(name)
        embedding = model.card.embedding_of(part) or next(iter(model.card.embeddings), None)
        embedding, stored = (embedding, None) if embedding else _of_network(model, usual)
        entry = embedding.encoder
        if entry.shape or model.card.embedding_of(part):
            own = Tiles(embedding.tile_px, embedding.mpp, embedding.stain)
        if pooling or (place and entry.shape):
            raise UsageError(f"{model.card.about.name} settles its encoder's pooling and weights.")
        if entry.shape and entry.file:
            if asked.stain and (asked.stain == "none") != (own.stain == "none"):
                raise UsageError(f"{entry.name} was trained with stain normalisation: {own.stain}.")
            files = {entry.file: stored or model.weights(entry.file)}
            made = checked(Embedding, encoder=entry, **asked._replace(stain=None).before(own))
            return Chosen(embedder_on(device, made, files[entry.file], half), files, model)
        wanted = entry.model_copy(update={"folder": str(place.resolve())} if place else {})
    else:
        wanted = entry_named(str(name), place, pooling).model_copy(update=scaling)  # type: ignore[assignment]
    encoder, network = load_entry(wanted, download=True)
    made = checked(Embedding, encoder=encoder, **asked.before(own))
    unscaled = bool(wanted.architecture and not wanted.mean)
    return Chosen(Embedder(made, *encoder_runner(network, on, half)), needs_scaling=unscaled)


def embedder_on(
    device: str, embedding: Embedding, weights: bytes | None, half: bool | None
) -> Embedder:
    """An encoder that was chosen before. `weights` are those of one that Acinus trained."""
    from acinus.models.encoder_loading import load_entry
    from acinus.models.networks import load_encoder
    from acinus.models.torch_runner import encoder_runner
    from acinus.nets.device import choose_device
    from acinus.nets.tile_classifier import Features

    encoder = embedding.encoder
    own = weights and encoder.shape and Features(load_encoder(weights, encoder.shape))
    network = own or load_entry(encoder, download=True)[1]
    return Embedder(embedding, *encoder_runner(network, choose_device(device), half))


def check_embeds(card: Card) -> None:
    if not (
        card.encoder or card.embeddings or (card.patterns and not card.patterns.network.decoder)
    ):
        raise ModelError(
            f"{card.about.name} has neither an encoder nor a tile classifier to embed with."
        )


def measured_scaling(tiles: Iterable[Bytes]) -> dict[str, object]:
    """For an encoder that takes its mean and std from the data."""
    if not (pixels := [own.reshape(-1, 3)[::97] / 255 for own in tiles]):
        raise UsageError("The encoder's mean and std are measured on tiles, and no slide gave any.")
    pooled = np.concatenate(pixels)
    return {"mean": tuple(pooled.mean(axis=0).round(4)), "std": tuple(pooled.std(axis=0).round(4))}


def kept_encoder(
    kind: FeatureKind, folders: Iterable[Path]
) -> tuple[Model | None, dict[str, bytes]]:
    """What `Chosen.keep_in` left beside the features."""
    if not (isinstance(kind, Embedding) and (name := kind.encoder.file)):
        return None, {}
    for file in (folder / name for folder in dict.fromkeys(folders)):
        if (
            file.is_file()
            and digest_of(weights := file.read_bytes()) == kind.encoder.weights_sha256
        ):
            card = read_versioned(kept := file.with_suffix(".json"), Card, ModelError)
            return Model(file.parent, card, sha256_of(kept)), {name: weights}
    raise ModelError(
        f"The encoder's file {name} is not beside the features: run acinus embed again."
    )


def _of_network(model: Model, usual: Tiles) -> tuple[Embedding, bytes | None]:
    """A pretrained encoder that has no scale of its own takes the usual tiles."""
    if not ((encoder := model.card.encoder) and (shape := encoder.network)):
        return _of_classifier(model)
    own = Tiles(shape.window_px if shape.mpp else None, shape.mpp, shape.stain)
    return Embedding.model_validate({"encoder": encoder, **own.before(usual)}), None


def _of_classifier(model: Model) -> tuple[Embedding, bytes]:
    from acinus.models.networks import as_encoder, load_encoder

    check_embeds(model.card)
    part, about = model.patterns, model.card.about
    weights, network = as_encoder(model.weights(PATTERNS_FILE)), part.network
    encoder = Encoder(
        name=about.name,
        input_px=network.window_px,
        width=load_encoder(weights, network).width,
        licence=about.licence,
        weights_sha256=digest_of(weights),
        classifier=part.model_copy(update={"familiarity": None}),
    )
    sizes = {"tile_px": network.window_px, "mpp": network.scale}
    return Embedding.model_validate({"encoder": encoder, "stain": network.stain, **sizes}), weights
