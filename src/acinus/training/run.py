"""What every run does: a model for each fold, if it has folds; its own; and its figures."""

import zlib
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Generic

from acinus.datasets.faults import log
from acinus.datasets.layouts.table import write_manifest
from acinus.datasets.licences import data_licences
from acinus.datasets.manifest import Manifest, Sample
from acinus.datasets.seen import Seen
from acinus.datasets.splits import SIDES, Design, Split, design_splits
from acinus.evaluation.outputs import write_evaluation
from acinus.evaluation.result import Protocol, measure
from acinus.evaluation.scored import Scored
from acinus.models.card import Ancestor, Card, Measurement, Training
from acinus.models.folder import CARD_FILE, Model, load_model, save_model
from acinus.models.licences import strictest
from acinus.progress import Progress
from acinus.training.checkpoint import CHECKPOINT_FILE, refuse_changes, stored_settings
from acinus.training.recipe import R, Recipe
from acinus.training.setup import SPLIT_FILE, Setup
from acinus.version import __version__
from acinus.wording import count

TEST_FOLDER, BEFORE_FOLDER = "test", "before"


@dataclass(frozen=True)
class Control:
    """Other predictions for the held-out samples, to compare the run's with."""

    title: str
    folder: str
    scored: Scored
    model: Model | None = None
    cautions: Sequence[str] = ()


class Run(ABC, Generic[R]):
    UNIT: ClassVar[str]
    """What is scored."""
    HOW: ClassVar[str]
    DEALT: ClassVar[str] = "slides or images"
    """What the split deals out."""
    CHECKSUM: ClassVar[str] = "the data's checksum"

    def __init__(self, setup: Setup[R], manifest: Manifest, encoder: Card | None = None) -> None:
        """`encoder` is the model that gives the features, if one does."""
        self.out, self.plan, self.parent = setup.out, setup.plan, setup.parent
        self.device, self.progress, self.encoder = setup.device, setup.progress, encoder
        self.manifest, self.known = setup.with_shared_sides(manifest), Seen()
        for card in filter(None, (self.parent.card if self.parent else None, encoder)):
            self.known |= Seen.by_model(card, manifest)
        self.design = self._design()
        self.name = self.plan.about.name or self.out.resolve().name

    @abstractmethod
    def train(self, split: Split, folder: Path, progress: Progress) -> Model:
        """A model that is not saved yet: see `model`."""

    @abstractmethod
    def score(self, model: Model, samples: Sequence[Sample]) -> Scored: ...

    @abstractmethod
    def content(self, samples: Sequence[Sample]) -> Iterable[bytes]:
        """For each sample, what stands for its data."""

    def counts(self, samples: Sequence[Sample]) -> Mapping[str, int]:
        return Counter(str(sample.label) for sample in samples)

    def controls(self, held_out: Sequence[Sample]) -> Iterator[Control]:
        if self.parent:
            title = f"The same {self.UNIT}s, by {self.parent.card.about.name} before adapting"
            yield Control(title, BEFORE_FOLDER, self.score(self.parent, held_out), self.parent)

    def cautions(self, model: Model) -> Sequence[str]:
        """On the figures of the run's own models."""
        return ()

    def licences(self) -> dict[str, str]:
        return data_licences(self.manifest)

    def finish(self, model: Model) -> Model:
        """Whatever only the run's own model gets."""
        return model

    @cached_property
    def settings(self) -> dict[str, Any]:
        """All that shapes the weights. The card's wording and the stride do not."""
        origin = {"the starting model": self.parent.sha256} if self.parent else {}
        return self._shaping(self.plan) | origin | {self.CHECKSUM: self._checksum()}

    def complete(self) -> Model:
        self._check_resumable()
        log.warning(f"Split: {self.design.final.method}.")
        self._write_split()
        folds = [self._fold(turn, fold) for turn, fold in enumerate(self.design.folds, 1)]
        stage = "Training the final model" if folds else "Training"
        model = self.finish(self.train(self.design.final, self.out, self._reporting(stage)))
        measurements = tuple(self._measure(model, Scored.joined(folds) if folds else None))
        return save_model(self.out, model.changed(measurements=measurements).card, model.unsaved)

    def model(self, split: Split, weights: Mapping[str, bytes], **parts: Any) -> Model:
        """Whatever is measured is measured with the weights as they are stored."""
        seen = Seen.in_samples([*split.train, *split.validation]) | self.known
        licences, ancestors = {"weights": self.plan.about.licence}, []
        if parent := self.parent:
            earlier = parent.card.training.ancestors if parent.card.training else ()
            ancestors = [*earlier, Ancestor(name=parent.card.about.name, sha256=parent.sha256)]
            licences = parent.card.licences | licences
        licences |= self.licences()
        about = {
            "name": self.name,
            "licence": strictest([licences["weights"], *licences.values()]),
            "synthetic": any(own.about.synthetic for own in (self.plan, self.encoder) if own),
        }
        sides = {side: own for side, own in split.sides.items() if own}
        card = Card(
            about=self.plan.about.model_copy(update=about),
            licences=licences,
            **parts,
            training=Training(
                acinus_version=__version__,
                settings=self.settings,
                table_hashes=self.manifest.table_hashes,
                split=split.method,
                tiles={side: dict(sorted(self.counts(own).items())) for side, own in sides.items()},
                seen_ids=tuple(sorted(seen.ids)),
                seen_files="".join(sorted(seen.files)),
                held_out_ids=tuple(sorted(Seen.in_samples(split.test).ids)),
                ancestors=tuple(ancestors),
                cautions=self.manifest.notes,
            ),
        )
        return self._on_device(Model(self.out, card, "", unsaved=weights))

    def _design(self) -> Design:
        plan = self.plan
        return design_splits(self.manifest.samples, plan.split, plan.schedule.seed, self.known)

    def _on_device(self, model: Model) -> Model:
        runner = "onnx" if self.device.type == "cpu" else "torch"
        return replace(model, runner=runner, device=str(self.device))  # type: ignore[arg-type]

    def _reporting(self, stage: str) -> Progress:
        return lambda _, done, total: self.progress(stage, done, total)

    def _fold(self, turn: int, fold: int) -> Scored:
        """A fold's samples, as scored by the model that did not learn from them."""
        folder, split = self.out / f"fold-{fold}", self.design.folds[fold]
        if not (folder / CARD_FILE).exists():
            stage = f"Training model {turn} of {len(self.design.folds) + 1}"
            model = self.train(split, folder, self._reporting(stage))
            save_model(
                folder, model.described(name=f"{self.name}, fold {fold}").card, model.unsaved
            )
        for checkpoint in folder.rglob(CHECKPOINT_FILE):
            checkpoint.unlink()
        return self.score(self._on_device(load_model(folder)), split.test)

    def _check_resumable(self) -> None:
        """Before any training: whatever the folder holds must be from these very settings."""
        defaults = self._shaping(type(self.plan).model_construct())
        folders = [self.out, *sorted(self.out.glob("fold-*"))]
        for folder in [*folders, *(own for each in folders for own in each.glob("seed-*"))]:
            stored = stored_settings(folder / CHECKPOINT_FILE)
            if not stored and (folder / CARD_FILE).exists():
                stored = load_model(folder).card.settings_of(self.plan.PART)
            if stored is not None:
                refuse_changes(self.out, stored, self.settings, defaults)

    def _shaping(self, plan: Recipe) -> dict[str, Any]:
        return plan.model_dump(mode="json", exclude={"about": True, "network": {"stride_px"}})

    def _checksum(self) -> str:
        """Of every sample's content, label, ids and place in the split."""
        sides = [(side, s) for side, members in self.design.final.sides.items() for s in members]
        checksum, contents = 0, self.content([sample for _, sample in sides])
        for (side, sample), content in zip(sides, contents, strict=True):
            facts = f"{side} {sample.label} {sample.ids}".encode(errors="surrogateescape")
            checksum = zlib.crc32(facts, zlib.crc32(content, checksum))
        for fold, split in self.design.folds.items():
            places = [(sample.digest, sample.square) for sample in split.test]
            checksum = zlib.crc32(f"{fold} {places}".encode(), checksum)
        return f"{checksum:08x}"

    def _write_split(self) -> None:
        """The samples as a manifest, each with its side and the fold that scored it."""
        folds = self.design.scoring_folds()
        placed = ((side, sample) for side in SIDES for sample in self.design.final.sides[side])
        samples = (replace(s, split=side, fold=folds.get(s.key)) for side, s in placed)
        write_manifest(self.out / SPLIT_FILE, samples)

    def _measure(self, model: Model, out_of_fold: Scored | None) -> Iterator[Measurement]:
        """The first is the headline, and the run's folder gets its report."""
        final, folds, own = self.design.final, self.design.folds, self.cautions(model)
        held_out = [sample for split in self.design.scoring for sample in split.test]
        if out_of_fold:
            title = f"Out of fold, by {len(folds)} models trained like this one"
            yield self._record(Control(title, ".", out_of_fold, None, own))
        if final.test:
            scored = self.score(model, final.test)
            yield self._record(
                Control("Test side", TEST_FOLDER if folds else ".", scored, None, own)
            )
        if held_out:
            yield from map(self._record, self.controls(held_out))
        if final.validation:
            scored = self.score(model, final.validation)
            yield self._record(
                Control("Validation side", "" if held_out else ".", scored, None, own)
            )

    def _record(self, found: Control) -> Measurement:
        """With no folder, the figures go to the card alone."""
        final, by, scored = self.design.final, found.model, found.scored
        sides = (f"{len(own):,} {side}" for side, own in final.sides.items() if own)
        protocol = Protocol(
            predictions=by.card.about.name if by else self.name,
            model_sha256=by.sha256 if by else None,
            data=f"{self.manifest.name}, {found.title[0].lower()}{found.title[1:]}",
            label_hashes=self.manifest.table_hashes,
            split=final.method + f"; {', '.join(sides)} {self.DEALT}" * (not self.design.folds),
            seed=self.plan.schedule.seed,
            recipe=by.card.settings_of(self.plan.PART) if by else self.settings,
            cautions=(*self.manifest.notes, *found.cautions, *self._about_cautions()),
        )
        evaluation = measure(scored, protocol)
        if found.folder:
            write_evaluation(
                self.out / found.folder, evaluation, scored, by.folder if by else self.out
            )
        size = f"{count(len(scored.samples), self.UNIT)} in {count(scored.group_count, 'group')}"
        how = f"{self.HOW}; 95% intervals by bootstrap over groups"
        return Measurement(protocol=f"{found.title}: {size}, {how}", figures=evaluation.headline)

    def _about_cautions(self) -> list[str]:
        return self.plan.about.cautions or (self.encoder.about.cautions if self.encoder else [])
