"""A run that trains a tile classifier."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from acinus.datasets.manifest import Sample
from acinus.datasets.splits import Split
from acinus.errors import TableError, TrainingError
from acinus.evaluation.predict import classify_samples
from acinus.evaluation.scored import Scored
from acinus.models.calibration import fit_temperature, softened
from acinus.models.folder import Model
from acinus.progress import Progress
from acinus.training.focus import GradedSlide
from acinus.training.pattern_run import PatternRun
from acinus.training.recipe import TileRecipe
from acinus.training.scored_run import Control
from acinus.training.setup import Setup
from acinus.training.tile_data import TileData
from acinus.training.tile_task import TileTask

FITTED = "The temperature was fitted on these tiles, which flatters their calibration."
LEAST_TEMPERATURE = 0.5
"""An easy validation side must not make a model much surer than it learnt to be."""


class TileRun(PatternRun[TileRecipe]):
    UNIT, HOW, CHECKSUM = "tile", "each tile the mean of its windows", "the tiles' checksum"
    DEALT = "tiles"
    UNSHAPING = {"calibrate": True}

    def __init__(
        self, setup: Setup[TileRecipe], data: TileData, focus_slides: Sequence[GradedSlide]
    ) -> None:
        super().__init__(setup, data.manifest, data.images.network, data.classes, focus_slides)
        self._data, learnt = data, {sample.label for sample in self.design.final.train}
        for sample in data.manifest.samples:
            if sample.label not in learnt:  # a model must not offer a class that it never saw
                raise TableError(
                    f"{sample.origin}: no training tile has the label {sample.label}. Add some, or "
                    f"leave the class out with --map {sample.label}=ignore."
                )

    def train(self, split: Split, folder: Path, progress: Progress) -> Callable[[], Model]:
        task = TileTask(self._data, split, self.plan, self.parent, self.start)
        self.fit(task, folder, progress)
        return partial(self.stored, split, task.network, self._data.images, split.train)

    def finish(self, model: Model, out_of_fold: Scored | None) -> Model:
        validation = self.design.final.validation
        if self.plan.calibrate and (out_of_fold or validation):
            unseen = out_of_fold or self.score(model, validation)
            assert unseen.probabilities is not None
            fitted = fit_temperature(
                unseen.probabilities, unseen.truth, softened, LEAST_TEMPERATURE
            )
            model = model.changed(
                patterns=model.patterns.model_copy(update={"temperature": fitted})
            )
        return super().finish(model, out_of_fold)

    def score(self, model: Model, samples: Sequence[Sample]) -> Scored:
        found = classify_samples(samples, model.classifier, self.progress, self._data.images)
        for index, cause in found.failures.items():
            raise TrainingError(f"{samples[index].origin} changed during the run: {cause}")
        return Scored.of(samples, self._data.scale, found.classes, found.probabilities)

    def content(self, samples: Sequence[Sample]) -> Iterator[bytes]:
        pixels = self._data.images.stream([sample for sample in samples if not sample.square])
        for sample in samples:
            place = f"{sample.digest} {sample.square} {sample.mpp}".encode()
            yield place if sample.square else np.asarray(next(pixels)[1]).tobytes()

    def controls(self, held_out: Sequence[Sample]) -> Iterator[Control]:
        if self.parent and self._data.scale.holds(self.parent.patterns.classes):
            yield from super().controls(held_out)

    def validation_cautions(self, model: Model) -> list[str]:
        return [FITTED] if model.patterns.temperature else []

    def cautions(self, model: Model) -> list[str]:
        return [
            f"Fold {fold}'s model had no training tile of {name}."
            for fold, split in self.design.folds.items()
            for name in sorted(set(self.classes) - {sample.label for sample in split.train})
        ]
