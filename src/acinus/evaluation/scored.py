"""Labels beside predictions: what every figure is computed from."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from acinus.datasets.groups import groups_of
from acinus.datasets.layouts.table import cells_of
from acinus.datasets.manifest import Sample
from acinus.evaluation.scales import Scale
from acinus.tables import write_table
from acinus.units import Floats, Ints, Mask, Rgb

PREDICTIONS_FILE = "predictions.csv"
TALLY = re.compile(r"set_lowest|set_highest|squared_error|pixels_\d+_\d+")
_FACTS = ("x", "y", "side_px", "slide", "patient", "duplicate_group", "centre", "fold")


@dataclass(frozen=True)
class Scored:
    samples: Sequence[Sample]
    scale: Scale
    truth: Ints
    """Positions in the scale's classes, as is `called`."""
    called: Ints
    probabilities: Floats | None = None
    """Samples × classes."""
    finding_scores: Floats | None = None
    """The probability of cancer, where that is all that a tool gives."""
    tallies: Mapping[str, NDArray[Any]] = field(default_factory=dict)
    """More for each sample: the ends of its set of grades, or its pixels by label and call."""
    pictures: Mapping[int, Rgb] = field(default_factory=dict)
    """For masks, the worst place in some of the samples."""

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """What only some of the parts have is left out."""
        starts = np.cumsum([0, *(len(part.samples) for part in parts)]).tolist()
        given = [part.probabilities for part in parts if part.probabilities is not None]
        return cls(
            [sample for part in parts for sample in part.samples],
            parts[0].scale,
            np.concatenate([part.truth for part in parts]),
            np.concatenate([part.called for part in parts]),
            np.concatenate(given) if len(given) == len(parts) else None,
            tallies={
                name: np.concatenate([part.tallies[name] for part in parts])
                for name in parts[0].tallies
                if all(name in part.tallies for part in parts)
            },
            pictures={
                start + row: picture
                for start, part in zip(starts, parts, strict=False)
                for row, picture in part.pictures.items()
            },
        )

    @cached_property
    def pixels(self) -> Floats | None:
        """For masks: samples × label × call."""
        size = len(self.scale.classes)
        names = [f"pixels_{label}_{call}" for label, call in np.ndindex(size, size)]
        if set(self.tallies) != {*names, "squared_error"}:
            return None
        return np.column_stack([self.tallies[name] for name in names]).reshape(-1, size, size)

    @classmethod
    def of(
        cls, samples: Sequence[Sample], scale: Scale, classes: Sequence[str], found: Floats
    ) -> Self:
        """From probabilities of a model's own `classes`, which may be finer than the scale's."""
        probabilities = on_scale(scale, classes, found)
        truth = positions(scale, [str(sample.label) for sample in samples])
        # The call is the model's own, whatever the scale: as `acinus predict` would write it.
        called = positions(scale, classes)[found.argmax(axis=1)]
        return cls(samples, scale, truth, called, probabilities)

    @cached_property
    def groups(self) -> Ints:
        """Each sample's group, numbered in name order."""
        return np.unique(groups_of(self.samples), return_inverse=True)[1]

    @property
    def group_count(self) -> int:
        return int(self.groups.max()) + 1

    @property
    def scores(self) -> Floats | None:
        """The probability of the scale's finding."""
        if self.scale.finding and self.probabilities is not None:
            return self.probabilities[:, 1:].sum(axis=1)
        return self.finding_scores

    def among(self, rows: Mask | Ints) -> Self:
        return replace(
            self,
            samples=[self.samples[row] for row in np.arange(len(self.samples))[rows]],
            truth=self.truth[rows],
            called=self.called[rows],
            probabilities=None if self.probabilities is None else self.probabilities[rows],
            finding_scores=None if self.finding_scores is None else self.finding_scores[rows],
            tallies={name: values[rows] for name, values in self.tallies.items()},
            pictures={},
        )

    def write(self, path: Path) -> None:
        """With the labels and ids, so that the table can be scored and compared by itself."""
        names = np.array(self.scale.classes)
        columns = {"prediction": names[self.called].tolist()}
        if self.probabilities is not None:
            for name, found in zip(names, self.probabilities.T, strict=True):
                columns[f"p_{name}"] = found.tolist()
        elif self.finding_scores is not None:
            columns["cancer_probability"] = self.finding_scores.tolist()
        label = "grade_group" if self.scale.kind == "groups" else "label"
        columns[label] = names[self.truth].tolist()
        columns |= {name: values.tolist() for name, values in self.tallies.items()}
        rows = (
            cells_of(sample) | dict(zip(columns, values, strict=True))
            for sample, *values in zip(self.samples, *columns.values(), strict=True)
        )
        write_table(path, ["path", *columns, *_FACTS], rows)


def positions(scale: Scale, names: Sequence[str]) -> Ints:
    index = {name: scale.index(name) for name in set(names)}
    return np.array([index[name] for name in names], int)


def on_scale(scale: Scale, classes: Sequence[str], found: Floats) -> Floats:
    """A class that was given no probability has 0, and classes that the scale joins are summed."""
    return found @ np.eye(len(scale.classes))[positions(scale, classes)]
