"""A run's recipe, from the one that was named, the model it starts from and the options."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from acinus.datasets.split_settings import named_split
from acinus.errors import ModelError, UsageError
from acinus.models.card import About
from acinus.models.folder import Model
from acinus.training.recipe import Fields, NetworkRecipe, PixelRecipe, Recipe
from acinus.training.recipe_files import checked, overlaid, read_recipe

if TYPE_CHECKING:
    from acinus.training.backbone_start import Start

ADAPTING_EPOCHS = 20
ADAPTING_RATE_SHARE = 0.2
LAYER_NORM_RATE = 1e-4
"""Transformers and their kin lose what they have learnt at the rates that suit a ResNet."""
_OF_THE_DATA = {"about", "split", "tiling", "exhaustive", "bags"}
"""Settings that a run never takes from the model that it starts from."""


def plan_run[R: Recipe](
    kind: type[R],
    recipe: str | Path | None,
    parent: Model | None = None,
    backbone: str | None = None,
    split: str | None = None,
    changes: Mapping[str, Any] | None = None,
    start: Start | None = None,
) -> R:
    """`changes` are settings by their dotted names, and have the last word."""
    if parent and start:
        raise UsageError("--from keeps a model's own backbone, so it goes without --backbone.")
    if parent and parent.card.encoder and kind.PART != "encoder":
        option = "--backbone" if kind.PART == "patterns" else "the --encoder of the features"
        raise ModelError(f"{parent.card.about.name} is an encoder: name it as {option}.")
    if parent and getattr(parent.card, kind.PART) is None:
        raise ModelError(f"The model {parent.card.about.name} has no {kind.PART} part to adapt.")
    kept = kind.kept_from(parent.card) if parent else {}
    if parent and not recipe:
        fields = _inherited(kind, parent, kept)
    else:
        fields = read_recipe(recipe or kind.DEFAULT, kind.FOLDER)
    options = {
        f"split.{name}": value for name, value in (named_split(split) if split else {}).items()
    }
    changes = changes or {}
    if (backbone or changes.get("pretrained")) and issubclass(kind, NetworkRecipe):
        options |= _with_backbone(checked(kind, fields, recipe), backbone, start, changes)
    if start and kind.PART == "encoder" and not recipe:  # the default's tiles are its own network's
        fields |= {"network": {}}
    fields = overlaid(fields, options | dict(changes))
    if start:
        fields = _on_encoder(fields, start, changes)
    if parent:
        fields = _adapting(kind, fields, parent, kept, recipe)
    return checked(kind, fields, recipe)


def _with_backbone(
    plan: NetworkRecipe, backbone: str | None, start: Start | None, changes: Mapping[str, Any]
) -> dict[str, Any]:
    from acinus.nets.backbones import has_layer_norm

    name = start.fixed["backbone"] if start else backbone or plan.network.backbone
    name = name.removeprefix("timm/").removeprefix("timm:")
    pretrained = bool(plan.pretrained or start or changes.get("pretrained"))
    if (name, pretrained) == (plan.network.backbone, plan.pretrained) and not start:
        return {}
    options = {"network.backbone": name, "network.stages": None, "network.depth": None}
    frozen = changes.get("frozen", isinstance(plan, PixelRecipe) and plan.frozen)
    if pretrained and not frozen and has_layer_norm(name):
        options["schedule.learning_rate"] = min(plan.schedule.learning_rate, LAYER_NORM_RATE)
    return options


def _on_encoder(fields: Fields, start: Start, changes: Mapping[str, Any]) -> Fields:
    """The scale and the window are the encoder's, unless they are stated."""
    for name, value in start.fixed.items():
        asked = name.startswith("haar") or f"network.{name}" in changes
        if asked and (stated := fields["network"].get(name, value)) != value:
            raise UsageError(f"network.{name} is {stated}, and {start.encoder.name} has {value}.")
    side = start.encoder.input_px
    grid = {"window_px": side, "stride_px": side * 7 // 8}
    network = {"mpp": start.mpp} | ({} if "window_px" in fields["network"] else grid)
    return fields | {"network": network | fields["network"] | dict(start.fixed)}


def _inherited[R: Recipe](kind: type[R], parent: Model, kept: Fields) -> Fields:
    """As the parent was trained, but shorter and gentler."""
    settings, names = parent.card.settings_of(kind.PART), kind.model_fields.keys() - _OF_THE_DATA
    fields = overlaid({name: settings[name] for name in names if name in settings}, kept)
    schedule = checked(kind, fields, parent.card.about.name).schedule
    changes = {"epochs": min(schedule.epochs, ADAPTING_EPOCHS), "seed": 0}
    rate = {"learning_rate": round(schedule.learning_rate * ADAPTING_RATE_SHARE, 12)}
    fields.pop("pretrained", None)
    return fields | {"schedule": schedule.model_dump() | changes | rate}


def _adapting[R: Recipe](
    kind: type[R], fields: Fields, parent: Model, kept: Fields, recipe: object
) -> Fields:
    """The network stays as it is, and the parent's terms and credits carry over."""
    theirs, kept = parent.card.about, dict(kept)
    for name, value in sorted(kept.items()):
        section, _, setting = name.rpartition(".")
        place = fields.get(section, {}) if section else fields
        stated = place.get(setting, value) if isinstance(place, dict) else value
        stated = tuple(stated) if isinstance(stated, list) else stated
        if name == "network.stride_px":
            kept[name] = stated
        elif stated != value and (name, stated) != ("network.mpp", "fit"):
            raise UsageError(
                f"The recipe sets {name} to {stated}, and {theirs.name} has {value}: --from keeps "
                "a model's network as it is."
            )
    fields = overlaid(fields, kept)
    own = checked(kind, fields, recipe).about
    licences = [about.licence for about in (own, theirs) if about.licence != About().licence]
    about = {
        "description": own.description or f"Adapted from {theirs.name}.",
        "licence": "; and, from the starting model, ".join(dict.fromkeys(licences)) or own.licence,
        "synthetic": own.synthetic or theirs.synthetic,
        "credits": tuple(dict.fromkeys((*own.credits, *theirs.credits))),
    }
    return overlaid(fields, {f"about.{name}": value for name, value in about.items()})
