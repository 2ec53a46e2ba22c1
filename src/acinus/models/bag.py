"""A slide's tiles as features, and the one order in which a grader reads them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from acinus.units import Floats, Ints, Mask

GATE_Z = 2.0
MAD_TO_SIGMA = 1.4826


@dataclass(frozen=True, eq=False)
class Bag:
    features: Floats
    """Tiles × width."""
    coords: Floats | Ints
    """Each tile's x and y, in any unit."""
    sharpness: Floats | None = None
    """Each tile's Laplacian variance."""


def gated(bag: Bag, max_sharpness: float) -> Mask:
    """PathOS's artefact gate: tiles that are blurred, and whose embedding is of an odd length."""
    assert bag.sharpness is not None
    norms = _norms(bag)
    deviations = np.abs(norms - np.median(norms))
    odd = deviations > GATE_Z * MAD_TO_SIGMA * np.median(deviations)
    return odd & (bag.sharpness < max_sharpness)


def reading_order(bags: Sequence[Bag], gate: float | None) -> tuple[Floats, Ints]:
    """The features of one or more slides, and the rows of them that pass the gate.

    Tiles go by their coordinates and slides by their content, so the order given plays no part.
    """
    own = []
    for bag in bags:
        order = np.lexsort((_norms(bag), *bag.coords.T))
        own.append((bag.features, order if gate is None else order[~gated(bag, gate)[order]]))
    if len(own) == 1:
        return own[0]
    own.sort(key=lambda pair: (len(pair[1]), pair[0][pair[1][:64]].tobytes()))
    features = np.concatenate([rows[order] for rows, order in own])
    return features, np.arange(len(features))


def laid_out(order: Ints, aggregator: str) -> Ints:
    """As a grid. TransMIL wants a square, and fills it up with the first tiles."""
    side = math.isqrt(len(order) - 1) + 1
    return np.resize(order, (side, side)) if aggregator == "transmil" else order[None]


def _norms(bag: Bag) -> Floats:
    return np.sqrt(np.einsum("nd,nd->n", bag.features, bag.features, dtype=np.float64))
