"""The base of every settings file and stored record."""

import json
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError

from acinus.errors import AcinusError, UsageError


class Record(BaseModel):
    """Frozen, and strict about names, so that a misspelt setting is an error."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


def explain(error: Exception) -> str:
    """The first thing wrong with a record, in one line."""
    if not isinstance(error, ValidationError):
        return str(error)
    first = error.errors()[0]
    place = ".".join(map(str, first["loc"]))
    cause = "there is no such setting" if first["type"] == "extra_forbidden" else first["msg"]
    cause = cause.removeprefix("Value error, ")
    return f"{place}: {cause}" if place else cause


def checked[R: Record](kind: type[R], **fields: object) -> R:
    """A record from what the user typed."""
    try:
        return kind.model_validate(fields)
    except ValidationError as error:
        raise UsageError(f"{explain(error)}.") from error


def differences(old: Any, new: Any, usual: Any = None, name: str = "") -> list[str]:
    """Between two nests of settings. One that `old` lacks is taken to have been as `usual`."""
    if isinstance(old, dict) and isinstance(new, dict):
        old = (usual or {}) | old
        pairs = ((old.get(k), new.get(k), (usual or {}).get(k), f"{name}.{k}") for k in old | new)
        return [change for pair in pairs for change in differences(*pair)]
    return [] if old == new else [f"{name[1:]} was {old}, and is now {new}"]


def read_versioned[R: Record](path: Path, kind: type[R], failure: type[AcinusError]) -> R:
    """Read a JSON record that has a `format_version`, refusing one from a later release."""
    known = kind.model_fields["format_version"].default
    try:
        fields = json.loads(path.read_bytes())
        version = fields.get("format_version") if isinstance(fields, dict) else None
        if not isinstance(version, int):
            raise ValueError("it has no format_version")
        if version > known:
            raise failure(
                f"{path} has format {version} and this Acinus reads up to {known}: upgrade Acinus."
            )
        return kind.model_validate(fields)
    except (OSError, ValueError, RecursionError) as error:
        raise failure(f"{path} cannot be read: {explain(error)}.") from error
