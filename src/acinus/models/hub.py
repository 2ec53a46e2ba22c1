"""Where an encoder's weights are. Only `download` reaches the network."""

import hashlib
import os
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from acinus.errors import ModelError
from acinus.files import sha256_of
from acinus.models.features import EncoderEntry

FOLDERS_VARIABLE = "ACINUS_ENCODERS"
TRUST_VARIABLE = "ACINUS_TRUST_REMOTE_CODE"
_SMALL_FILES = ["*.json", "*.py", "README.md"]
_WEIGHTS = (["*.safetensors"], ["pytorch_model*.bin"], ["*.pth", "*.pt"])
"""A repository may hold several kinds. The first that it has is used."""


def locate(entry: EncoderEntry, *, download: bool = False) -> Path:
    """The place that the user named, else one in the encoders' folder, else the hub's cache."""
    shared = os.environ.get(FOLDERS_VARIABLE)
    name = re.split(r"[:/\\]", entry.name)[-1]
    places = (entry.folder, shared and name.strip(".") and Path(shared, name))
    for place in map(Path, filter(None, places)):
        if place.exists():
            return place
    own = f"put its weights in a folder named {name}, inside one that {FOLDERS_VARIABLE} names"
    if not entry.hub_id:
        gone = f"{entry.folder} does not exist" if entry.folder else "It is not on the hub"
        raise ModelError(f"{entry.name} cannot be found. {gone}: give --weights, or {own}.")
    cached = None
    with suppress(OSError):
        cached = _snapshot(entry, local=True)
    # timm and transformers fetch only the files that they need, and never the card.
    if cached and (not download or (cached / "README.md").exists()):
        return cached
    if not download:
        raise ModelError(
            f"The encoder {entry.name} is not on this computer. Download it with acinus model "
            f"fetch, or {own}."
        )
    try:
        return _snapshot(entry, local=False)
    except Exception as error:  # from the hub client or its HTTP library
        if cached:
            return cached
        cause = str(error).strip().splitlines()[0].rstrip(".") if str(error) else repr(error)
        raise ModelError(
            f"{entry.hub_id} cannot be downloaded ({cause}). If it is gated, ask for access at "
            f"https://huggingface.co/{entry.hub_id} and set HF_TOKEN. Or give --weights, or {own}."
        ) from error


def weight_files(place: Path) -> list[Path]:
    if place.is_file():
        return [place]
    kinds = (sorted(file for own in kind for file in place.glob(own)) for kind in _WEIGHTS)
    return next(filter(None, kinds), [])


def weights_sha256(place: Path) -> str:
    digests = list(map(sha256_of, weight_files(place)))
    return (
        digests[0] if len(digests) == 1 else hashlib.sha256("".join(digests).encode()).hexdigest()
    )


def stated_licence(place: Path) -> str | None:
    """From the header of the hub's model card."""
    with suppress(OSError):
        if found := re.search(rb"^license: *([\w.-]+)", (place / "README.md").read_bytes(), re.M):
            return found[1].decode()
    return None


def trusts_code() -> bool:
    """Never a card's setting: a stranger's model must not be able to grant it."""
    return os.environ.get(TRUST_VARIABLE) == "1"


def hub_client() -> Any:
    """With its telemetry off, even if the user's program imported it first.

    Otherwise a look into the cache also makes a request.
    """
    import huggingface_hub.constants

    huggingface_hub.constants.HF_HUB_DISABLE_TELEMETRY = True
    return huggingface_hub


def _snapshot(entry: EncoderEntry, *, local: bool) -> Path:
    for kind in _WEIGHTS:
        place = Path(
            hub_client().snapshot_download(
                str(entry.hub_id),
                revision=entry.revision,
                allow_patterns=[*_SMALL_FILES * (not local), *kind],
                local_files_only=local,
            )
        )
        if weight_files(place) and (entry.architecture or (place / "config.json").exists()):
            return place
    raise FileNotFoundError("it holds no PyTorch weights with their configuration")
