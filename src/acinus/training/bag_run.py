"""A run that trains a grader: its ensemble, then its calibration."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from acinus.datasets.bags import Bags
from acinus.datasets.graded_slides import specimens
from acinus.datasets.manifest import Sample
from acinus.datasets.seen import Seen
from acinus.datasets.splits import Design, Split, design_splits
from acinus.errors import TableError, UsageError
from acinus.evaluation.scored import Scored
from acinus.evaluation.slide_scores import (
    check_features_fit,
    coverage_notes,
    grade_bags,
    scored_bags,
)
from acinus.models.calibration import fit_calibration
from acinus.models.features import Embedding
from acinus.models.folder import Model, digest_of, save_model
from acinus.models.grader import GROUPS, GraderPart
from acinus.models.networks import export_grader
from acinus.nets.feature_heads import BagGrader
from acinus.progress import Progress
from acinus.threads import in_order
from acinus.training.bag_task import BagTask
from acinus.training.encoders import kept_encoder
from acinus.training.familiarity import sample_features, with_familiarity
from acinus.training.recipe import GraderRecipe
from acinus.training.scored_run import Control, ScoredRun
from acinus.training.setup import Setup
from acinus.wording import count, some

GATE_PERCENTILE = 10
RECALIBRATED_FOLDER = "recalibrated"


class GraderRun(ScoredRun[GraderRecipe]):
    UNIT, HOW = "bag", "each graded by the median of its probabilities"
    DEALT = "slides"

    def __init__(self, setup: Setup[GraderRecipe], bags: Bags) -> None:
        self._bags = bags
        if setup.parent:
            check_features_fit(setup.parent, bags)
        elif setup.plan.gate and not all(file.has_sharpness for file in bags.used):
            raise UsageError(
                "The gate needs each tile's sharpness, which only acinus embed stores: "
                "add --no-gate."
            )
        encoder, self._encoder_files = kept_encoder(
            bags.kind, [file.path.parent for file in bags.used]
        )
        super().__init__(setup, bags.manifest, encoder)
        if len({sample.grade_group for sample in self.design.final.train}) < 2:
            raise TableError("Training needs slides of two grade groups or more.")

    def train(self, split: Split, folder: Path, progress: Progress) -> Callable[[], Model]:
        plan, theirs = self.plan, self.parent and self.parent.card.grader
        part = GraderPart(
            features=self._bags.kind,
            aggregator=plan.aggregator,
            loss=plan.loss,
            gate=theirs.gate if theirs else self._gate(split.train),
            weights_sha256=("",) * plan.seeds,
        )
        networks = []
        for member, file in enumerate(part.files):
            schedule = plan.schedule.model_copy(update={"seed": plan.schedule.seed + member})
            start = self.parent.weights(file) if self.parent else None
            own = plan.model_copy(update={"schedule": schedule})
            task = BagTask(self._bags, split, own, part, start)

            def report(stage: str, done: float, total: float, member: int = member) -> None:
                progress(stage, member * total + done, plan.seeds * total)

            place = folder / f"seed-{schedule.seed}" if member else folder
            self.fit(task, place, report, schedule)
            networks.append(task.network.cpu())
        return partial(self._stored, split, part, networks)

    def _stored(self, split: Split, part: GraderPart, networks: Sequence[BagGrader]) -> Model:
        weights = {
            file: export_grader(network, part.aggregator, part.loss)
            for file, network in zip(part.files, networks, strict=True)
        }
        part = part.model_copy(update={"weights_sha256": tuple(map(digest_of, weights.values()))})
        model = self.model(split, weights | self._encoder_files, grader=part)
        model = with_familiarity(model, "grader", *sample_features(self._bags, split.train))
        limits = (*model.card.about.limits, *self._untaught(split, "The grader"))
        return self._calibrated(
            model.described(limits=limits), split.validation, "the validation side"
        )

    def score(self, model: Model, samples: Sequence[Sample]) -> Scored:
        assert model.card.grader
        found = grade_bags(model.grader, self._bags, samples, self.progress)
        return scored_bags(model.card.grader, *found)

    def content(self, samples: Sequence[Sample]) -> Iterator[bytes]:
        return (ascii((s.digest, s.grade_group, s.specimen)).encode() for s in samples)

    def counts(self, samples: Sequence[Sample]) -> Counter[str]:
        return Counter(f"of group {own[0].grade_group}" for own in specimens(samples))

    def controls(self, held_out: Sequence[Sample]) -> Iterator[Control]:
        if not self.parent:
            return
        for control in super().controls(held_out):
            yield replace(control, cautions=coverage_notes(self.parent))
        model, folds = self._recalibrated(self.design.final), self.design.folds.values()
        by_fold = [self.score(self._recalibrated(own), own.test) for own in folds]
        scored = Scored.joined(by_fold) if by_fold else self.score(model, held_out)
        model = save_model(self.out / RECALIBRATED_FOLDER, model.card, model.unsaved)
        title = f"The same bags, by {model.card.about.name}"
        yield Control(title, RECALIBRATED_FOLDER, scored, model, coverage_notes(model))

    def cautions(self, model: Model) -> list[str]:
        folds = self.design.folds.items()
        lacking = [
            line for n, split in folds for line in self._untaught(split, f"Fold {n}'s model")
        ]
        few = "The validation side is too small to fit grade sets, so there are none."
        return [*(coverage_notes(model) or [few]), *lacking]

    def licences(self) -> dict[str, str]:
        own = {file.origin.licence for file in self._bags.used if file.origin} - {None}
        found = super().licences() | {
            f"data {n}": str(x) for n, x in enumerate(sorted(own, key=str), 1)
        }
        kind = self._bags.kind
        if isinstance(kind, Embedding):
            found[f"encoder {kind.encoder.name}"] = kind.encoder.licence
        return found

    def _design(self) -> Design:
        """Under cross-validation too, the run's own model keeps a side to be calibrated on."""
        design, plan = super()._design(), self.plan
        if not design.folds:
            return design
        settings = plan.split.model_copy(update={"folds": None, "test_share": 0.0})
        samples, seed = self.manifest.samples, plan.schedule.seed
        final = design_splits(samples, settings, seed, self.known, self.met).final
        return replace(design, final=replace(final, method=design.final.method))

    def _gate(self, samples: Sequence[Sample]) -> float | None:
        if not self.plan.gate:
            return None
        values = in_order(lambda own: np.asarray(self._bags.load([own])[0].sharpness), samples)
        return round(float(np.percentile(np.concatenate(list(values)), GATE_PERCENTILE)), 3)

    def _calibrated(self, model: Model, samples: Sequence[Sample], side: str) -> Model:
        assert model.card.grader
        fitted = None
        if samples:
            bags, raw = grade_bags(model.grader, self._bags, samples, self.progress)
            cohort = f"{self.manifest.name} ({count(len(bags), 'bag')} of {side})"
            truth = np.array([bag.grade_group for bag in bags])
            fitted = fit_calibration(raw, truth, self.plan.coverage, cohort)
        return model.changed(grader=model.card.grader.model_copy(update={"calibration": fitted}))

    def _recalibrated(self, split: Split) -> Model:
        """The starting model's weights, calibrated on all that is local and not held out."""
        assert self.parent
        files = {file: self.parent.weights(file) for file in self.parent.card.files_of("grader")}
        model = self.model(split, files, grader=self.parent.card.grader)
        theirs = self.parent.card.about
        model = model.described(name=f"{theirs.name}, recalibrated", limits=theirs.limits)
        local = [*split.train, *split.validation]
        met = Seen.by_model(self.parent.card, self.manifest).among(local)
        unseen = [sample for sample, seen in zip(local, met, strict=True) if not seen]
        return self._calibrated(model, unseen, "the training and validation sides")

    def _untaught(self, split: Split, who: str) -> list[str]:
        lacking = sorted(set(range(GROUPS)) - {sample.grade_group or 0 for sample in split.train})
        return [f"{who} had no training bag of group {some(lacking)}."] * bool(lacking)
