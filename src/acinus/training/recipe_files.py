"""From a recipe's small TOML file, and the options over it, to checked settings."""

import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from acinus.errors import UsageError
from acinus.files import read_text
from acinus.records import explain
from acinus.training.recipe import Fields, Recipe

RECIPES = Path(__file__).with_name("recipes")


def read_recipe(recipe: str | Path, folder: str = "") -> Fields:
    """What a shipped recipe of this name, or a file, states."""
    names = sorted(path.stem for path in (RECIPES / folder).glob("*.toml"))
    path = RECIPES / folder / f"{recipe}.toml" if recipe in names else Path(recipe)
    if not path.is_file():
        raise UsageError(f"{recipe} is neither a shipped recipe ({', '.join(names)}) nor a file.")
    try:
        return tomllib.loads(read_text(path))
    except (ValueError, RecursionError) as error:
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


def checked[R: Recipe](kind: type[R], fields: Fields, recipe: object = None) -> R:
    try:
        return kind.model_validate(fields)
    except ValueError as error:
        where = f"The recipe {recipe}, with the options given," if recipe else "The recipe"
        raise UsageError(f"{where} is wrong at {explain(error)}.") from error
