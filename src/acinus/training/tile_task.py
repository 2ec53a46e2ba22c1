"""What the shared loop needs to train a tile classifier."""

from collections.abc import Generator, Sequence

import numpy as np
import torch
from torch import Tensor

from acinus.datasets.splits import Split
from acinus.errors import ModelError
from acinus.evaluation.intervals import estimates
from acinus.evaluation.predict import classify_samples
from acinus.evaluation.scored import Scored
from acinus.models.card import Network
from acinus.models.folder import PATTERNS_FILE, Model
from acinus.models.torch_runner import live_classifier
from acinus.models.weights import build_classifier, load_classifier
from acinus.nets.tile_classifier import TileClassifier
from acinus.training.recipe import TileRecipe
from acinus.training.tile_batches import TileBatches
from acinus.training.tile_data import TileData


class TileTask:
    def __init__(
        self, data: TileData, split: Split, recipe: TileRecipe, parent: Model | None = None
    ) -> None:
        torch.manual_seed(recipe.schedule.seed)
        pretrained = recipe.pretrained and not parent
        self.network = build_classifier(
            data.images.network, len(data.classes), pretrained=pretrained
        )
        if parent:
            _start_from(parent, self.network, data.classes)
        try_out(self.network, data.images.network)
        self._data, self._recipe, self._validation = data, recipe, split.validation
        self._batches = TileBatches(split.train, data.classes, data.images, recipe)
        self.steps_per_epoch = self._batches.steps_per_epoch

    def batches(self, first_step: int) -> Generator[Sequence[Tensor], None, None]:
        yield from self._batches.stream(first_step, self.network.mean.device)

    def loss(self, *batch: Tensor) -> Tensor:
        labels, *inputs = batch
        return torch.nn.functional.cross_entropy(
            self.network(*inputs), labels, label_smoothing=self._recipe.label_smoothing
        )

    def validate(self) -> dict[str, float | None]:
        if not self._validation:
            return {}
        data = self._data
        classifier = live_classifier(self.network, data.images.network, data.classes)
        found = classify_samples(self._validation, classifier, images=data.images).probabilities
        scored = Scored.of(self._validation, data.scale, data.classes, found)
        assert scored.probabilities is not None
        given = scored.probabilities[range(len(found)), scored.truth]
        figures = estimates(scored, draws=0)
        shown = (name for name in ("cancer_auc", "balanced_accuracy") if name in figures)
        loss = {"validation_loss": float(-np.log(given + 1e-9).mean())}
        return loss | {f"validation_{name}": figures[name].value for name in shown}


@torch.no_grad()
def _start_from(parent: Model, network: TileClassifier, classes: Sequence[str]) -> None:
    """The whole backbone, and the head's rows for the classes that both models have."""
    source = load_classifier((parent.folder / PATTERNS_FILE).read_bytes(), parent.patterns)
    network.backbone.load_state_dict(source.backbone.state_dict())
    for own, theirs in zip(network.head.parameters(), source.head.parameters(), strict=True):
        for row, name in enumerate(classes):
            if name in parent.patterns.classes:
                own[row] = theirs[parent.patterns.classes.index(name)]


@torch.no_grad()
def try_out(network: TileClassifier, settings: Network) -> None:
    side = settings.window_px
    try:
        network.eval()(torch.zeros(1, side, side, 3, dtype=torch.uint8))
    except Exception as error:  # timm's models check their input in many ways
        usual = network.backbone.pretrained_cfg["input_size"][-1]
        raise ModelError(
            f"{settings.backbone} cannot take windows of {side} px ({error}). It was made "
            f"for {usual}: try --set network.window_px={usual}."
        ) from error
