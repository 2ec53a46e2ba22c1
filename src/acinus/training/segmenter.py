"""`acinus train segmenter`: from masks or annotations to a U-Net."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from acinus.datasets.read import Data, read_manifest
from acinus.models.folder import Model
from acinus.progress import Progress, silent
from acinus.training.focus import read_graded_slides
from acinus.training.mask_data import prepare_masks
from acinus.training.recipe import SegmenterRecipe
from acinus.training.setup import KEPT_GB, set_up


def train_segmenter(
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
    """Train a U-Net into `out`, or go on with the run that is there. See `train_tiles`."""
    options = {"schedule.epochs": epochs, "schedule.seed": seed, "exhaustive": exhaustive}
    options["split.allow_pretrained"] = allow_pretrained or None
    kind = SegmenterRecipe
    setup = set_up(
        kind, out, recipe, start_from, split, options, settings, device, progress, backbone, weights
    )
    from acinus.training.mask_run import SegmenterRun

    slides = read_graded_slides(Path(focus_slides), mpp) if focus_slides else []
    manifest = read_manifest(data, mpp=mpp, class_map=class_map)
    masks = prepare_masks(manifest, setup, class_map or {}, skip_faulty, int(memory_gb * 2**30))
    return SegmenterRun(setup, masks, slides).complete()
