"""Scoring a run's held-out tiles, for its card and its report."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from acinus.datasets.layouts.table import write_manifest
from acinus.datasets.manifest import Sample
from acinus.datasets.splits import SIDES, Design
from acinus.evaluation.outputs import write_evaluation
from acinus.evaluation.result import Protocol, measure
from acinus.evaluation.scored import Scored
from acinus.models.card import Measurement
from acinus.models.classifier import Classifier
from acinus.models.folder import Model
from acinus.training.tile_run import TileRun
from acinus.wording import count

SPLIT_FILE = "split.csv"
TEST_FOLDER = "test"


def measure_run(
    run: TileRun, classifier: Classifier, out_of_fold: Scored | None
) -> list[Measurement]:
    """The first is the headline, and the run's folder gets its report."""
    final, found = run.design.final, []

    sides = (f"{len(own):,} {side}" for side, own in final.sides.items() if own)
    sizes = "" if out_of_fold else f"; {', '.join(sides)} tiles"

    def scored(samples: Sequence[Sample], by: Classifier) -> Scored:
        return Scored.of(samples, run.data.scale, by.classes, run.classify(samples, by))

    def add(title: str, own: Scored, folder: Path | None, parent: Model | None = None) -> None:
        """With `parent`, the predictions are that model's, and so are the name and the recipe."""
        theirs = parent and parent.card.training
        protocol = Protocol(
            predictions=parent.card.about.name if parent else run.name,
            model_sha256=parent.sha256 if parent else None,
            data=f"{run.data.manifest.name}, {title[0].lower()}{title[1:]}",
            label_hashes=run.data.manifest.table_hashes,
            split=final.method + sizes,
            seed=run.plan.schedule.seed,
            recipe=(theirs.settings if theirs else None) if parent else run.settings,
            cautions=(
                *run.data.manifest.notes,
                *(() if parent else _untaught(run)),
                *run.plan.about.cautions,
            ),
        )
        evaluation = measure(own, protocol)
        if folder:
            write_evaluation(folder, evaluation, own, parent.folder if parent else run.out)
        size = f"{count(len(own.samples), 'tile')} in {count(own.group_count, 'group')}"
        how = "each tile the mean of its windows; 95% intervals by bootstrap over groups"
        found.append(Measurement(protocol=f"{title}: {size}, {how}", figures=evaluation.headline))

    if out_of_fold:
        add(
            f"Out of fold, by {len(run.design.folds)} models trained like this one",
            out_of_fold,
            run.out,
        )
    if final.test:
        add(
            "Test side", scored(final.test, classifier), run.out / TEST_FOLDER if found else run.out
        )
    held_out = out_of_fold.samples if out_of_fold else final.test
    if run.parent and held_out and run.data.scale.holds(run.parent.patterns.classes):
        title = f"The same tiles, by {run.parent.card.about.name} before adapting"
        add(title, scored(held_out, run.parent.classifier), run.out / "before", run.parent)
    if final.validation:
        add("Validation side", scored(final.validation, classifier), None if found else run.out)
    return found


def write_split(out: Path, design: Design) -> None:
    """The tiles as a manifest, each with the side that it was on and the fold that scored it."""
    folds = design.scoring_folds()
    placed = ((side, sample) for side in SIDES for sample in design.final.sides[side])
    write_manifest(
        out / SPLIT_FILE, (replace(s, split=side, fold=folds.get(s.key)) for side, s in placed)
    )


def _untaught(run: TileRun) -> list[str]:
    return [
        f"Fold {fold}'s model had no training tile of {name}."
        for fold, split in run.design.folds.items()
        for name in sorted(set(run.data.classes) - {sample.label for sample in split.train})
    ]
