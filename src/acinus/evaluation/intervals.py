"""Confidence intervals that respect patients and slides: a bootstrap over groups."""

from collections.abc import Sequence

import numpy as np

from acinus.evaluation.metrics import metrics_of
from acinus.evaluation.scored import Scored
from acinus.records import Record
from acinus.threads import in_order
from acinus.units import Floats
from acinus.wording import count

DRAWS = 2000
MIN_DEFINED = 0.9
LEAST_GROUPS, FEW_GROUPS = 3, 12
_BLOCK_VALUES = 2**19
"""Samples × draws that are worked on at once: few enough to stay in the processor's cache."""


class Estimate(Record):
    value: float | None
    """None is "not defined", as for a class that the data lacks."""
    low: float | None = None
    high: float | None = None


def resample(sets: Sequence[Scored], seed: int, draws: int = DRAWS) -> list[dict[str, Floats]]:
    """Each set's metrics: first as they are, then in each draw. All sets share their draws."""
    groups, metrics = sets[0].group_count, list(map(metrics_of, sets))
    width = max(8, _BLOCK_VALUES // len(sets[0].samples))
    rng = np.random.default_rng(seed)

    def drawn(size: int) -> Floats:
        picks = rng.integers(groups, size=(size, groups)) * size + np.arange(size)[:, None]
        return np.bincount(picks.ravel(), minlength=groups * size).reshape(groups, size) * 1.0

    def measure(weights: Floats) -> list[dict[str, Floats]]:
        return [measured(weights) for measured in metrics]

    counts = (min(width, draws - start) for start in range(0, draws, width))
    blocks = [measure(np.ones((groups, 1))), *in_order(measure, map(drawn, counts))]
    return [
        {name: np.concatenate([block[name] for block in own]) for name in own[0]}
        for own in zip(*blocks, strict=True)
    ]


def estimate(values: Floats, groups: int) -> Estimate:
    """The first value, with the middle 95% of the others.

    There is no interval where over a tenth of the draws leave the figure undefined: it then rests
    on a group or two.
    """
    value, draws = values[0], values[1:]
    if not np.isfinite(value):
        return Estimate(value=None)
    defined = draws[np.isfinite(draws)]
    if groups < LEAST_GROUPS or len(defined) < max(1, MIN_DEFINED * len(draws)):
        return Estimate(value=round(value, 6))
    low, high = np.percentile(defined, [2.5, 97.5]).round(6)
    return Estimate(value=round(value, 6), low=low, high=high)


def interval_cautions(groups: int) -> list[str]:
    only = f"The figures rest on only {count(groups, 'group')}"
    if groups < LEAST_GROUPS:
        return [f"{only}, so they have no intervals, and may be far from the truth."]
    return [f"{only}, so the intervals are too narrow."] * (groups <= FEW_GROUPS)


def estimates(scored: Scored, seed: int = 0, draws: int = DRAWS) -> dict[str, Estimate]:
    [found] = resample([scored], seed, draws)
    return {name: estimate(values, scored.group_count) for name, values in found.items()}
