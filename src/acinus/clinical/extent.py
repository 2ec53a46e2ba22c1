"""Tumour length along a core, given both ways for discontinuous tumour."""

import math
from collections.abc import Iterable
from dataclasses import dataclass


@dataclass(frozen=True)
class Extent:
    summed_mm: float
    """Foci added up, with side-by-side foci counted once."""
    end_to_end_mm: float
    """From the first focus to the last, with the benign gaps."""


def tumour_extent(spans_mm: Iterable[tuple[float, float]]) -> Extent:
    """Each span is where one focus starts and ends along the core's axis."""
    spans = sorted(spans_mm)
    summed, reached = 0.0, -math.inf
    for start, end in spans:
        summed += max(0.0, end - max(start, reached))
        reached = max(reached, end)
    return Extent(summed, reached - spans[0][0] if spans else 0.0)
