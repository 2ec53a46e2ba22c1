"""Recipes: small TOML files of settings over the shared training code."""

import tomllib
from pathlib import Path

from pydantic import Field

from acinus.datasets.splits import SplitSettings
from acinus.errors import UsageError
from acinus.models.card import About, Network
from acinus.records import Record, explain

RECIPES = Path(__file__).with_name("recipes")
DEFAULT_RECIPE = "default"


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
    """Turns and flips are always on: tissue has no "up"."""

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
    pretrained: bool = True
    """Start from the backbone's published weights, downloaded from huggingface.co."""
    balance: float = Field(default=0.5, ge=0, le=1)
    """0 draws tiles as they come; 1 draws each class, and each slide in it, equally often."""
    label_smoothing: float = Field(default=0.02, ge=0, lt=1)
    split: SplitSettings = SplitSettings()
    schedule: Schedule = Schedule()
    augmentation: Augmentation = Augmentation()


def load_recipe(recipe: str | Path, **schedule: int | None) -> TileRecipe:
    """Read a shipped recipe by name, or a file. Values in `schedule` replace the recipe's."""
    names = sorted(path.stem for path in RECIPES.glob("*.toml"))
    path = RECIPES / f"{recipe}.toml" if recipe in names else Path(recipe)
    if not path.is_file():
        raise UsageError(f"{recipe} is neither a shipped recipe ({', '.join(names)}) nor a file.")
    try:
        fields = TileRecipe(**tomllib.loads(path.read_text("utf-8-sig"))).model_dump()
        fields["schedule"] |= {name: value for name, value in schedule.items() if value is not None}
        return TileRecipe(**fields)
    except ValueError as error:
        raise UsageError(f"The recipe {recipe} is wrong at {explain(error)}.") from error
