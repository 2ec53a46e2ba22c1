"""`acinus train cribriform`: from tiles of pattern 4 to a cribriform part."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from acinus.datasets.cribriform_tiles import cribriform_tiles
from acinus.datasets.faults import settle
from acinus.datasets.read import Data, read_manifest
from acinus.models.folder import Model
from acinus.progress import Progress, silent
from acinus.training.encoders import Tiles, choose_encoder
from acinus.training.recipe import CribriformRecipe
from acinus.training.setup import set_up

SICAP_TILES = Tiles(512, 1.0, "none")


def train_cribriform(
    data: Data,
    out: str | Path,
    recipe: str | Path | None = None,
    *,
    encoder: str | Path | None = None,
    weights: str | Path | None = None,
    start_from: str | Path | Model | None = None,
    split: str | Path | None = None,
    allow_pretrained: bool = False,
    epochs: int | None = None,
    seed: int | None = None,
    settings: Mapping[str, Any] | None = None,
    mpp: float | None = None,
    class_map: Mapping[str, str] | None = None,
    skip_faulty: bool = False,
    device: str = "auto",
    progress: Progress = silent,
) -> Model:
    """Train the cribriform MLP and its SVM control into `out`, or go on. See `train_tiles`."""
    options = {
        "schedule.epochs": epochs,
        "schedule.seed": seed,
        "encoder": encoder and str(encoder),
    }
    options["split.allow_pretrained"] = allow_pretrained or None
    kind = CribriformRecipe
    setup = set_up(kind, out, recipe, start_from, split, options, settings, device, progress)
    from acinus.training.cribriform_run import CribriformRun

    plan, manifest = setup.plan, read_manifest(data, mpp=mpp, class_map=class_map)
    chosen = choose_encoder(
        setup.parent or plan.encoder,
        Tiles(plan.tile_px, plan.mpp, None),
        SICAP_TILES,
        weights=weights,
        part="cribriform",
        device=str(setup.team.device),
    )
    manifest, tiles = cribriform_tiles(
        manifest,
        chosen.embedder.embedding,
        plan.min_share,
        class_map or {},
        setup.out,
        setup.progress,
    )
    return CribriformRun(setup, settle(manifest, skip_faulty), tiles, chosen).complete()
