"""What the shared loop needs to train a tile classifier."""

from torch import Tensor
from torch.nn.functional import cross_entropy, one_hot

from acinus.datasets.splits import Split
from acinus.evaluation.predict import classify_samples
from acinus.evaluation.scored import Scored
from acinus.models.folder import Model
from acinus.models.networks import PatternNetwork
from acinus.models.torch_runner import live_classifier
from acinus.training.backbone_start import Start
from acinus.training.pattern_start import starting_network
from acinus.training.pixel_batches import PixelTask
from acinus.training.recipe import TileRecipe
from acinus.training.tile_batches import TileBatches
from acinus.training.tile_data import TileData
from acinus.training.validation import validation_figures


class TileTask(PixelTask):
    network: PatternNetwork

    def __init__(
        self,
        data: TileData,
        split: Split,
        recipe: TileRecipe,
        parent: Model | None = None,
        start: Start | None = None,
    ) -> None:
        self.network = starting_network(data.images.network, data.classes, recipe, parent, start)
        self._data, self._recipe, self._validation = data, recipe, split.validation
        super().__init__(TileBatches(split.train, data.classes, data.images, recipe))

    def loss(self, *batch: Tensor) -> Tensor:
        labels, *inputs = batch
        logits, recipe = self.network(*inputs).float(), self._recipe
        loss = cross_entropy(logits, labels, label_smoothing=recipe.label_smoothing)
        if recipe.ordinal and self._data.scale.finding:
            return loss + recipe.ordinal * ranked_probability_score(logits, labels)
        return loss

    def validate(self) -> dict[str, float | None]:
        if not self._validation:
            return {}
        data = self._data
        classifier = live_classifier(self.network, data.images.network, data.classes)
        found = classify_samples(self._validation, classifier, images=data.images).probabilities
        scored = Scored.of(self._validation, data.scale, data.classes, found)
        return validation_figures(scored, "cancer_auc", "balanced_accuracy")


def ranked_probability_score(logits: Tensor, labels: Tensor) -> Tensor:
    """Grows with the distance between grades, and is bounded, so a wrong label costs little."""
    errors = logits.softmax(dim=1) - one_hot(labels, logits.shape[1])
    return errors.cumsum(dim=1).square().sum(dim=1).mean()
