"""`acinus train grader`: from slides' features and grades to a slide-level grader."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from acinus.datasets.bag_tables import read_bag_manifest
from acinus.datasets.bags import Bags
from acinus.datasets.read import Data
from acinus.models.folder import Model
from acinus.progress import Progress, silent
from acinus.training.recipe import GraderRecipe
from acinus.training.setup import KEPT_GB, set_up


def train_grader(
    data: Data,
    out: str | Path,
    recipe: str | Path | None = None,
    *,
    features: str | Path | Sequence[str | Path] = (),
    start_from: str | Path | Model | None = None,
    aggregator: str | None = None,
    loss: str | None = None,
    gate: bool | None = None,
    seeds: int | None = None,
    split: str | Path | None = None,
    allow_pretrained: bool = False,
    epochs: int | None = None,
    seed: int | None = None,
    settings: Mapping[str, Any] | None = None,
    class_map: Mapping[str, str] | None = None,
    skip_faulty: bool = False,
    device: str = "auto",
    memory_gb: float = KEPT_GB,
    progress: Progress = silent,
) -> Model:
    """Train a grader into `out`, or go on with the run that is there. See `train_tiles`.

    `data` are folders that `embed` wrote, or tables of grades for the folders in `features`.
    """
    options = {"schedule.epochs": epochs, "schedule.seed": seed, "aggregator.kind": aggregator}
    options |= {"loss": loss, "gate": gate, "seeds": seeds}
    options["split.allow_pretrained"] = allow_pretrained or None
    kind = GraderRecipe
    setup = set_up(kind, out, recipe, start_from, split, options, settings, device, progress)
    from acinus.training.bag_run import GraderRun

    folders = [features] if isinstance(features, str | Path) else features
    bags = Bags(
        read_bag_manifest(data, folders, class_map),
        by_specimen=setup.plan.bags == "specimen",
        skip_faulty=skip_faulty,
        memory=int(memory_gb * 2**30),
        progress=setup.progress,
    )
    return GraderRun(setup, bags).complete()
