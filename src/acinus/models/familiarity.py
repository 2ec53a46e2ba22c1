"""How far tissue lies from what a model learnt on: the Mahalanobis distance of its features.

The covariance is that of probabilistic PCA (Tipping and Bishop, 1999). It stays small for wide
features, and sound where there are fewer tiles than features.
"""

from base64 import b64decode, b64encode
from dataclasses import dataclass
from typing import Self

import numpy as np
from pydantic import Field, model_validator

from acinus.errors import ModelError
from acinus.records import Record
from acinus.units import Floats

FAMILIAR_SHARE = 0.95
"""Of the tiles of other patients from the training data's own source."""
MOST_AXES = 128
_LEAST_VARIANCE = 0.01


@dataclass(frozen=True)
class Spread:
    """The training tiles' features, as a Gaussian."""

    rows: Floats
    """The mean, the factor for each feature, then the axes along which tiles vary the most."""

    @classmethod
    def of(cls, features: Floats) -> Self:
        mean, deviations = features.mean(axis=0, dtype=float), features.std(axis=0, dtype=float)
        scale = deviations + 0.05 * deviations.mean() + 1e-6  # some features hardly ever vary
        _, lengths, axes = np.linalg.svd((features - mean) / scale, full_matrices=False)
        variances, width = lengths**2 / len(features), len(mean)
        kept = min(MOST_AXES, len(features) // 8, width // 2)
        rest = max(variances[kept:].sum() / (width - kept), _LEAST_VARIANCE)
        forgiven = np.sqrt(1 - rest / np.maximum(variances[:kept, None], rest))
        return cls(np.vstack([mean, 1 / (scale * rest**0.5), axes[:kept] * forgiven]))

    def in_units_of(self, distance: float) -> Self:
        return type(self)(np.vstack([self.rows[0], self.rows[1] / distance, self.rows[2:]]))

    def distances(self, features: Floats) -> Floats:
        """In a model's own, a tile beyond 1 is unfamiliar."""
        if features.shape[1:] != self.rows.shape[1:]:
            raise ModelError("The model's familiarity check does not fit its features.")
        scaled = (features - self.rows[0]) * self.rows[1]
        squares = np.square(scaled).sum(axis=1) - np.square(scaled @ self.rows[2:].T).sum(axis=1)
        return np.sqrt(squares.clip(0))


class Familiarity(Record):
    """A part's `Spread` as its card holds it."""

    fitted_on: str
    width: int = Field(ge=1)
    rows: str = Field(repr=False)
    """Little-endian float32, in Base64."""

    @classmethod
    def of(cls, spread: Spread, fitted_on: str) -> Self:
        rows = b64encode(spread.rows.astype("<f4").tobytes()).decode()
        return cls(fitted_on=fitted_on, width=spread.rows.shape[1], rows=rows)

    @property
    def spread(self) -> Spread:
        return Spread(np.frombuffer(b64decode(self.rows), "<f4").reshape(-1, self.width))

    @model_validator(mode="after")
    def _is_a_matrix(self) -> Self:
        if len(rows := self.spread.rows) < 2 or not np.isfinite(rows).all():
            raise ValueError("rows must hold a mean and a factor for each feature")
        return self
