"""`acinus train tiles`: from labelled tiles or annotated slides to a model folder."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from acinus.datasets.contents import with_digests
from acinus.datasets.faults import log
from acinus.datasets.layouts.table import COLUMNS
from acinus.datasets.read import Data, read_manifest
from acinus.datasets.seen import Seen
from acinus.datasets.splits import Design, design_splits
from acinus.errors import LeakError, TableError, UsageError
from acinus.evaluation.outputs import check_only_ours
from acinus.extras import require_train_extra
from acinus.models.folder import CARD_FILE, Model, load_model, save_model
from acinus.progress import Progress, silent
from acinus.tables import check_replaceable
from acinus.training.focus import fit_minimum_focus, read_graded_slides
from acinus.training.tile_data import KEPT_GB, TileData, prepare_tiles
from acinus.training.tile_plan import plan_run


def train_tiles(
    data: Data,
    out: str | Path,
    recipe: str | Path | None = None,
    *,
    start_from: str | Path | Model | None = None,
    backbone: str | None = None,
    split: str | None = None,
    epochs: int | None = None,
    seed: int | None = None,
    exhaustive: bool | None = None,
    settings: Mapping[str, Any] | None = None,
    mpp: float | None = None,
    class_map: Mapping[str, str] | None = None,
    skip_faulty: bool = False,
    focus_slides: str | Path | None = None,
    device: str = "auto",
    memory_gb: float = KEPT_GB,
    progress: Progress = silent,
) -> Model:
    """Train a tile classifier into `out`, or go on with the run that is there.

    `settings` replace the recipe's by their dotted names, as in `{"schedule.batch_size": 64}`.
    """
    require_train_extra("Training")
    from acinus.nets.device import choose_device
    from acinus.training.checkpoint import CHECKPOINT_FILE
    from acinus.training.tile_figures import SPLIT_FILE, measure_run, write_split
    from acinus.training.tile_run import TileRun

    out, chosen = Path(out), choose_device(device)
    parent = load_model(start_from) if start_from else None
    if (out / CARD_FILE).exists() and not (out / CHECKPOINT_FILE).exists():
        raise UsageError(f"{out} already holds a model: choose another --out.")
    check_only_ours(out)
    check_replaceable(out / SPLIT_FILE, COLUMNS)
    options = {"schedule.epochs": epochs, "schedule.seed": seed, "tiling.exhaustive": exhaustive}
    changes = {name: value for name, value in options.items() if value is not None}
    plan = plan_run(recipe, parent, backbone, split, changes | dict(settings or {}))
    slides = read_graded_slides(Path(focus_slides)) if focus_slides else []

    manifest = read_manifest(data, mpp=mpp, class_map=class_map)
    tiles = prepare_tiles(
        manifest,
        plan,
        class_map,
        fit_scale=not parent,
        skip_faulty=skip_faulty,
        memory_gb=memory_gb,
        out=out,
        progress=progress,
    )
    known = Seen.by_model(parent.card, tiles.manifest) if parent else Seen()
    design = design_splits(tiles.manifest.samples, plan.split, plan.schedule.seed, known)
    _check_classes(tiles, design)
    fitted_on = with_digests(slide.sample for slide in slides)
    if any(Seen.in_samples(fitted_on).among(design.final.test)):
        raise LeakError(f"{focus_slides} holds patients or slides of the test side.")
    if slides and (tiles.scale.kind != "patterns" or tiles.images.network.mpp is None):
        raise UsageError(
            "--focus-slides is for models of Gleason patterns with a known pixel size."
        )
    run = TileRun(out, plan, tiles, design, parent, known, chosen, progress)
    run.check_resumable()
    run.check_storable()
    log.warning(f"Split: {design.final.method}.")
    write_split(out, design)

    out_of_fold = run.out_of_fold() if design.folds else None
    weights = run.train(
        design.final, out, "Training the final model" if design.folds else "Training"
    )
    classifier = run.classifier(weights)
    card = run.card(
        design.final,
        weights,
        name=run.name,
        focus=fit_minimum_focus(slides, classifier, progress) if slides else None,
        also_seen=fitted_on,
        measurements=measure_run(run, classifier, out_of_fold),
    )
    return save_model(out, card, weights)


def _check_classes(tiles: TileData, design: Design) -> None:
    """A model must not offer a class that it never saw."""
    learnt = {sample.label for sample in design.final.train}
    for sample in tiles.manifest.samples:
        if sample.label not in learnt:
            raise TableError(
                f"{sample.origin}: no training tile has the label {sample.label}. Add some, or "
                f"leave the class out with --map {sample.label}=ignore."
            )
