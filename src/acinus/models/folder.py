"""A model is a folder: `model.json`, and the weights of its parts. Nothing in it is pickled."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from acinus.clinical.patterns import CLASSES, STROMA
from acinus.errors import ModelError, UsageError
from acinus.extras import require_train_extra
from acinus.files import is_there, replacing, sha256_of, write_text
from acinus.models.card import CARD_FILE as CARD_FILE
from acinus.models.card import Card, read_card
from acinus.models.classifier import Classifier
from acinus.models.cribriform import CRIBRIFORM_FILE
from acinus.models.embedder import Embedder
from acinus.models.features import Embedding, Encoder, ForeignFeatures
from acinus.models.grader import Grader
from acinus.models.hub import locate
from acinus.models.patterns_part import PATTERNS_FILE, PatternsPart
from acinus.models.published import is_hub_id, published_folder
from acinus.models.runner import Ready, Runner, RunnerName

HISTORY_FILE = "history.csv"
SHIPPED = Path(__file__).with_name("shipped")
DEFAULT_MODEL = "starter"
LARGE_BYTES = 50_000_000


@dataclass(frozen=True)
class Model:
    folder: Path
    card: Card
    sha256: str
    """Of the card, which holds the hashes of the weights."""
    runner: RunnerName = "onnx"
    device: str = "auto"
    """For whatever PyTorch runs."""
    unsaved: Mapping[str, bytes] = field(default_factory=dict, repr=False, compare=False)
    """The weights of a model that is not in its folder yet."""

    @property
    def address(self) -> str:
        """What `load_model` takes. Another process may have the shipped models in another place."""
        return self.folder.name if self.folder.parent == SHIPPED.resolve() else str(self.folder)

    @property
    def patterns(self) -> PatternsPart:
        if self.card.encoder:
            raise ModelError(
                f"{self.card.about.name} is an encoder, and classifies nothing: name it as "
                "--encoder of embed or probe, or as --backbone of train tiles."
            )
        if self.card.patterns is None:
            raise ModelError(f"The model {self.card.about.name} has no pattern part.")
        return self.card.patterns

    @property
    def hub_encoders(self) -> list[Encoder]:
        """PyTorch runs these, whichever the runner."""
        return [own.encoder for own in self.card.embeddings if not own.encoder.file]

    @property
    def is_large(self) -> bool:
        """Whether a copy for each of several workers might not fit."""
        stored = sum((self.folder / file).stat().st_size for file in self.card.files)
        return bool(self.hub_encoders) or stored > LARGE_BYTES

    @property
    def uses_torch(self) -> bool:
        return self.runner == "torch" or bool(self.hub_encoders)

    def devices(self) -> list[str]:
        """Those over which a batch can be spread."""
        if not self.uses_torch:
            return ["cpu"]
        from acinus.nets.device import devices_for

        return devices_for(self.device)

    def check_fit_together(self) -> None:
        """Whether the parts make something that grades a slide."""
        card = self.card
        if card.patterns or card.cribriform or not card.grader:
            classes = self.patterns.classes
            if "benign" not in classes or not set(classes) <= {*CLASSES, STROMA}:
                raise ModelError(f"A model of {', '.join(classes)} cannot grade prostate biopsies.")
            _ = self.patterns.network.scale
        if card.cribriform and 4 not in self.patterns.known_patterns:
            raise ModelError("The cribriform part needs a pattern part that knows pattern 4.")
        if card.grader and isinstance(foreign := card.grader.features, ForeignFeatures):
            raise ModelError(
                f"The grader learnt from {foreign}, which Acinus cannot make from a slide. "
                "It can be evaluated on such features; to grade slides, train it on acinus embed's."
            )

    def check_grades_prostate(self) -> None:
        self.check_fit_together()
        for encoder in self.hub_encoders:
            require_train_extra(f"The encoder {encoder.name}")
            locate(encoder)

    def changed(self, **fields: Any) -> Self:
        """With other fields in its card."""
        return replace(self, card=self.card.model_copy(update=fields))

    def described(self, **about: Any) -> Self:
        return self.changed(about=self.card.about.model_copy(update=about))

    def weights(self, file: str) -> bytes:
        return self.unsaved.get(file) or (self.folder / file).read_bytes()

    @cached_property
    def classifier(self) -> Classifier:
        network = self.patterns.network
        side = None if network.decoder else network.window_px  # a U-Net's window is a whole batch
        return Classifier(
            network,
            self.patterns.classes,
            *self._run(PATTERNS_FILE, side),
            temperature=self.patterns.temperature,
            spread=self.card.spread_of("patterns"),
        )

    @cached_property
    def grader(self) -> Grader:
        if (part := self.card.grader) is None:
            raise ModelError(f"The model {self.card.about.name} has no grader part.")
        return Grader(part.aggregator, part.gate, [self._run(file).run for file in part.files])

    @cached_property
    def cribriform_head(self) -> Runner:
        return self._run(CRIBRIFORM_FILE).run

    def embedder(self, embedding: Embedding) -> Embedder:
        """Parts that use one encoder share it."""
        encoder = embedding.encoder
        if (key := encoder.model_dump_json()) not in self._encoders:
            if encoder.file:
                self._encoders[key] = self._run(encoder.file, encoder.input_px)
            else:
                require_train_extra(f"The encoder {encoder.name}")
                from acinus.models.torch_runner import hub_runner

                self._encoders[key] = Ready(*hub_runner(encoder, self.device))
        return Embedder(embedding, *self._encoders[key])

    @cached_property
    def _encoders(self) -> dict[str, Ready]:
        return {}

    def _run(self, file: str, tile_px: int | None = None) -> Ready:
        if self.runner == "torch":
            from acinus.models.torch_runner import stored_runner

            return Ready(*stored_runner(self.card, file, self.weights(file), self.device))
        from acinus.models.onnx_runner import onnx_runner, tile_runner

        if tile_px:
            return tile_runner(self.weights(file), tile_px)
        return Ready(onnx_runner(self.weights(file), frugal=file.startswith("grader")))


def shipped_names() -> list[str]:
    return sorted(path.parent.name for path in SHIPPED.glob(f"*/{CARD_FILE}"))


def is_model(name: str | Path | Model) -> bool:
    return isinstance(name, Model) or name in shipped_names() or Path(name, CARD_FILE).is_file()


def load_model(model: str | Path | Model = DEFAULT_MODEL, runner: RunnerName = "onnx") -> Model:
    """Open a shipped model by name, a model folder, or a Hugging Face id such as `owner/name`.

    A `Path` is always a folder, as is `./starter`.
    """
    if isinstance(model, Model):
        return model
    if runner not in ("onnx", "torch"):
        raise UsageError(f"The runner must be onnx or torch, not {runner!r}.")
    if runner == "torch":
        require_train_extra("The torch runner")
    shipped = shipped_names()
    folder = SHIPPED / model if model in shipped else Path(model)
    if is_hub_id(model):
        folder = published_folder(str(model))
    if not (is_there(folder / CARD_FILE) and (folder / CARD_FILE).is_file()):
        raise ModelError(
            f"{model} is neither a shipped model ({', '.join(shipped)}) "
            f"nor a folder with a {CARD_FILE}."
        )
    card = read_card(folder / CARD_FILE)
    for file, sha256 in card.files.items():
        if not ((folder / file).is_file() and sha256_of(folder / file) == sha256):
            raise ModelError(
                f"{folder / file} is missing or damaged: it does not match {CARD_FILE}."
            )
    return Model(folder.resolve(), card, sha256_of(folder / CARD_FILE), runner)


def save_model(folder: Path, card: Card, weights: Mapping[str, bytes]) -> Model:
    """The card goes last: a folder without one is not a model."""
    for file, sha256 in card.files.items():
        assert sha256 == digest_of(weights[file])
        with replacing(folder / file) as partial:
            partial.write_bytes(weights[file])
    write_text(folder / CARD_FILE, card.model_dump_json(indent=2) + "\n")
    return load_model(folder)


def digest_of(weights: bytes) -> str:
    return hashlib.sha256(weights).hexdigest()
