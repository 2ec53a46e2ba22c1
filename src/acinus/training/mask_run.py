"""A run that trains a U-Net."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from acinus.datasets.manifest import Sample
from acinus.datasets.splits import Split
from acinus.errors import DataError, TableError
from acinus.evaluation.mask_scores import scored_masks, shared_classes
from acinus.evaluation.scored import Scored
from acinus.models.folder import Model
from acinus.progress import Progress
from acinus.training.focus import GradedSlide
from acinus.training.mask_data import MaskData
from acinus.training.mask_task import MaskTask, class_areas
from acinus.training.pattern_run import PatternRun
from acinus.training.recipe import SegmenterRecipe
from acinus.training.scored_run import Control
from acinus.training.setup import Setup


class SegmenterRun(PatternRun[SegmenterRecipe]):
    UNIT, HOW = "sample", "with their known pixels pooled"
    UNSHAPING = {"network": set()}  # its stride decides which tiles are cut

    def __init__(
        self, setup: Setup[SegmenterRecipe], data: MaskData, focus_slides: Sequence[GradedSlide]
    ) -> None:
        super().__init__(setup, data.manifest, data.images.network, data.classes, focus_slides)
        self._data = data
        for name in self._lacking(self.design.final):
            raise TableError(
                f"No pixel of the training side is {name}. Add some, or leave the class out with "
                "--map."
            )

    def train(self, split: Split, folder: Path, progress: Progress) -> Callable[[], Model]:
        task = MaskTask(self._data, split, self.plan, self.parent, self.start)
        self.fit(task, folder, progress)
        tiles = [tile.sample for tile in self._data.tiles_of(split.train)]
        return partial(self.stored, split, task.network, self._data.images, tiles)

    def score(self, model: Model, samples: Sequence[Sample]) -> Scored:
        data, classes = self._data, shared_classes(set(self.classes), model.patterns.classes)
        return scored_masks(
            model.classifier, data.images, samples, data.tiles, classes, self.progress
        )

    def content(self, samples: Sequence[Sample]) -> Iterator[bytes]:
        for sample in samples:
            tiles = self._data.tiles[sample.key]
            places = [(tile.sample.square, list(tile.labels.shares)) for tile in tiles]
            facts = ascii((sample.digest, sample.mpp, places)).encode()
            yield b"".join([facts, *(tile.labels.png for tile in tiles)])

    def counts(self, samples: Sequence[Sample]) -> dict[str, int]:
        held = (class_areas(self._data.tiles_of(samples), self.classes) > 0).sum(axis=0)
        return {f"with {name}": int(n) for name, n in zip(self.classes, held, strict=True)}

    def controls(self, held_out: Sequence[Sample]) -> Iterator[Control]:
        with suppress(DataError):  # the starting model may have other classes
            yield from super().controls(held_out)

    def cautions(self, model: Model) -> list[str]:
        return [
            f"Fold {fold}'s model had no training pixel of {name}."
            for fold, split in self.design.folds.items()
            for name in self._lacking(split)
        ]

    def _lacking(self, split: Split) -> list[str]:
        areas = class_areas(self._data.tiles_of(split.train), self.classes).sum(axis=0)
        return [name for name, area in zip(self.classes, areas, strict=True) if not area]
