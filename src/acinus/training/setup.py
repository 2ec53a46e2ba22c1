"""What every `train` command settles before it reads any data."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from acinus.datasets.faults import log
from acinus.datasets.groups import ties_of
from acinus.datasets.layouts.table import check_own_manifest, read_user_table
from acinus.datasets.manifest import Manifest, Sample
from acinus.errors import UsageError
from acinus.evaluation.outputs import check_only_ours
from acinus.extras import require_train_extra
from acinus.models.folder import CARD_FILE, Model, load_model
from acinus.progress import Progress, silent
from acinus.training.plan import plan_run
from acinus.training.recipe import Recipe

if TYPE_CHECKING:
    from acinus.training.backbone_start import Start
    from acinus.training.team import Team

SPLIT_FILE = "split.csv"
KEPT_GB = 2.0
"""Decoded tiles or features stay in memory up to this. The rest are read at each use."""


@dataclass(frozen=True)
class Setup[R: Recipe]:
    out: Path
    plan: R
    parent: Model | None
    start: Start | None
    """The encoder that the backbone starts from, unless that is one of timm's."""
    team: Team
    progress: Progress
    shared: Sequence[Sample]
    """The samples of the run whose split this one shares, if it shares one."""


def with_shared_sides(manifest: Manifest, shared: Sequence[Sample]) -> Manifest:
    """What the other run does not know is only trained on."""
    if not shared:
        return manifest
    known = {name: sample for sample in shared for name in _names(sample)}
    samples = []
    for sample in manifest.samples:
        theirs = next(filter(None, map(known.get, _names(sample))), None)
        split, fold = (theirs.split, theirs.fold) if theirs else (None, None)
        samples.append(replace(sample, split=split, fold=fold))
    if not any(sample.split for sample in samples):
        raise UsageError("The run that --split names has none of these patients or slides.")
    return manifest.changed(samples)


def _names(sample: Sample) -> list[str]:
    return [*map(str.casefold, ties_of(sample)), str(sample.file.resolve())]


def set_up[R: Recipe](
    kind: type[R],
    out: str | Path,
    recipe: str | Path | None,
    start_from: str | Path | Model | None,
    split: str | Path | None,
    options: Mapping[str, Any],
    settings: Mapping[str, Any] | None,
    device: str,
    progress: Progress,
    backbone: str | Path | None = None,
    weights: str | Path | None = None,
) -> Setup[R]:
    """`options` and `settings` replace the recipe's by their dotted names; None options do not."""
    require_train_extra("Training")
    from acinus.training.checkpoint import CHECKPOINT_FILE
    from acinus.training.team import join_team

    out, team = Path(out), join_team(device)
    if not team.leads:
        log.setLevel(logging.ERROR)
    parent = load_model(start_from) if start_from else None
    if (out / CARD_FILE).exists() and not (out / CHECKPOINT_FILE).exists():
        raise UsageError(f"{out} already holds a model: choose another --out.")
    if not (kind.PART == "encoder" and (out / CHECKPOINT_FILE).exists()):  # its report stands alone
        check_only_ours(out)
    check_own_manifest(out / SPLIT_FILE)
    changes = {name: value for name, value in options.items() if value is not None}
    named, shared = read_split(split)
    start = None
    if shared:
        changes["split.official"] = True
    if parent and options.get("pretrained"):
        raise UsageError("--from starts from that run's weights, so it goes without --pretrained.")
    if backbone:
        from acinus.training.backbone_start import find_start

        start = find_start(backbone, weights)
    elif weights:
        raise UsageError("--weights goes with --backbone.")
    changes |= settings or {}
    plan = plan_run(kind, recipe, parent, str(backbone or ""), named, changes, start)
    return Setup(out, plan, parent, start, team, progress if team.leads else silent, shared)


def read_split(split: str | Path | None) -> tuple[str | None, list[Sample]]:
    """The name of a split and, where it is another run's, that run's samples."""
    if not (split and Path(split, SPLIT_FILE).is_file()):
        return str(split) if split else None, []
    shared = list(read_user_table(Path(split, SPLIT_FILE)).samples)
    folds = len({sample.fold for sample in shared} - {None})
    return f"{folds}-fold" if folds else "official", shared
