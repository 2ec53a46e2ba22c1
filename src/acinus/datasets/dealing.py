"""Dealing whole groups into parts that each hold their share of every class."""

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np

from acinus.datasets.manifest import Sample
from acinus.units import Floats


def deal[Part](
    groups: Mapping[str, Sequence[Sample]],
    shares: Mapping[Part, float],
    seed: int,
    complete: Part | None = None,
) -> dict[str, Part]:
    """Give each group, the largest first, to the part that most lacks its classes.

    The part named `complete` then takes any class that it still lacks from the first part.
    """
    if not groups:
        return {}
    names = list(groups)
    tallies = [Counter(map(_stratum, groups[name])) for name in names]
    strata = sorted({stratum for tally in tallies for stratum in tally})
    counts = np.array([[tally[stratum] for stratum in strata] for tally in tallies], float)
    counts /= counts.sum(axis=0)
    parts = [part for part, share in shares.items() if share]
    wanted = np.array([shares[part] for part in parts])[:, None]
    held = np.zeros((len(parts), len(strata)))
    hands: list[list[int]] = [[] for _ in parts]
    shuffled = np.random.default_rng(seed).permutation(len(names))
    for row in shuffled[np.argsort(-counts.max(axis=1)[shuffled], kind="stable")]:
        # The part that would be least full halfway through taking the group.
        part = int(np.argmin((held + counts[row] / 2) / wanted @ counts[row]))
        held[part] += counts[row]
        hands[part].append(row)
    if complete in parts:
        _give_every_class(hands[0], hands[parts.index(complete)], counts)
    for hand in hands:
        if not hand and len(fullest := max(hands, key=len)) > 1:
            hand.append(fullest.pop())
    return {names[row]: part for part, hand in zip(parts, hands, strict=True) for row in hand}


def _give_every_class(train: list[int], test: list[int], counts: Floats) -> None:
    """A class of a few large groups would else be missing from the test side, and go unscored."""
    for stratum in range(counts.shape[1]):
        holders = (counts[train] > 0).sum(axis=0)
        spare = [r for r in train if counts[r, stratum] and (holders[counts[r] > 0] > 1).all()]
        if spare and len(train) > len(test) + 1 and not counts[test, stratum].any():
            test.append(min(spare, key=lambda row: counts[row].sum()))
            train.remove(test[-1])


def _stratum(sample: Sample) -> str:
    """A slide goes by grade and centre, since a centre can predict the grade."""
    return sample.stratum or sample.label or f"{sample.grade_group} {sample.centre}"
