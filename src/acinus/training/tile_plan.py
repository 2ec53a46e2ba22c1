"""A run's recipe, from the one that was named, the model it starts from and the options."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from acinus.datasets.splits import named_split
from acinus.errors import UsageError
from acinus.models.card import About
from acinus.models.folder import Model
from acinus.training.recipe import (
    DEFAULT_RECIPE,
    Fields,
    TileRecipe,
    checked,
    overlaid,
    read_recipe,
)

ADAPTING_EPOCHS = 20
ADAPTING_RATE_SHARE = 0.2
LAYER_NORM_RATE = 1e-4
"""Transformers and their kin lose what they have learnt at the rates that suit a ResNet."""


def plan_run(
    recipe: str | Path | None,
    parent: Model | None,
    backbone: str | None,
    split: str | None,
    changes: Mapping[str, Any],
) -> TileRecipe:
    """`changes` are settings by their dotted names, and have the last word."""
    fields = _inherited(parent) if parent and not recipe else read_recipe(recipe or DEFAULT_RECIPE)
    options = {
        f"split.{name}": value for name, value in (named_split(split) if split else {}).items()
    }
    if backbone:
        options |= _with_backbone(checked(fields, recipe), backbone)
    fields = overlaid(fields, options | dict(changes))
    plan = checked(fields, recipe)
    return _adapting(plan, parent) if parent else plan


def _with_backbone(plan: TileRecipe, backbone: str) -> dict[str, Any]:
    from acinus.nets.tile_classifier import has_layer_norm

    backbone = backbone.removeprefix("timm/").removeprefix("timm:")
    if backbone == plan.network.backbone:
        return {}
    options: dict[str, Any] = {"network.backbone": backbone, "network.stages": None}
    if plan.pretrained and has_layer_norm(backbone):
        options["schedule.learning_rate"] = min(plan.schedule.learning_rate, LAYER_NORM_RATE)
    return options


def _inherited(parent: Model) -> Fields:
    """As the parent was trained, but shorter and gentler."""
    settings = parent.card.training.settings if parent.card.training else {}
    kept = ("classes", "balance", "label_smoothing", "schedule", "augmentation")
    fields = {name: settings[name] for name in kept if name in settings}
    schedule = checked(fields, parent.card.about.name).schedule
    changes = {"epochs": min(schedule.epochs, ADAPTING_EPOCHS), "seed": 0}
    rate = {"learning_rate": round(schedule.learning_rate * ADAPTING_RATE_SHARE, 12)}
    return fields | {"schedule": schedule.model_dump() | changes | rate}


def _adapting(plan: TileRecipe, parent: Model) -> TileRecipe:
    """The network stays as it is, and the parent's terms and credits carry over."""
    network, name = parent.patterns.network, parent.card.about.name
    stated = {
        field: getattr(plan.network, field) for field in sorted(plan.network.model_fields_set)
    }
    stride = stated.pop("stride_px", network.stride_px)
    for field, value in stated.items():
        if value != getattr(network, field) and (field, value) != ("mpp", None):
            raise UsageError(
                f"The recipe sets network.{field} to {value}, and {name} has "
                f"{getattr(network, field)}: --from keeps a model's network as it is."
            )
    own, theirs = plan.about, parent.card.about
    licences = [about.licence for about in (own, theirs) if about.licence != About().licence]
    about = {
        "description": own.description or f"Adapted from {name}.",
        "licence": "; and, from the starting model, ".join(dict.fromkeys(licences)) or own.licence,
        "synthetic": own.synthetic or theirs.synthetic,
        "credits": tuple(dict.fromkeys((*own.credits, *theirs.credits))),
    }
    fields = plan.model_dump() | {"network": network.model_dump() | {"stride_px": stride}}
    return checked(overlaid(fields, {f"about.{k}": v for k, v in about.items()}), name)
