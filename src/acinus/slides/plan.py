"""Choosing the level and size of a read, before any pixel is touched."""

from collections.abc import Sequence
from dataclasses import dataclass

from acinus.slides.source import Level
from acinus.units import Mpp, TilePixels

NEAR_ENOUGH = 1.02
"""A level this little coarser than wanted still serves: the next one has four times the pixels."""


@dataclass(frozen=True)
class ReadPlan:
    """How to read a rectangle of tissue at a wanted scale. Pairs are (across, down)."""

    level: int
    reduction: int
    downsample: tuple[float, float]
    """Slide pixels per decoded pixel."""
    decoded_size: tuple[int, int]
    size: tuple[TilePixels, TilePixels]


def plan_read(
    levels: Sequence[Level], slide_mpp: Mpp, wanted: Mpp, size: tuple[TilePixels, TilePixels]
) -> ReadPlan:
    """Pick the coarsest level, then the strongest reduction, that needs no upsampling."""
    scale = wanted / slide_mpp
    serving = (
        (index, reduction)
        for index, level in enumerate(levels)
        for reduction in level.reductions
        if max(level.downsample) * reduction <= scale * NEAR_ENOUGH
    )
    index, reduction = max(serving, default=(0, 1))
    across, down = (factor * reduction for factor in levels[index].downsample)
    decoded = max(1, round(size[0] * scale / across)), max(1, round(size[1] * scale / down))
    return ReadPlan(index, reduction, (across, down), decoded, size)
