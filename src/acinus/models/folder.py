"""A model is a folder: `model.json`, and one weights file a part. Nothing in it is pickled."""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from acinus.clinical.patterns import CLASSES
from acinus.errors import ModelError, UsageError
from acinus.extras import require_train_extra
from acinus.files import replacing, sha256_of, write_text
from acinus.models.card import Card, PatternsPart
from acinus.models.classifier import Classifier
from acinus.models.runner import RunnerName
from acinus.records import read_versioned

CARD_FILE = "model.json"
PATTERNS_FILE = "patterns.onnx"
HISTORY_FILE = "history.csv"
SHIPPED = Path(__file__).with_name("shipped")
DEFAULT_MODEL = "starter"


@dataclass(frozen=True)
class Model:
    folder: Path
    card: Card
    sha256: str
    """Of the card, which holds the hash of the weights."""
    runner: RunnerName = "onnx"

    @property
    def patterns(self) -> PatternsPart:
        if self.card.patterns is None:
            raise ModelError(f"The model {self.card.about.name} has no pattern part.")
        return self.card.patterns

    def check_grades_prostate(self) -> None:
        classes = self.patterns.classes
        if "benign" not in classes or not set(classes) <= set(CLASSES):
            raise ModelError(f"A model of {', '.join(classes)} cannot grade prostate biopsies.")
        _ = self.patterns.network.scale

    @cached_property
    def classifier(self) -> Classifier:
        weights = (self.folder / PATTERNS_FILE).read_bytes()
        if self.runner == "torch":
            from acinus.models.torch_runner import stored_classifier

            return stored_classifier(weights, self.patterns)
        from acinus.models.onnx_runner import onnx_runner

        return Classifier(self.patterns.network, self.patterns.classes, onnx_runner(weights))


def load_model(model: str | Path | Model = DEFAULT_MODEL, runner: RunnerName = "onnx") -> Model:
    """Open a shipped model by name, or a model folder. `./starter` names a folder."""
    if isinstance(model, Model):
        return model
    if runner not in ("onnx", "torch"):
        raise UsageError(f"The runner must be onnx or torch, not {runner!r}.")
    if runner == "torch":
        require_train_extra("The torch runner")
    shipped = sorted(path.parent.name for path in SHIPPED.glob(f"*/{CARD_FILE}"))
    folder = SHIPPED / model if model in shipped else Path(model)
    if not (folder / CARD_FILE).is_file():
        raise ModelError(
            f"{model} is neither a shipped model ({', '.join(shipped)}) "
            f"nor a folder with a {CARD_FILE}."
        )
    card = read_versioned(folder / CARD_FILE, Card, ModelError)
    weights = folder / PATTERNS_FILE
    if card.patterns and not (
        weights.is_file() and sha256_of(weights) == card.patterns.weights_sha256
    ):
        raise ModelError(f"{weights} is missing or damaged: it does not match {CARD_FILE}.")
    return Model(folder.resolve(), card, sha256_of(folder / CARD_FILE), runner)


def save_model(folder: Path, card: Card, pattern_weights: bytes) -> Model:
    """The card goes last: a folder without one is not a model."""
    assert card.patterns
    assert card.patterns.weights_sha256 == hashlib.sha256(pattern_weights).hexdigest()
    with replacing(folder / PATTERNS_FILE) as partial:
        partial.write_bytes(pattern_weights)
    write_text(folder / CARD_FILE, card.model_dump_json(indent=2) + "\n")
    return load_model(folder)
