"""`model.json`: what a model is, how to run it, what it learnt from and how well it does."""

from pathlib import Path
from typing import Any

from pydantic import ConfigDict, model_validator

from acinus.errors import ModelError
from acinus.models.cribriform import CRIBRIFORM_FILE, CribriformPart
from acinus.models.familiarity import Spread
from acinus.models.features import UNSTATED, Embedding, Encoder
from acinus.models.grader import GraderPart
from acinus.models.patterns_part import PATTERNS_FILE, PatternsPart
from acinus.records import Record, read_versioned

CARD_FILE = "model.json"
MAX_CARD_BYTES = 256 * 2**20
PARTS = ("patterns", "grader", "cribriform")
DIGEST_CHARS = 12
OF_ENCODER = "The encoder "
"""A limit that begins so passes to all that is built on the model, and cautions its figures."""


class Figure(Record):
    """One measured number, with its 95% interval where it has one."""

    name: str
    value: float | None
    """None is "not defined", as for a class that the data lacks."""
    low: float | None = None
    high: float | None = None

    def __str__(self) -> str:
        if self.value is None:
            return f"{self.name}: not defined"
        interval = "" if self.low is None else f" ({self.low:.3f} to {self.high:.3f})"
        return f"{self.name}: {self.value:.3f}{interval}"


class Measurement(Record):
    protocol: str
    figures: tuple[Figure, ...]
    part: str | None = None
    """In a model that was built of several: the one that was measured."""


class About(Record):
    """What only the person who trains a model can say of it."""

    model_config = ConfigDict(str_max_length=100_000)  # which also refuses half a surrogate pair

    name: str = ""
    description: str = ""
    licence: str = UNSTATED
    synthetic: bool = False
    credits: tuple[str, ...] = ()
    limits: tuple[str, ...] = ()

    @property
    def cautions(self) -> list[str]:
        synthetic = "The model is synthetic: its figures prove plumbing, and never accuracy."
        return [synthetic] * self.synthetic + self.encoder_limits

    @property
    def encoder_limits(self) -> list[str]:
        """In a built model, a part's name comes before each."""
        found = (limit.partition(OF_ENCODER) for limit in self.limits)
        return list(dict.fromkeys(start + rest for _, start, rest in found if start))


class Ancestor(Record):
    name: str
    sha256: str


class Training(Record):
    acinus_version: str
    settings: dict[str, Any]
    table_hashes: tuple[str, ...]
    split: str
    tiles: dict[str, dict[str, int]]
    """Counts by side of the split, then by class."""
    seen_ids: tuple[str, ...]
    """Hashed patient and slide ids of the training and validation sides, and the ancestors'."""
    seen_files: str = ""
    """Likewise the digests of the files' content, joined end to end."""
    held_out_ids: tuple[str, ...] = ()
    """Likewise the ids of the test side."""
    ancestors: tuple[Ancestor, ...] = ()
    """The models that this one was adapted from, the oldest first, or was built of."""
    cautions: tuple[str, ...] = ()
    """What was left out of the data, and what its labels rest on."""

    @property
    def files(self) -> set[str]:
        starts = range(0, len(self.seen_files), DIGEST_CHARS)
        return {self.seen_files[start : start + DIGEST_CHARS] for start in starts}

    @property
    def built(self) -> bool:
        """Then the settings go by part."""
        return set(self.settings) <= set(PARTS)


class Card(Record):
    format_version: int = 5
    about: About
    licences: dict[str, str] = {}
    """Of all that went into the model, by source. `about` has the strictest."""
    patterns: PatternsPart | None = None
    grader: GraderPart | None = None
    cribriform: CribriformPart | None = None
    encoder: Encoder | None = None
    """What `train dino` gives. It grades nothing, and a part that is built on it holds a copy."""
    training: Training | None = None
    measurements: tuple[Measurement, ...] = ()

    @model_validator(mode="after")
    def _keep_the_stain_fit_that_it_learnt_with(self) -> Card:
        part = self.patterns
        if self.format_version < 3 and part and part.network.stain == "macenko":
            network = part.network.model_copy(update={"stain": "macenko-dense"})
            return self.model_copy(
                update={"patterns": part.model_copy(update={"network": network})}
            )
        return self

    def embedding_of(self, part: str) -> Embedding | None:
        if part == "cribriform" and self.cribriform:
            return self.cribriform.embedding
        features = self.grader.features if part == "grader" and self.grader else None
        return features if isinstance(features, Embedding) else None

    @property
    def embeddings(self) -> list[Embedding]:
        return [own for part in PARTS if (own := self.embedding_of(part))]

    def spread_of(self, part: str) -> Spread | None:
        """A part's familiarity check, if it has one."""
        own = getattr(self, part)
        return own.familiarity.spread if own and own.familiarity else None

    def files_of(self, part: str) -> dict[str, str]:
        """The weights' files, each with its SHA-256."""
        files = {}
        if part == "patterns" and self.patterns:
            files[PATTERNS_FILE] = self.patterns.weights_sha256
        if part == "grader" and self.grader:
            files |= self.grader.files
        if part == "cribriform" and self.cribriform:
            files[CRIBRIFORM_FILE] = self.cribriform.weights_sha256
        if (embedding := self.embedding_of(part)) and (file := embedding.encoder.file):
            files[file] = embedding.encoder.weights_sha256
        return files

    @property
    def files(self) -> dict[str, str]:
        files = {file: sha256 for part in PARTS for file, sha256 in self.files_of(part).items()}
        if self.encoder and self.encoder.file:
            files[self.encoder.file] = self.encoder.weights_sha256
        return files

    def settings_of(self, part: str) -> dict[str, Any]:
        settings = self.training.settings if self.training else {}
        return settings.get(part, {}) if self.training and self.training.built else settings


def read_card(path: Path) -> Card:
    if path.stat().st_size > MAX_CARD_BYTES:
        raise ModelError(f"{path} is over the limit of {MAX_CARD_BYTES // 2**20} MB.")
    return read_versioned(path, Card, ModelError)
