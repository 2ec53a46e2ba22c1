"""What an evaluation is asked to score."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from acinus.datasets.manifest import SIDE_NAMES, Manifest
from acinus.errors import TableError
from acinus.wording import some

type Target = Literal["tiles", "masks", "slides", "grader", "cribriform"]


@dataclass(frozen=True)
class Choices:
    """What to score, and how to read it. See `evaluate`."""

    label: str | None = None
    prediction: str | None = None
    key: str | None = None
    class_map: Mapping[str, str] = field(default_factory=dict)
    scale: str | None = None
    classes: Sequence[str] = ()
    split: str | None = None
    fold: int | None = None
    mpp: float | None = None
    exhaustive: bool = False
    allow_overlap: bool = False
    skip_seen: bool = False
    skip_faulty: bool = False
    on: Target | None = None
    features: Sequence[Path] = ()


def chosen_part(manifest: Manifest, choices: Choices) -> Manifest:
    side = choices.split and SIDE_NAMES.get(choices.split.casefold(), choices.split)
    for column, wanted in (("split", side), ("fold", choices.fold)):
        if wanted is not None:
            samples = tuple(s for s in manifest.samples if getattr(s, column) == wanted)
            if not samples:
                there = sorted({getattr(s, column) for s in manifest.samples} - {None})
                raise TableError(
                    f"No sample is in {column} {wanted}: the data has {some(there) or 'none'}."
                )
            keys = {sample.key for sample in samples}
            faults = tuple(fault for fault in manifest.faults if fault.sample.key in keys)
            manifest = replace(manifest, samples=samples, faults=faults)
    return manifest
