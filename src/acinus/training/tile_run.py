"""One run's models: a model for each fold, if there are folds, and then the run's own."""

import hashlib
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch

from acinus.datasets.manifest import Sample
from acinus.datasets.seen import Seen
from acinus.datasets.splits import Design, Split
from acinus.errors import TrainingError
from acinus.evaluation.predict import classify_samples
from acinus.evaluation.scored import Scored
from acinus.models.card import Ancestor, Card, Measurement, MinimumFocus, PatternsPart, Training
from acinus.models.classifier import Classifier
from acinus.models.folder import CARD_FILE, PATTERNS_FILE, Model, load_model, save_model
from acinus.models.onnx_runner import onnx_runner
from acinus.models.torch_runner import stored_classifier
from acinus.models.weights import build_classifier, export_classifier
from acinus.progress import Progress
from acinus.training.checkpoint import CHECKPOINT_FILE, refuse_changes, stored_settings
from acinus.training.loop import fit
from acinus.training.recipe import TileRecipe
from acinus.training.tile_data import TileData, class_counts
from acinus.training.tile_task import TileTask, try_out
from acinus.units import Floats
from acinus.version import __version__

_KNOWN_TO_STORE = ("resnet", "vit_base_patch16_224")


@dataclass(frozen=True)
class TileRun:
    out: Path
    plan: TileRecipe
    data: TileData
    design: Design
    parent: Model | None
    known: Seen
    """What the parent learnt from."""
    device: torch.device
    progress: Progress

    @cached_property
    def settings(self) -> dict[str, Any]:
        """All that shapes the weights. The card's wording and the stride do not."""
        origin = {"the starting model": self.parent.sha256} if self.parent else {}
        return _shaping(self.plan) | origin | {"the tiles' checksum": self._checksum()}

    def check_resumable(self) -> None:
        """Before any training: whatever the folder holds must be from these very settings."""
        for folder in [self.out, *sorted(self.out.glob("fold-*"))]:
            stored = stored_settings(folder / CHECKPOINT_FILE)
            if not stored and (folder / CARD_FILE).exists():
                training = load_model(folder).card.training
                stored = training.settings if training else {}
            if stored is not None:
                refuse_changes(self.out, stored, self.settings, _shaping(TileRecipe()))

    def check_storable(self) -> None:
        """Not every timm model can be stored and run as ONNX. That must show before training."""
        network = self.data.images.network
        if not self.parent and not network.backbone.startswith(_KNOWN_TO_STORE):
            module = build_classifier(network, len(self.data.classes))
            try_out(module, network)
            run = onnx_runner(export_classifier(module, network))
            blank = np.zeros((network.window_px, network.window_px, 3), np.uint8)
            Classifier(network, self.data.classes, run)([blank], [np.eye(3)])

    def out_of_fold(self) -> Scored:
        """Each fold's samples, as scored by the model that did not learn from them."""
        samples, found = [], []
        for turn, (fold, split) in enumerate(self.design.folds.items(), 1):
            folder = self.out / f"fold-{fold}"
            if (folder / CARD_FILE).exists():
                weights = (folder / PATTERNS_FILE).read_bytes()
            else:
                stage = f"Training model {turn} of {len(self.design.folds) + 1}"
                weights = self.train(split, folder, stage)
                save_model(
                    folder, self.card(split, weights, name=f"{self.name}, fold {fold}"), weights
                )
            (folder / CHECKPOINT_FILE).unlink(missing_ok=True)
            samples += split.test
            found.append(self.classify(split.test, self.classifier(weights)))
        return Scored.of(samples, self.data.scale, self.data.classes, np.concatenate(found))

    def train(self, split: Split, folder: Path, stage: str) -> bytes:
        task = TileTask(self.data, split, self.plan, self.parent)

        def report(_: str, done: float, total: float) -> None:
            self.progress(stage, done, total)

        fit(task, self.plan.schedule, folder, self.settings, self.device, report)
        return export_classifier(task.network, self.data.images.network)

    def classifier(self, weights: bytes) -> Classifier:
        """Whatever is measured is measured with the weights as they are stored."""
        part = self._part(weights, MinimumFocus())
        if self.device.type == "cpu":
            return Classifier(part.network, part.classes, onnx_runner(weights))
        return stored_classifier(weights, part, self.device)

    def classify(self, samples: Sequence[Sample], classifier: Classifier) -> Floats:
        found = classify_samples(samples, classifier, self.progress, self.data.images)
        for index, cause in found.failures.items():
            raise TrainingError(f"{samples[index].origin} changed during the run: {cause}")
        return found.probabilities

    @property
    def name(self) -> str:
        return self.plan.about.name or self.out.resolve().name

    def card(
        self,
        split: Split,
        weights: bytes,
        *,
        name: str,
        focus: MinimumFocus | None = None,
        also_seen: Sequence[Sample] = (),
        measurements: Sequence[Measurement] = (),
    ) -> Card:
        seen = Seen.in_samples([*split.train, *split.validation, *also_seen]) | self.known
        ancestors: list[Ancestor] = []
        if self.parent:
            earlier = self.parent.card.training.ancestors if self.parent.card.training else ()
            ancestors = [
                *earlier,
                Ancestor(name=self.parent.card.about.name, sha256=self.parent.sha256),
            ]
        return Card(
            about=self.plan.about.model_copy(update={"name": name}),
            patterns=self._part(weights, focus or MinimumFocus()),
            training=Training(
                acinus_version=__version__,
                settings=self.settings,
                table_hashes=self.data.manifest.table_hashes,
                split=split.method,
                tiles={side: class_counts(own) for side, own in split.sides.items() if own},
                seen_ids=tuple(sorted(seen.ids)),
                seen_files="".join(sorted(seen.files)),
                ancestors=tuple(ancestors),
                cautions=self.data.manifest.notes,
            ),
            measurements=tuple(measurements),
        )

    def _part(self, weights: bytes, focus: MinimumFocus) -> PatternsPart:
        return PatternsPart(
            network=self.data.images.network,
            classes=self.data.classes,
            minimum_focus=focus,
            weights_sha256=hashlib.sha256(weights).hexdigest(),
        )

    def _checksum(self) -> str:
        """Of every tile's content, label, ids and place in the split."""
        sides = [(side, s) for side, members in self.design.final.sides.items() for s in members]
        pixels = self.data.images.stream([sample for _, sample in sides if not sample.square])
        checksum = 0
        for side, sample in sides:
            content = f"{sample.digest} {sample.square} {sample.mpp}".encode()
            if not sample.square:
                content = np.asarray(next(pixels)[1]).tobytes()
            facts = f"{side} {sample.label} {sample.ids}".encode(errors="surrogateescape")
            checksum = zlib.crc32(facts, zlib.crc32(content, checksum))
        for fold, split in self.design.folds.items():
            places = [(sample.digest, sample.square) for sample in split.test]
            checksum = zlib.crc32(f"{fold} {places}".encode(), checksum)
        return f"{checksum:08x}"


def _shaping(plan: TileRecipe) -> dict[str, Any]:
    return plan.model_dump(mode="json", exclude={"about": True, "network": {"stride_px"}})
