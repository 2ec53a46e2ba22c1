"""`metrics.json`: every figure of an evaluation, with the protocol that it was measured under."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, Self

import numpy as np

from acinus.datasets.manifest import Sample
from acinus.errors import TableError
from acinus.evaluation.chance import Chance, Shuffle, against_chance
from acinus.evaluation.intervals import DRAWS, Estimate, estimates
from acinus.evaluation.scales import Kind, Scale
from acinus.evaluation.scored import Scored
from acinus.evaluation.titles import headline, title
from acinus.models.card import Figure
from acinus.records import Record, read_versioned
from acinus.version import __version__

METRICS_FILE = "metrics.json"
MAX_PARTS = 100


class Protocol(Record):
    predictions: str
    """The model or table that was scored."""
    model_sha256: str | None = None
    data: str
    label_hashes: tuple[str, ...] = ()
    """SHA-256 of each file that the labels came from."""
    split: str
    seed: int = 0
    recipe: dict[str, Any] | None = None
    cautions: tuple[str, ...] = ()
    """What may leak, what was left out, and what the labels rest on."""
    bootstrap_draws: int = DRAWS
    acinus_version: str = __version__


class Part(Record):
    """The figures of some samples."""

    samples: int
    groups: int
    metrics: dict[str, Estimate]
    confusion: list[list[int]]
    """A row for each label, and a column for each prediction. For masks, of pixels."""

    @property
    def counts(self) -> list[int]:
        return [sum(row) for row in self.confusion]


class Evaluation(Part):
    format_version: int = 1
    scale_kind: Kind
    classes: tuple[str, ...]
    chance: Chance | None
    """None for masks."""
    centres: dict[str, Part]
    folds: dict[str, Part]
    protocol: Protocol

    @classmethod
    def load(cls, path: str | Path) -> Self:
        """From `metrics.json`, or the folder that holds it."""
        file = Path(path, METRICS_FILE) if Path(path).is_dir() else Path(path)
        return read_versioned(file, cls, TableError)

    @property
    def scale(self) -> Scale:
        return Scale(self.scale_kind, self.classes)

    @property
    def headline(self) -> tuple[Figure, ...]:
        """The main figures. The first is also given by centre, since pooling can flatter."""
        counts = dict(zip((f"recall[{name}]" for name in self.classes), self.counts, strict=True))
        named = []
        for metric in filter(self.metrics.__contains__, headline(self.scale)):
            name = title(metric, self.scale) + f" (n = {counts.get(metric, 0):,})" * (
                metric in counts
            )
            named.append((name, self.metrics[metric]))
            if len(named) == 1:
                for centre, part in self.centres.items():
                    named.append((f"{name}, {centre} alone", part.metrics[metric]))
        return tuple(Figure(name=name, **found.model_dump()) for name, found in named)


def measure(scored: Scored, protocol: Protocol, shuffle: Shuffle = "groups") -> Evaluation:
    def part(own: Scored, draws: int = DRAWS) -> Part:
        size = len(own.scale.classes)
        cells = np.bincount(own.truth * size + own.called, minlength=size**2).reshape(size, size)
        return Part(
            samples=len(own.samples),
            groups=own.group_count,
            metrics=estimates(own, protocol.seed, draws),
            confusion=(cells if own.pixels is None else own.pixels.sum(axis=0).round()).tolist(),
        )

    def parts(name_of: Callable[[Sample], object], draws: int) -> dict[str, Part]:
        names = np.array([str(name_of(sample)) for sample in scored.samples])
        distinct = sorted(
            set(names.tolist()), key=lambda name: (len(name) * name.isdecimal(), name)
        )
        if not 1 < len(distinct) <= MAX_PARTS:
            return {}
        return {name: part(scored.among(names == name), draws) for name in distinct}

    return Evaluation(
        **dict(part(scored)),
        scale_kind=scored.scale.kind,
        classes=scored.scale.classes,
        chance=against_chance(scored, shuffle, protocol.seed) if scored.pixels is None else None,
        centres=parts(lambda sample: sample.centre or "not stated", DRAWS),
        folds=parts(lambda sample: "none" if sample.fold is None else sample.fold, 0),
        protocol=protocol,
    )
