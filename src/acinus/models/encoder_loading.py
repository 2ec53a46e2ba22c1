"""From an encoder's name, or from a card's record of it, to a running network."""

import tomllib
from pathlib import Path
from typing import Any

import torch

from acinus.errors import ModelError, UsageError
from acinus.files import printable
from acinus.models import hub
from acinus.models.features import UNSTATED, Encoder, EncoderEntry, Pooling
from acinus.nets.backbones import IMAGENET_MEAN, IMAGENET_STD
from acinus.nets.encoder import PooledEncoder, from_folder, from_state_dict
from acinus.nets.state_dicts import architecture_of, read_state
from acinus.records import checked

TABLE = Path(__file__).with_name("encoders.toml")


def named_encoders() -> dict[str, EncoderEntry]:
    table = tomllib.loads(TABLE.read_text("utf-8"))
    return {name: EncoderEntry(name=name, **fields) for name, fields in table.items()}


def entry_named(name: str, weights: Path | None, pooling: Pooling | None) -> EncoderEntry:
    """A name of the table, `timm:NAME`, `hf:ID`, a folder as the hub holds it, or a file."""
    table, (library, _, rest) = named_encoders(), name.partition(":")
    source, _, revision = rest.partition("@")
    if name.casefold() in table:
        fields = table[name.casefold()].model_dump()
    elif library in ("timm", "hf") and rest:
        hub_id = _timm_id(source) if library == "timm" and "/" not in source else source
        known = next((own.model_dump() for own in table.values() if own.hub_id == hub_id), {})
        fields = known | {"name": f"{library}:{source}", "hub_id": hub_id}
        fields["revision"] = revision or None
    elif Path(name, "config.json").is_file():
        fields, weights = {"name": Path(name).resolve().name}, weights or Path(name)
    elif Path(name).is_file() and not weights:
        fields, weights = _of_checkpoint(Path(name)), Path(name)
    else:
        raise UsageError(
            f"The encoder {name} is not known. Use {', '.join(table)}, timm:NAME, hf:ID, a folder "
            "of weights, a DINO checkpoint, or a run or model."
        )
    if weights and not weights.exists():
        raise UsageError(f"{weights} does not exist.")
    if pooling and pooling != fields.get("pooling"):
        fields |= {"pooling": pooling, "width": None}
    return checked(EncoderEntry, **fields | {"folder": weights and str(weights.resolve())})


def load_entry(entry: EncoderEntry, *, download: bool) -> tuple[Encoder, PooledEncoder]:
    """Where `entry` is the record of an earlier loading, the weights must be the same."""
    place = hub.locate(entry, download=download)
    if not (files := hub.weight_files(place)):
        raise ModelError(f"{place} holds no weights for {entry.name}.")
    sha256 = hub.weights_sha256(place)
    if isinstance(entry, Encoder) and sha256 != entry.weights_sha256:
        raise ModelError(f"{place} holds other weights than those of {entry.name} that are needed.")
    try:
        if not entry.architecture:
            folder = _folder_of(place)
            backbone, own = from_folder(folder, entry.input_px, entry.options, hub.trusts_code())  # type: ignore[arg-type]
        elif len(files) == 1:
            backbone, own = from_state_dict(files[0], entry.architecture, entry.input_px)
        else:
            raise ValueError(f"{place} holds {len(files)} checkpoints: name one with --weights")
        mean, std = entry.mean or own[0], entry.std or own[1]
        if not (mean and std):
            raise ValueError("it has no preprocessor_config.json with image_mean and image_std")
        network = PooledEncoder(backbone, (mean, std), entry.pooling).eval()
        with torch.inference_mode():
            blank = torch.zeros(1, entry.input_px, entry.input_px, 3, dtype=torch.uint8)
            _, width = network(blank)["features"].shape
    except Exception as error:  # the libraries' errors share no base class
        cause = " ".join(str(error).split())[:300].rstrip(".")
        consent = f" To let that run, set {hub.TRUST_VARIABLE}=1." * ("code of its own" in cause)
        raise ModelError(f"The encoder {entry.name} cannot be loaded: {cause}.{consent}") from error
    if entry.width not in (None, width):
        raise ModelError(f"{place} gives {width} features, and {entry.name} has {entry.width}.")
    found = {"width": width, "weights_sha256": sha256, "mean": mean, "std": std}
    if place.parent.name == "snapshots":
        found["revision"] = place.name
    if entry.licence == UNSTATED:
        found["licence"] = hub.stated_licence(place) or UNSTATED
    return Encoder.model_validate(entry.model_dump() | found), network


def _folder_of(place: Path) -> Path:
    """timm and transformers choose a folder's file themselves, so a named one must be that."""
    if place.is_dir():
        return place
    theirs = place.name == "model.safetensors" or hub.weight_files(place.parent) == [place]
    if not (theirs and place.with_name("config.json").is_file()):
        raise ValueError(f"{place.name} must be the only weights in a folder with its config.json")
    return place.parent


def _of_checkpoint(file: Path) -> dict[str, Any]:
    """It is taken to be DINO's, whose input is scaled as ImageNet's."""
    try:
        architecture = architecture_of(read_state(file))
    except Exception as error:  # the readers' errors share no base class
        raise ModelError(f"The encoder {file} cannot be loaded: {error}.") from error
    own = {"name": printable(file.stem), "architecture": architecture}
    return own | {"mean": IMAGENET_MEAN, "std": IMAGENET_STD}


def _timm_id(name: str) -> str:
    import timm

    try:
        return str(timm.models.get_pretrained_cfg(name, False).hf_hub_id or "")
    except RuntimeError as error:
        raise UsageError(f"timm has no pretrained model named {name!r}.") from error
