"""Labels beside predictions: what every figure is computed from."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np

from acinus.datasets.groups import groups_of
from acinus.datasets.layouts.table import cells_of
from acinus.datasets.manifest import Sample
from acinus.evaluation.scales import Scale
from acinus.tables import write_table
from acinus.units import Floats, Ints, Mask

PREDICTIONS_FILE = "predictions.csv"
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
