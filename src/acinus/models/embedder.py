"""An encoder ready to run, whichever runner is behind it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

from acinus.models.features import Embedding
from acinus.models.runner import CPU_BATCH_PIXELS, Runner, run_checked, tile_inputs
from acinus.units import Floats, Rgb


@dataclass(frozen=True)
class Embedder:
    embedding: Embedding
    run: Runner
    batch_pixels: int = CPU_BATCH_PIXELS
    for_one_core: int | None = None
    """So many tiles run in the calling thread alone, if the runner works that way."""

    @property
    def batch_size(self) -> int:
        return max(1, self.batch_pixels // self.embedding.encoder.input_px**2)

    def in_batches_of(self, tiles: int) -> Self:
        return replace(self, batch_pixels=tiles * self.embedding.encoder.input_px**2)

    def __call__(self, tiles: Sequence[Rgb], stains: Sequence[Floats | None]) -> Floats:
        inputs = tile_inputs(tiles, stains, self.embedding.stain)
        return run_checked(self.run, inputs, features=(len(tiles), self.embedding.width))[
            "features"
        ]
