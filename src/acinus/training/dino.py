"""`acinus train dino`: from slides or tiles without labels to an encoder."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from acinus.datasets.faults import settle
from acinus.datasets.images import Images, rule_for
from acinus.datasets.read import Data, read_manifest
from acinus.datasets.slide_labels import Tiling
from acinus.datasets.unlabelled import find_tiles
from acinus.errors import DataError, TableError
from acinus.models.folder import Model
from acinus.progress import Progress, silent
from acinus.training.dino_recipe import DinoRecipe
from acinus.training.setup import KEPT_GB, set_up


def train_dino(
    data: Data,
    out: str | Path,
    recipe: str | Path | None = None,
    *,
    start_from: str | Path | Model | None = None,
    backbone: str | Path | None = None,
    weights: str | Path | None = None,
    pretrained: bool | None = None,
    knn: Data | None = None,
    knn_mpp: float | None = None,
    split: str | Path | None = None,
    epochs: int | None = None,
    seed: int | None = None,
    settings: Mapping[str, Any] | None = None,
    mpp: float | None = None,
    class_map: Mapping[str, str] | None = None,
    skip_faulty: bool = False,
    device: str = "auto",
    memory_gb: float = KEPT_GB,
    progress: Progress = silent,
) -> Model:
    """Pretrain an encoder into `out`, or go on with the run that is there. See `train_tiles`.

    `knn` are labelled tiles that a k-NN classifier is scored on after each epoch. `mpp` would
    replace what their slides record, so they have their own.
    """
    options = {"schedule.epochs": epochs, "schedule.seed": seed, "pretrained": pretrained}
    chosen = recipe, start_from, split, options, settings, device, progress, backbone, weights
    setup = set_up(DinoRecipe, out, *chosen)
    from acinus.training.dino_run import DinoRun
    from acinus.training.monitor import Monitor

    plan, team = setup.plan, setup.team
    images = Images(plan.network, int(memory_gb * 2**30))
    rule = rule_for(plan.network, Tiling(min_tissue=plan.min_tissue), None)
    manifest = read_manifest(data, mpp=mpp, class_map=class_map)
    share = slice(team.rank, None, team.size) if team.size > 1 else slice(0)
    tissue = find_tiles(manifest, images, rule, setup.out, setup.progress, share)
    run = DinoRun(setup, tissue._replace(manifest=settle(tissue.manifest, skip_faulty)), images)
    if not knn:
        return run.complete()
    try:
        labelled = read_manifest(
            knn, mpp=knn_mpp or (mpp if knn == data else None), class_map=class_map
        )
        monitor = Monitor(labelled, setup, run.design.final.test, class_map, skip_faulty)
    except TableError as error:
        lines = str(error).replace("--mpp", "--knn-mpp").splitlines()
        raise DataError("The labelled tiles of --knn cannot be used:", *lines) from error
    return run.complete(monitor)
