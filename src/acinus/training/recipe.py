"""Recipes: small TOML files of settings over the shared training code."""

import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, TypeAlias

from pydantic import Field

from acinus.datasets.slide_labels import Tiling
from acinus.datasets.splits import SplitSettings
from acinus.errors import UsageError
from acinus.files import read_text
from acinus.models.card import About, Network
from acinus.records import Record, explain

RECIPES = Path(__file__).with_name("recipes")
DEFAULT_RECIPE = "default"
Fields: TypeAlias = dict[str, Any]


class Schedule(Record):
    """AdamW, with a linear warm-up and a cosine decay."""

    epochs: int = Field(default=40, ge=1)
    batch_size: int = Field(default=32, ge=2)
    learning_rate: float = Field(default=3e-3, gt=0)
    weight_decay: float = Field(default=0.05, ge=0)
    warmup_share: float = Field(default=0.05, ge=0, lt=1)
    mixed_precision: bool = True
    seed: int = Field(default=0, ge=0, lt=2**32)


class Augmentation(Record):
    turns: bool = True
    """Turns and flips: tissue has no "up"."""
    stain: float = Field(default=1.0, ge=0, le=2)
    """Strength of the changes in stain and scanner colour."""
    zoom: float = Field(default=0.2, ge=0, le=0.5)
    degrade: float = Field(default=0.5, ge=0, le=1)
    """The chance of softening, and the chance of JPEG loss."""
    edges: float = Field(default=0.3, ge=0, le=1)
    """The chance that glass or ink covers one side, as at the edge of a core."""


class TileRecipe(Record):
    about: About = About()
    network: Network = Network()
    classes: Literal["prostate", "any"] = "prostate"
    """With prostate, a label that is not benign tissue or a Gleason pattern is a fault."""
    pretrained: bool = True
    """Start from the backbone's published weights, downloaded from huggingface.co."""
    balance: float = Field(default=0.5, ge=0, le=1)
    """0 draws each tile once an epoch; 1 draws each class, and each slide in it, equally often."""
    label_smoothing: float = Field(default=0.02, ge=0, lt=1)
    tiling: Tiling = Tiling()
    split: SplitSettings = SplitSettings()
    schedule: Schedule = Schedule()
    augmentation: Augmentation = Augmentation()


def read_recipe(recipe: str | Path) -> Fields:
    """What a shipped recipe of this name, or a file, states."""
    names = sorted(path.stem for path in RECIPES.glob("*.toml"))
    path = RECIPES / f"{recipe}.toml" if recipe in names else Path(recipe)
    if not path.is_file():
        raise UsageError(f"{recipe} is neither a shipped recipe ({', '.join(names)}) nor a file.")
    try:
        return tomllib.loads(read_text(path))
    except ValueError as error:
        raise UsageError(f"The recipe {recipe} is not valid TOML: {error}.") from error


def overlaid(fields: Mapping[str, Any], changes: Mapping[str, Any]) -> Fields:
    """With settings replaced by their dotted names."""
    fields = dict(fields)
    for name, value in changes.items():
        section, dot, setting = name.partition(".")
        stated = fields.get(section)
        fields[section] = (
            {**(stated if isinstance(stated, dict) else {}), setting: value} if dot else value
        )
    return fields


def checked(fields: Fields, recipe: object = None) -> TileRecipe:
    try:
        return TileRecipe.model_validate(fields)
    except ValueError as error:
        where = f"The recipe {recipe}, with the options given," if recipe else "The recipe"
        raise UsageError(f"{where} is wrong at {explain(error)}.") from error
