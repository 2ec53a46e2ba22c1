"""Confidence intervals that respect patients and slides."""

from collections.abc import Callable, Sequence

import numpy as np

from acinus.models.card import Figure
from acinus.units import Ints

DRAWS = 1000


def with_interval(
    name: str, metric: Callable[[Ints], float | None], groups: Sequence[str], seed: int = 0
) -> Figure:
    """`metric` of all rows, with a 95% interval from resampling whole groups.

    `metric` takes row numbers. There is no interval where it is undefined in over a tenth of the
    draws: the figure then rests on a group or two.
    """
    _, group_of_row, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    rows, rng = np.arange(len(groups)), np.random.default_rng(seed)
    value = metric(rows)
    if value is None or len(sizes) < 2:
        return Figure(name=name, value=value)
    times_drawn = rng.multinomial(len(sizes), np.full(len(sizes), 1 / len(sizes)), DRAWS)
    draws = [metric(rows.repeat(times[group_of_row])) for times in times_drawn]
    defined = [draw for draw in draws if draw is not None]
    if len(defined) < 0.9 * DRAWS:
        return Figure(name=name, value=round(value, 4))
    low, high = np.percentile(defined, [2.5, 97.5]).round(4)
    return Figure(name=name, value=round(value, 4), low=low, high=high)
