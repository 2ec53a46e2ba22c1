"""What every run does: split its data, resume only as it began, and write its card."""

import zlib
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

from acinus.datasets.faults import log
from acinus.datasets.layouts.table import write_manifest
from acinus.datasets.licences import data_licences
from acinus.datasets.manifest import Manifest, Sample
from acinus.datasets.seen import Seen, seen_and_met
from acinus.datasets.splits import SIDES, Design, Split, design_splits
from acinus.errors import UsageError
from acinus.models.card import OF_ENCODER, Ancestor, Card, Training
from acinus.models.folder import CARD_FILE, Model, load_model
from acinus.models.licences import strictest
from acinus.progress import Progress
from acinus.records import differences
from acinus.training.checkpoint import CHECKPOINT_FILE, refuse_changes, stored_settings
from acinus.training.loop import fit
from acinus.training.recipe import Recipe
from acinus.training.schedule import Steps
from acinus.training.setup import SPLIT_FILE, Setup, with_shared_sides
from acinus.training.step import Task
from acinus.version import __version__

BATCHES = "batches a step"
"""Processes times accumulation: a run resumes with any that come to the same."""
UNRECORDED = OF_ENCODER + "{} does not record what it learnt from: figures on such data would leak."


class Run[R: Recipe](ABC):
    CHECKSUM: ClassVar[str] = "the data's checksum"
    FITS_ON_VALIDATION: ClassVar[bool] = True
    UNSHAPING: ClassVar[dict[str, Any]] = {}
    """More of the recipe that a rerun may change, as Pydantic's `exclude`."""

    def __init__(self, setup: Setup[R], manifest: Manifest, encoder: Model | None = None) -> None:
        """`encoder` is the model that gives the features, if one does."""
        self.out, self.plan, self.parent = setup.out, setup.plan, setup.parent
        self.team, self.progress, self.start = setup.team, setup.progress, setup.start
        encoder = self.start.model if self.start else encoder
        self.sources = [own for own in (encoder, self.parent) if own]
        """The models that this one stands on."""
        self.manifest = with_shared_sides(manifest, setup.shared)
        self.known, self.met = seen_and_met((own.card for own in self.sources), manifest)
        self.design = self._design()
        self.name = self.plan.about.name or self.out.resolve().name

    @abstractmethod
    def content(self, samples: Sequence[Sample]) -> Iterable[bytes]:
        """For each sample, what stands for its data."""

    def counts(self, samples: Sequence[Sample]) -> Mapping[str, int]:
        return Counter(str(sample.label) for sample in samples)

    def licences(self) -> dict[str, str]:
        own = self.start and {f"encoder {self.start.encoder.name}": self.start.encoder.licence}
        return data_licences(self.manifest) | (own or {})

    @cached_property
    def settings(self) -> dict[str, Any]:
        """All that shapes the weights. The card's wording and the stride do not."""
        origin = {"the starting model": self.parent.sha256} if self.parent else {}
        if self.start:
            origin["the starting encoder"] = self.start.encoder.weights_sha256
        batches = {BATCHES: self.plan.schedule.accumulation * self.team.size}
        return self._shaping(self.plan) | batches | origin | {self.CHECKSUM: self._checksum()}

    def begin(self) -> None:
        self._check_resumable()
        for theirs in self.team.gathered(self.settings):
            if changes := differences(self.settings, theirs):
                raise UsageError(f"The processes were given other settings or data: {changes[0]}.")
        log.warning(f"Split: {self.design.final.method}.")
        if (batches := self.settings[BATCHES]) > 1:
            log.warning(f"A step takes {batches} batches of {self.plan.schedule.batch_size}.")
        if self.team.leads:
            self._write_split()
        self.team.wait()
        if not (self.out / SPLIT_FILE).exists():
            raise UsageError(f"{self.out} must be one folder that all the processes share.")

    def fit(
        self, task: Task, folder: Path, progress: Progress, schedule: Steps | None = None
    ) -> None:
        fit(task, schedule or self.plan.schedule, folder, self.settings, self.team, progress)

    def end(self) -> Model:
        """The model that the leader saved."""
        self.team.wait()
        return load_model(self.out)

    def model(self, split: Split, weights: Mapping[str, bytes], **parts: Any) -> Model:
        """Whatever is measured is measured with the weights as they are stored."""
        fitted_on = [*split.train, *split.validation * self.FITS_ON_VALIDATION]
        seen = Seen.in_samples(fitted_on) | self.known | self.met
        licences, ancestors = {"weights": self.plan.about.licence}, list[Ancestor]()
        for source in self.sources:
            ancestors += source.card.training.ancestors if source.card.training else ()
            ancestors.append(Ancestor(name=source.card.about.name, sha256=source.sha256))
        if self.parent:
            licences = self.parent.card.licences | licences
        licences |= self.licences()
        about = {"name": self.name, "licence": strictest([licences["weights"], *licences.values()])}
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
                ancestors=tuple(dict.fromkeys(ancestors)),
                cautions=self.manifest.notes,
            ),
        )
        model = Model(self.out, card, "", unsaved=weights)
        return self._on_device(model.described(**self._inherited(card)))

    def _inherited(self, card: Card) -> dict[str, Any]:
        """What is said of the encoder holds for what learns from it."""
        abouts = [card.about, *(own.card.about for own in self.sources)]
        encoders = [own.encoder for own in (self.start, *card.embeddings) if own]
        limits = [*card.about.limits, *(x for own in abouts[1:] for x in own.encoder_limits)]
        limits += [UNRECORDED.format(own.name) for own in encoders if own.architecture]
        return {
            "synthetic": any(own.synthetic for own in abouts),
            "credits": tuple(dict.fromkeys(credit for own in abouts for credit in own.credits)),
            "limits": tuple(dict.fromkeys(limits)),
        }

    def _design(self) -> Design:
        plan = self.plan
        samples, seed = self.manifest.samples, plan.schedule.seed
        return design_splits(samples, plan.split, seed, self.known, self.met)

    def _on_device(self, model: Model) -> Model:
        device = self.team.device
        return replace(
            model, runner="onnx" if device.type == "cpu" else "torch", device=str(device)
        )

    def _check_resumable(self) -> None:
        """Before any training: whatever the folder holds must be from these very settings."""
        defaults = self._shaping(type(self.plan).model_construct()) | {BATCHES: 1}
        folders = [self.out, *sorted(self.out.glob("fold-*"))]
        for folder in [*folders, *(own for each in folders for own in each.glob("seed-*"))]:
            stored = stored_settings(folder / CHECKPOINT_FILE)
            if not stored and (folder / CARD_FILE).exists():
                stored = load_model(folder).card.settings_of(self.plan.PART)
            if stored is not None:
                refuse_changes(self.out, stored, self.settings, defaults)

    def _shaping(self, plan: Recipe) -> dict[str, Any]:
        unsaid: dict[str, Any] = {
            "about": True,
            "network": {"stride_px"},
            "schedule": {"accumulation"},
        }
        return plan.model_dump(mode="json", exclude=unsaid | self.UNSHAPING)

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
