"""A tile classifier ready to run, whichever runner is behind it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from acinus.errors import ModelError
from acinus.models.card import Network
from acinus.models.runner import Runner
from acinus.units import Floats, Rgb

CPU_BATCH_PIXELS, GPU_BATCH_PIXELS = 2**18, 2**22


@dataclass(frozen=True)
class Classifier:
    network: Network
    classes: tuple[str, ...]
    run: Runner
    batch_pixels: int = CPU_BATCH_PIXELS

    @property
    def batch_size(self) -> int:
        return max(1, self.batch_pixels // self.network.window_px**2)

    def __call__(self, windows: Sequence[Rgb], stains: Sequence[Floats | None]) -> Floats:
        """Class probabilities of each window. `stains` hold their slides' Macenko matrices."""
        inputs = {"tiles": np.stack(windows)}
        if self.network.stain == "macenko":
            inputs["stain"] = np.array(stains, np.float32)
        try:
            found = self.run(inputs)["probabilities"]
        except Exception as error:  # the runners' errors share no base class
            raise ModelError(f"The model's network does not fit its card: {error}") from error
        if found.shape != (len(windows), len(self.classes)) or not np.isfinite(found).all():
            raise ModelError("The model's network does not give one probability for each class.")
        return found
