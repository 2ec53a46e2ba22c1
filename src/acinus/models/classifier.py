"""A tile classifier or a U-Net ready to run, whichever runner is behind it."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass

import numpy as np

from acinus.errors import ModelError
from acinus.models.calibration import softened
from acinus.models.familiarity import Spread
from acinus.models.patterns_part import Network
from acinus.models.runner import CPU_BATCH_PIXELS, Runner, run_checked, tile_inputs
from acinus.units import Floats, Rgb


@dataclass(frozen=True)
class Classifier:
    network: Network
    classes: tuple[str, ...]
    run: Runner
    batch_pixels: int = CPU_BATCH_PIXELS
    for_one_core: int | None = None
    """So many tiles run in the calling thread alone, if the runner works that way."""
    _: KW_ONLY
    temperature: float | None = None
    spread: Spread | None = None

    @property
    def batch_size(self) -> int:
        return max(1, self.batch_pixels // self.network.window_px**2)

    def __call__(self, windows: Sequence[Rgb], stains: Sequence[Floats | None]) -> Floats:
        """Class probabilities of each window. A U-Net's are the mean over its cell."""
        return self.maps(windows, stains, 1)[:, 0, 0]

    def maps(self, windows: Sequence[Rgb], stains: Sequence[Floats | None], side: int) -> Floats:
        """Windows × side × side × classes, for the cell in each window's middle."""
        return self.maps_and_distances(windows, stains, side)[0]

    def maps_and_distances(
        self, windows: Sequence[Rgb], stains: Sequence[Floats | None], side: int
    ) -> tuple[Floats, Floats]:
        """Also each window's distance from the training tissue: NaN where there is no check."""
        shapes: dict[str, tuple[int, ...]] = {"probabilities": (len(windows), len(self.classes))}
        shapes |= {"textures": (len(windows),)} if self.spread else {}
        found = run_checked(self.run, tile_inputs(windows, stains, self.network.stain), **shapes)
        maps = self._on_cells(found["probabilities"], side)
        if not self.spread:
            return maps, np.full(len(windows), np.nan)
        return maps, self.spread.distances(found["textures"])

    def textures(self, windows: Sequence[Rgb], stains: Sequence[Floats | None]) -> Floats:
        """What the familiarity check is fitted on."""
        inputs = tile_inputs(windows, stains, self.network.stain)
        return run_checked(self.run, inputs, textures=(len(windows),))["textures"]

    def _on_cells(self, found: Floats, side: int) -> Floats:
        network = self.network
        if found.ndim != (4 if network.decoder else 2):
            raise ModelError("The model's network does not fit its card's mode.")
        if self.temperature:
            found = softened(found, self.temperature)
        if not network.decoder:
            return np.broadcast_to(found[:, None, None], (len(found), side, side, found.shape[1]))
        import cv2  # slow to load, and a process that only reads cards needs none

        size = found.shape[-1]
        halo = round(network.halo_px * size / network.window_px)
        cells = found[..., halo : size - halo, halo : size - halo].transpose(0, 2, 3, 1)
        method = cv2.INTER_AREA if side < cells.shape[1] else cv2.INTER_LINEAR
        return np.array([cv2.resize(cell, (side, side), interpolation=method) for cell in cells])
