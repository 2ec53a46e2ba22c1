"""What a file format must offer to be read as a slide."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from acinus.units import Rgb

MAX_COORDINATE = 10**8
"""No slide reaches this far."""
MIN_TILE_PX = 256
"""Thinner strips are read several at a time."""


@dataclass(frozen=True)
class Level:
    """One level of the pyramid, and the tiles in which it is stored."""

    width: int
    height: int
    tile_width: int
    tile_height: int
    downsample: tuple[float, float] = (1.0, 1.0)
    """Slide pixels per pixel of this level, across and down."""
    reductions: tuple[int, ...] = (1,)
    """Factors by which the decoder itself can shrink a tile, for less than a full decode costs."""


class Source(Protocol):
    format: str
    levels: Sequence[Level]
    mpp: tuple[float, float] | None
    """Across and down, as recorded: not yet checked."""
    origin: tuple[int, int]
    """Where the scanned area starts in OpenSlide's coordinates."""

    def decode(self, level: int, column: int, row: int, reduction: int) -> Rgb:
        """One stored tile, or UnreadableError. Called from several threads at once."""

    def close(self) -> None: ...
