"""A slide-level grader: its settings, and the ensemble ready to run."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
from pydantic import Field, model_validator

from acinus.models.bag import Bag, laid_out, reading_order
from acinus.models.calibration import Calibration, group_sets, median_groups, tempered
from acinus.models.familiarity import Familiarity
from acinus.models.features import FeatureKind
from acinus.models.runner import Runner, run_checked
from acinus.records import Record
from acinus.units import Floats, Ints

GROUPS = 6
type Loss = Literal["coral", "cross-entropy", "focal"]


class Aggregator(Record):
    kind: Literal["transmil", "transformer", "abmil"] = "transmil"
    width: int = Field(default=512, ge=4, le=4096)
    heads: int = Field(default=8, ge=1)
    attention_width: int = Field(default=256, ge=1, le=4096)
    """Of the gated attention, which TransMIL does not have."""

    @model_validator(mode="after")
    def _heads_share_the_width(self) -> Self:
        if self.kind != "abmil" and self.width % self.heads:
            raise ValueError("width must be a multiple of heads")
        return self


class GraderPart(Record):
    features: FeatureKind
    aggregator: Aggregator
    loss: Loss
    gate: float | None = None
    """The Laplacian variance under which the artefact gate may mask a tile. None is no gate."""
    calibration: Calibration | None = None
    familiarity: Familiarity | None = None
    weights_sha256: tuple[str, ...] = Field(min_length=1)
    """Of each member of the ensemble."""

    @property
    def files(self) -> dict[str, str]:
        return {f"grader-{n}.onnx": sha256 for n, sha256 in enumerate(self.weights_sha256, 1)}

    def conclude(self, raw: Floats) -> tuple[Ints, Floats, Ints | None]:
        """Each bag's group, calibrated probabilities and set, from the ensemble's probabilities."""
        fitted = self.calibration
        sets = None if not fitted or fitted.threshold is None else group_sets(raw, fitted.threshold)
        return median_groups(raw), tempered(raw, fitted.temperature if fitted else 1), sets


@dataclass(frozen=True)
class Grader:
    aggregator: Aggregator
    gate: float | None
    members: Sequence[Runner]

    def __call__(self, bags: Sequence[Bag]) -> tuple[Floats, Floats]:
        """The mean probabilities of the groups, for the slides of one specimen together.

        Also, for a single slide, each tile's attention. It sums to 1, and is NaN where gated.
        """
        features, order = reading_order(bags, self.gate)
        grid = laid_out(order, self.aggregator.kind)
        inputs = {"features": features.astype(np.float32, copy=False), "order": grid}
        shapes = {"probabilities": (GROUPS,), "attention": (grid.size,)}
        found = [run_checked(run, inputs, **shapes) for run in self.members]
        probabilities, weights = (np.mean([own[name] for own in found], axis=0) for name in shapes)
        folded = np.bincount(grid.ravel(), weights, len(features))
        attention = np.full(len(features), np.nan)
        attention[order] = folded[order] / (folded.sum() or 1)
        return probabilities.astype(float), attention
