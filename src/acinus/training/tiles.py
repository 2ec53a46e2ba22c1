"""`acinus train tiles`: from labelled tiles or annotated slides to a model folder."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from acinus.datasets.read import Data, read_manifest
from acinus.models.folder import Model
from acinus.progress import Progress, silent
from acinus.training.focus import read_graded_slides
from acinus.training.recipe import TileRecipe
from acinus.training.setup import KEPT_GB, set_up
from acinus.training.tile_data import prepare_tiles


def train_tiles(
    data: Data,
    out: str | Path,
    recipe: str | Path | None = None,
    *,
    start_from: str | Path | Model | None = None,
    backbone: str | Path | None = None,
    weights: str | Path | None = None,
    split: str | Path | None = None,
    allow_pretrained: bool = False,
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
    options = {"schedule.epochs": epochs, "schedule.seed": seed, "tiling.exhaustive": exhaustive}
    options["split.allow_pretrained"] = allow_pretrained or None
    setup = set_up(
        TileRecipe,
        out,
        recipe,
        start_from,
        split,
        options,
        settings,
        device,
        progress,
        backbone,
        weights,
    )
    from acinus.training.tile_run import TileRun

    slides = read_graded_slides(Path(focus_slides), mpp) if focus_slides else []
    tiles = prepare_tiles(
        read_manifest(data, mpp=mpp, class_map=class_map),
        setup.plan,
        class_map,
        fit_scale=not setup.parent,
        skip_faulty=skip_faulty,
        memory_gb=memory_gb,
        out=setup.out,
        progress=setup.progress,
    )
    return TileRun(setup, tiles, slides).complete()
