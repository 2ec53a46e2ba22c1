"""Calibrated probabilities, and from a grader's also a grade and a set of likely grades.

A grader's probabilities are bags × groups. The grade and the sets do not depend on the
temperature, so one validation side can fit both, and the coverage still holds exactly.
"""

import math
from collections.abc import Callable

import numpy as np
from pydantic import Field

from acinus.records import Record
from acinus.units import Floats, Ints

_TEMPERATURES = np.geomspace(0.1, 10, 461)
_SUREST = 1e-7


class Calibration(Record):
    temperature: float = Field(gt=0)
    coverage: float = Field(gt=0, lt=1)
    threshold: float | None
    """A set grows while it holds no more than this. None where there were too few bags."""
    fitted_on: str
    """The only cohort for which the coverage is claimed."""


def median_groups(probabilities: Floats) -> Ints:
    """CORAL's rule: the number of questions "above k?" that are answered yes."""
    return (_above(probabilities) > 0.5).sum(axis=1)


def tempered(probabilities: Floats, temperature: float) -> Floats:
    """Scales the logit of each "above k?", which keeps their order and the median."""
    odds_against = 1 / _above(probabilities).clip(_SUREST, 1 - _SUREST) - 1
    above = 1 / (1 + odds_against ** (1 / temperature))
    return np.abs(np.diff(above, axis=1, prepend=1, append=0))


def softened(probabilities: Floats, temperature: float) -> Floats:
    """A classifier's softmax at another temperature, which keeps the most probable class."""
    powers = probabilities ** (1 / temperature)
    return powers / powers.sum(axis=1, keepdims=True)


def fit_temperature(
    probabilities: Floats, truth: Ints, apply: Callable[[Floats, float], Floats], least: float = 0
) -> float:
    """By likelihood."""

    def cost(temperature: float) -> float:
        """The last term keeps a few samples that are all right from making the model certain."""
        given = apply(probabilities, temperature)[range(len(truth)), truth]
        return float(-np.log(given + _SUREST).sum() + math.log(temperature) ** 2)

    return round(float(min((own for own in _TEMPERATURES if own >= least), key=cost)), 4)


def group_sets(probabilities: Floats, threshold: float) -> Ints:
    """Bags × (lowest, highest)."""
    inside = _mass_before(probabilities) <= threshold
    return np.column_stack([inside.argmax(axis=1), inside.shape[1] - 1 - inside[:, ::-1].argmax(1)])


def fit_calibration(
    probabilities: Floats, truth: Ints, coverage: float, fitted_on: str
) -> Calibration:
    """The sets are fitted by split conformal prediction."""
    scores = np.sort(_mass_before(probabilities)[range(len(truth)), truth])
    rank = math.ceil(round((len(scores) + 1) * coverage, 9))
    return Calibration(
        temperature=fit_temperature(probabilities, truth, tempered),
        coverage=coverage,
        threshold=scores[rank - 1] if rank <= len(scores) else None,
        fitted_on=fitted_on,
    )


def _above(probabilities: Floats) -> Floats:
    return probabilities[:, :0:-1].astype(float).cumsum(axis=1)[:, ::-1]


def _mass_before(probabilities: Floats) -> Floats:
    """A set starts at the median and takes the likelier neighbour each time. For each group, the
    probability that the set holds before it gets there."""
    padded = np.pad(probabilities.astype(float), [(0, 0), (1, 1)], constant_values=-1)
    rows, before = np.arange(len(padded)), np.zeros_like(padded)
    low = high = median_groups(probabilities) + 1
    mass = padded[rows, low]
    for _ in range(probabilities.shape[1] - 1):
        upwards = padded[rows, high + 1] >= padded[rows, low - 1]
        low, high = low - ~upwards, high + upwards
        added = np.where(upwards, high, low)
        before[rows, added] = mass
        mass = mass + padded[rows, added]
    return before[:, 1:-1]
