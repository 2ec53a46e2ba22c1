"""A run that trains the cribriform MLP, with an SVM on the same features as its control."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import expit

from acinus.datasets.manifest import Key, Manifest, Sample
from acinus.datasets.pixel_labels import MaskTile
from acinus.datasets.remembered import remembered_array
from acinus.datasets.splits import Split
from acinus.errors import TableError
from acinus.evaluation.cribriform_scores import TRUE_MASKS, scored_chances, whitened_features
from acinus.evaluation.scored import Scored
from acinus.models.cribriform import CRIBRIFORM_FILE, CribriformPart, cribriform_chances
from acinus.models.folder import Model, digest_of
from acinus.models.networks import export_cribriform
from acinus.models.onnx_runner import onnx_runner
from acinus.nets.feature_heads import CribriformMlp
from acinus.progress import Progress
from acinus.training.cribriform_task import CribriformTask, Embedded
from acinus.training.encoders import Chosen
from acinus.training.recipe import CribriformRecipe, Recipe
from acinus.training.scored_run import Control, ScoredRun
from acinus.training.setup import Setup
from acinus.units import Floats, Mask

THRESHOLDS = np.arange(1, 20) / 20
SVM_CAUTION = "The SVM's probabilities are its squashed margins, and are not calibrated."


class CribriformRun(ScoredRun[CribriformRecipe]):
    UNIT, HOW = "tile", "each whitened outside its pattern 4"
    UNSHAPING = {"min_focus_mm2": True}

    def __init__(
        self,
        setup: Setup[CribriformRecipe],
        manifest: Manifest,
        tiles: Mapping[Key, Sequence[MaskTile]],
        encoder: Chosen,
    ) -> None:
        super().__init__(setup, manifest, encoder.model)
        self._tiles, self._chosen, self._embedding = tiles, encoder, encoder.embedder.embedding
        for split in (self.design.final, *self.design.folds.values()):
            if len(found := self.counts(split.train)) < 2:
                raise TableError(
                    "Training needs tiles of pattern 4 with and without cribriform glands, and "
                    f"a training side has only {', '.join(found)}."
                )

    def train(self, split: Split, folder: Path, progress: Progress) -> Callable[[], Model]:
        start = self.parent.weights(CRIBRIFORM_FILE) if self.parent else None
        validation = self._embedded(split.validation)
        task = CribriformTask(self._embedded(split.train), validation, self.plan, start)
        self.fit(task, folder, progress)
        return partial(self._stored, split, task.network, validation)

    def _stored(self, split: Split, head: CribriformMlp, validation: Embedded) -> Model:
        weights = export_cribriform(head)
        chances = cribriform_chances(onnx_runner(weights), validation.features)
        part = CribriformPart(
            embedding=self._embedding,
            hidden=self.plan.hidden,
            min_share=self.plan.min_share,
            min_focus_mm2=self.plan.min_focus_mm2,
            threshold=best_threshold(chances, validation.truth),
            weights_sha256=digest_of(weights),
        )
        return self.model(split, {CRIBRIFORM_FILE: weights, **self._chosen.files}, cribriform=part)

    def score(self, model: Model, samples: Sequence[Sample]) -> Scored:
        assert model.card.cribriform
        own = self._embedded(samples)
        chances = cribriform_chances(model.cribriform_head, own.features)
        return scored_chances(own.samples, chances, model.card.cribriform.threshold)

    def content(self, samples: Sequence[Sample]) -> Iterator[bytes]:
        for sample in samples:
            tiles = self._tiles[sample.key]
            places = [(tile.sample.square, tile.sample.label) for tile in tiles]
            facts = ascii((sample.digest, sample.mpp, places)).encode()
            yield b"".join([facts, *(tile.labels.png for tile in tiles)])

    def counts(self, samples: Sequence[Sample]) -> Counter[str]:
        return Counter(str(tile.sample.label) for s in samples for tile in self._tiles[s.key])

    def controls(self, held_out: Sequence[Sample]) -> Iterator[Control]:
        yield from super().controls(held_out)
        scored = Scored.joined(list(map(self._by_svm, self.design.scoring)))
        yield Control("The same tiles, by an SVM", "svm", scored, None, [TRUE_MASKS, SVM_CAUTION])

    def cautions(self, model: Model) -> list[str]:
        return [TRUE_MASKS]

    def licences(self) -> dict[str, str]:
        encoder = self._embedding.encoder
        return super().licences() | {f"encoder {encoder.name}": encoder.licence}

    def _shaping(self, plan: Recipe) -> dict[str, Any]:
        """The encoder goes by its weights, since its name may be a path."""
        encoder = self._embedding.encoder
        own = {"encoder": encoder.name, "the encoder's weights": encoder.weights_sha256}
        return super()._shaping(plan) | own

    def _by_svm(self, split: Split) -> Scored:
        from sklearn.svm import SVC

        train, validation, test = map(self._embedded, split.sides.values())
        svm = SVC(class_weight="balanced").fit(train.features, train.truth)

        def chances(own: Embedded) -> Floats:
            return expit(svm.decision_function(own.features)) if own.samples else np.empty(0)

        threshold = best_threshold(chances(validation), validation.truth)
        return scored_chances(test.samples, chances(test), threshold)

    def _embedded(self, samples: Sequence[Sample]) -> Embedded:
        own = [replace(t.sample, fold=s.fold) for s in samples for t in self._tiles[s.key]]
        rows, features = self._features
        return Embedded(own, features[[rows[sample.key] for sample in own]])

    @cached_property
    def _features(self) -> tuple[dict[Key, int], Floats]:
        """Of every tile, with each one's row. They are kept in the run, for a rerun."""
        tiles = [tile for sample in self.manifest.samples for tile in self._tiles[sample.key]]
        rows = {tile.sample.key: row for row, tile in enumerate(tiles)}
        facts = [self._embedding.model_dump_json().encode(), *self.content(self.manifest.samples)]
        make = partial(whitened_features, tiles, self._chosen.embedder, self.progress)
        return rows, remembered_array(b"".join(facts), self.out, make)


def best_threshold(chances: Floats, truth: Mask) -> float:
    """By F1. Among equals, and where no tile is cribriform, the one nearest a half."""

    def merit(threshold: float) -> tuple[float, float]:
        called = chances >= threshold
        return 2 * (called & truth).sum() / max(1, int(called.sum() + truth.sum())), -abs(
            threshold - 0.5
        )

    return float(max(THRESHOLDS, key=merit))
