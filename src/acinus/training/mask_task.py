"""What the shared loop needs to train a U-Net: quota sampling, and the loss."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from acinus.datasets.images import Images
from acinus.datasets.label_maps import UNKNOWN
from acinus.datasets.pixel_labels import MaskTile, codes_of
from acinus.datasets.splits import Split
from acinus.evaluation.mask_scores import scored_masks
from acinus.models.folder import Model
from acinus.models.networks import PatternNetwork
from acinus.models.torch_runner import live_classifier
from acinus.training.augment import augment_pair
from acinus.training.backbone_start import Start
from acinus.training.mask_data import MaskData
from acinus.training.pattern_start import starting_network
from acinus.training.pixel_batches import PixelBatches, PixelTask
from acinus.training.recipe import SegmenterRecipe
from acinus.training.validation import validation_figures
from acinus.units import Floats, Ints, Rgb

ANY_CLASS = -1
MAX_VALIDATION_TILES = 2000
"""For each epoch's line of history. The card's figures use the whole side."""


def class_areas(tiles: Sequence[MaskTile], classes: Sequence[str]) -> Floats:
    """Tiles × classes, in windows."""
    areas = np.zeros((len(tiles), len(classes)))
    for own, tile in zip(areas, tiles, strict=True):
        for name, code in codes_of(tile.labels.shares, classes).items():
            own[code] += tile.labels.shares[name] * tile.windows
    return areas


class MaskBatches(PixelBatches):
    """Each class has its quota of every batch. The rest is drawn by labelled area."""

    def __init__(
        self,
        tiles: Sequence[MaskTile],
        classes: Sequence[str],
        images: Images,
        recipe: SegmenterRecipe,
    ) -> None:
        windows = round(sum(max(1, tile.windows) for tile in tiles))
        super().__init__(images, recipe, windows, images.fit_stains([t.sample for t in tiles]))
        self._augmentation = recipe.augmentation
        self._tiles, self._classes, self._areas = tiles, classes, class_areas(tiles, classes)
        present, batch = np.flatnonzero(self._areas.any(axis=0)), recipe.schedule.batch_size
        slots = np.tile(present, int(np.ceil(recipe.quota * batch)))
        self._slots = np.pad(slots, (0, max(0, batch - len(slots))), constant_values=ANY_CLASS)

    def _choose(self, rng: np.random.Generator, shape: tuple[int, int]) -> list[Ints]:
        # Where the quotas overfill a batch, the classes take turns.
        wanted = np.resize(self._slots, shape)
        drawn = np.empty(shape, int)
        for code in np.unique(wanted):
            areas = self._areas.sum(axis=1) if code == ANY_CLASS else self._areas[:, code]
            own = wanted == code
            drawn[own] = rng.choice(len(areas), own.sum(), p=areas / areas.sum())
        return [drawn, wanted]

    def _view(self, draw: Ints) -> tuple[Ints, Rgb]:
        index, wanted, seed = draw
        tile, rng = self._tiles[index], np.random.default_rng(seed)
        image, size = self._images.load(tile.sample), self._images.network.window_px
        labels = tile.labels.values(codes_of(tile.labels.shares, self._classes), image.shape)
        aim = None
        if (
            wanted != ANY_CLASS
            and tile.windows > 1
            and (own := np.flatnonzero(labels == wanted)).size
        ):
            aim = np.array(np.unravel_index(rng.choice(own), labels.shape))
        view, labels = augment_pair(image, labels, size, self._augmentation, rng, aim)
        return labels, view


class MaskTask(PixelTask):
    network: PatternNetwork

    def __init__(
        self,
        data: MaskData,
        split: Split,
        recipe: SegmenterRecipe,
        parent: Model | None = None,
        start: Start | None = None,
    ) -> None:
        self.network = starting_network(recipe.network, data.classes, recipe, parent, start)
        super().__init__(MaskBatches(data.tiles_of(split.train), data.classes, data.images, recipe))
        step = -(-len(data.tiles_of(split.validation)) // MAX_VALIDATION_TILES)
        self._data, self._validation = data, split.validation[:: step or 1]

    def loss(self, *batch: Tensor) -> Tensor:
        labels, *inputs = batch
        return segmentation_loss(self.network(*inputs).float(), labels)

    def validate(self) -> dict[str, float | None]:
        if not self._validation:
            return {}
        data = self._data
        classifier = live_classifier(self.network, data.images.network, data.classes)
        scored = scored_masks(classifier, data.images, self._validation, data.tiles, data.classes)
        return validation_figures(scored, "mean_dice")


def segmentation_loss(logits: Tensor, labels: Tensor) -> Tensor:
    """Cross-entropy plus soft Dice, at the logits' resolution and over known pixels alone."""
    step = labels.shape[-1] // logits.shape[-1]
    labels = labels[:, None, step // 2 :: step, step // 2 :: step]
    known = labels != UNKNOWN
    truth = labels == torch.arange(logits.shape[1], device=labels.device)[:, None, None]
    logs = logits.log_softmax(dim=1)
    found, sides = logs.exp() * known, (0, 2, 3)
    dice = (2 * (found * truth).sum(sides) + 1) / (found.sum(sides) + truth.sum(sides) + 1)
    present = truth.sum(sides) > 0
    cross_entropy = -(logs * truth).sum() / known.sum().clamp(min=1)
    return cross_entropy + ((1 - dice) * present).sum() / present.sum().clamp(min=1)
