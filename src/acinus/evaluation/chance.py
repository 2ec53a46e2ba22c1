"""The randomisation test: could chance alone give this accuracy?"""

from typing import Literal

import numpy as np

from acinus.evaluation.scored import Scored
from acinus.records import Record
from acinus.units import Ints

type Shuffle = Literal["groups", "tiles"]
SHUFFLES = 10_000
TILES_A_GROUP = 64


class Chance(Record):
    shuffled: Shuffle
    shuffles: int
    observed: float
    """The accuracy. Where groups are shuffled, each of them weighs the same in it."""
    expected: float
    """Its mean over the shuffles."""
    p_value: float


def against_chance(scored: Scored, shuffle: Shuffle = "groups", seed: int = 0) -> Chance:
    """p = (b + 1) / (n + 1), where b of n shuffles do at least as well as the real labels."""
    rng = np.random.default_rng(seed)
    if shuffle == "tiles" or scored.group_count == len(scored.samples):
        hits, among = int((scored.truth == scored.called).sum()), len(scored.samples)
        null = _hits_by_tile(scored, rng)
    else:
        rows = _stand_ins(scored.groups, rng)
        truth, called = scored.truth[rows].astype(np.uint8), scored.called[rows].astype(np.uint8)
        hits, among = int(np.count_nonzero(truth == called)), truth.size
        orders = (rng.permutation(len(rows)) for _ in range(SHUFFLES))
        null = np.array([np.count_nonzero(truth.take(order, 0) == called) for order in orders])
    return Chance(
        shuffled=shuffle,
        shuffles=SHUFFLES,
        observed=round(hits / among, 6),
        expected=round(null.mean() / among, 6),
        p_value=(np.count_nonzero(null >= hits) + 1) / (SHUFFLES + 1),
    )


def _hits_by_tile(scored: Scored, rng: np.random.Generator) -> Ints:
    """A shuffle deals the labels out among the calls, so its table can be drawn cell by cell."""
    classes = len(scored.scale.classes)
    left = np.tile(np.bincount(scored.truth, minlength=classes)[:, None], SHUFFLES)
    hits = np.zeros(SHUFFLES, int)
    for call, size in enumerate(np.bincount(scored.called, minlength=classes)):
        places, later = np.full(SHUFFLES, size), left.sum(axis=0)
        for label in range(classes):
            later -= left[label]
            dealt = rng.hypergeometric(left[label], later, places)
            left[label] -= dealt
            places -= dealt
            hits += dealt * (label == call)
    return hits


def _stand_ins(groups: Ints, rng: np.random.Generator) -> Ints:
    """Equally many rows of each group, so that any two groups can swap their labels.

    They are evenly spaced and keep their order, and with it the likeness of neighbouring tiles. A
    random start keeps a table that is sorted by label from lining the groups' labels up.
    """
    sizes, order = np.bincount(groups)[:, None], np.argsort(groups, kind="stable")
    count = min(TILES_A_GROUP, int(sizes.max()))
    places = (np.arange(count) / count + rng.random(sizes.shape)) * sizes
    return order[np.cumsum(sizes)[:, None] - sizes + places.astype(int) % sizes]
