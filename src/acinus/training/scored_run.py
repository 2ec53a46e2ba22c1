"""A run with labels: a model for each fold, if it has folds; its own; and their figures."""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import ClassVar

from acinus.datasets.faults import log
from acinus.datasets.groups import groups_of
from acinus.datasets.manifest import Sample
from acinus.datasets.splits import Split
from acinus.evaluation.intervals import FEW_GROUPS
from acinus.evaluation.outputs import write_evaluation
from acinus.evaluation.result import Protocol, measure
from acinus.evaluation.scored import Scored
from acinus.models.card import About, Measurement
from acinus.models.folder import CARD_FILE, Model, load_model, save_model
from acinus.progress import Progress
from acinus.training.checkpoint import CHECKPOINT_FILE
from acinus.training.recipe import Recipe
from acinus.training.run import Run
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


class ScoredRun[R: Recipe](Run[R]):
    UNIT: ClassVar[str]
    """What is scored."""
    HOW: ClassVar[str]
    DEALT: ClassVar[str] = "slides or images"
    """What the split deals out."""

    @abstractmethod
    def train(self, split: Split, folder: Path, progress: Progress) -> Callable[[], Model]:
        """Every process trains. The leader then calls the result, for a model not yet saved."""

    @abstractmethod
    def score(self, model: Model, samples: Sequence[Sample]) -> Scored: ...

    def controls(self, held_out: Sequence[Sample]) -> Iterator[Control]:
        if self.parent:
            title = f"The same {self.UNIT}s, by {self.parent.card.about.name} before adapting"
            yield Control(title, BEFORE_FOLDER, self.score(self.parent, held_out), self.parent)

    def cautions(self, model: Model) -> Sequence[str]:
        """On the figures of the run's own models."""
        return ()

    def validation_cautions(self, model: Model) -> Sequence[str]:
        """More of them, for the validation side."""
        return ()

    def finish(self, model: Model, out_of_fold: Scored | None) -> Model:
        """Whatever only the run's own model gets."""
        return model

    def complete(self) -> Model:
        self.begin()
        tested = len(set(groups_of(self.design.final.test)))
        if 0 < tested <= FEW_GROUPS and not self.design.folds:
            few = f"The test side has only {count(tested, 'group')}, too few for sound intervals"
            log.warning(f"{few}. With --split 5-fold, more are scored.")
        folds = [self._fold(turn, fold) for turn, fold in enumerate(self.design.folds, 1)]
        stage = "Training the final model" if folds else "Training"
        stored = self.train(self.design.final, self.out, self._reporting(stage))
        if self.team.leads:
            pooled = Scored.joined(list(filter(None, folds))) if folds else None
            model = self.finish(stored(), pooled)
            measurements = tuple(self._measure(model, pooled))
            save_model(self.out, model.changed(measurements=measurements).card, model.unsaved)
        return self.end()

    def _reporting(self, stage: str) -> Progress:
        return lambda _, done, total: self.progress(stage, done, total)

    def _fold(self, turn: int, fold: int) -> Scored | None:
        """For the leader: a fold's samples, as scored by the model that did not learn from them."""
        folder, split = self._fold_folder(fold), self.design.folds[fold]
        if not self.team.told((folder / CARD_FILE).exists()):
            stage = f"Training model {turn} of {len(self.design.folds) + 1}"
            stored = self.train(split, folder, self._reporting(stage))
            if self.team.leads:
                model = stored().described(name=f"{self.name}, fold {fold}")
                save_model(folder, model.card, model.unsaved)
        if not self.team.leads:
            return None
        for checkpoint in folder.rglob(CHECKPOINT_FILE):
            checkpoint.unlink()
        return self.score(self.fold_model(fold), split.test)

    def fold_model(self, fold: int) -> Model:
        return self._on_device(load_model(self._fold_folder(fold)))

    def _fold_folder(self, fold: int) -> Path:
        return self.out / f"fold-{fold}"

    def _measure(self, model: Model, out_of_fold: Scored | None) -> Iterator[Measurement]:
        """The first is the headline, and the run's folder gets its report."""
        final, folds, own = self.design.final, self.design.folds, self.cautions(model)
        record = partial(self._record, model.card.about)
        held_out = [sample for split in self.design.scoring for sample in split.test]
        if out_of_fold:
            title = f"Out of fold, by {len(folds)} models trained like this one"
            yield record(Control(title, ".", out_of_fold, None, own))
        if final.test:
            scored = self.score(model, final.test)
            yield record(Control("Test side", TEST_FOLDER if folds else ".", scored, None, own))
        if held_out:
            yield from map(record, self.controls(held_out))
        if final.validation:
            scored = self.score(model, final.validation)
            own = [*own, *self.validation_cautions(model)]
            yield record(Control("Validation side", "" if held_out else ".", scored, None, own))

    def _record(self, about: About, found: Control) -> Measurement:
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
            cautions=(*self.manifest.notes, *found.cautions, *about.cautions),
        )
        evaluation = measure(scored, protocol)
        if found.folder:
            write_evaluation(
                self.out / found.folder, evaluation, scored, by.folder if by else self.out
            )
        size = f"{count(len(scored.samples), self.UNIT)} in {count(scored.group_count, 'group')}"
        how = f"{self.HOW}; 95% intervals by bootstrap over groups"
        return Measurement(protocol=f"{found.title}: {size}, {how}", figures=evaluation.headline)
