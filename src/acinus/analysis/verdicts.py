"""Which tissue turns out, as its windows are read, to be blurred or unreadable."""

from dataclasses import replace
from itertools import product

import cv2
import numpy as np

from acinus.analysis.windows import Windows, tissue_shares, well_filled
from acinus.slides.morphology import grow
from acinus.slides.quality import MIN_SHARPNESS, sharpness
from acinus.slides.reader import Region
from acinus.slides.tissue import Kind, TissueMap


class Verdicts:
    """Each cell of `windows` is judged in `parts` × `parts` squares, each with the cell's halo."""

    def __init__(self, tissue: TissueMap, windows: Windows, parts: int = 1) -> None:
        self._tissue, self._windows, self._parts = tissue, windows, parts
        self._part_um = windows.cell_um / parts
        shares = tissue_shares(tissue, self._part_um) if parts > 1 else windows.shares
        margins = np.multiply(windows.shares.shape, parts) - shares.shape
        self._shares = np.pad(shares, [(0, max(0, margin)) for margin in margins])
        self._judged = well_filled(self._shares)
        self._kinds = np.full(self._shares.shape, Kind.TISSUE, np.uint8)
        self._sharpnesses: list[float] = []

    def usable(self, index: int, window: Region) -> bool:
        """Judge a window, and tell whether any of its tissue can be scored."""
        windows, step = self._windows, self._part_um / self._windows.mpp
        side, usable = round(windows.size - (self._parts - 1) * step), False
        for part in product(range(self._parts), repeat=2):
            place = tuple(windows.cells[index] * self._parts + part)
            box = tuple(slice(round(at * step), round(at * step) + side) for at in part)
            if self._parts > 1 and not self._shares[place]:
                continue
            if window.unread is not None and window.unread[box].any():
                self._kinds[place] = Kind.UNREAD
            elif not self._judged[place]:
                usable = True
            elif (focus := sharpness(window.pixels[box], windows.mpp)) < MIN_SHARPNESS:
                self._kinds[place] = Kind.BLUR
            else:
                self._sharpnesses.append(focus)
                usable = True
        return usable

    @property
    def sharpness(self) -> float | None:
        """The median over what was scored."""
        return round(float(np.median(self._sharpnesses)), 3) if self._sharpnesses else None

    def applied(self) -> TissueMap:
        tissue, kinds = self._tissue, self._kinds
        if (kinds == Kind.TISSUE).all():
            return tissue
        # An edge square with no scored neighbour shares the fate of those beside it.
        stranded = ~self._judged & ~grow(self._judged & (kinds == Kind.TISSUE), 1)
        kinds = np.where(stranded, cv2.dilate(kinds, np.ones((3, 3), np.uint8)), kinds)
        rows, columns = (
            ((np.arange(side) + 0.5) * tissue.mpp / self._part_um).astype(int).clip(max=last)
            for side, last in zip(tissue.kinds.shape, np.subtract(kinds.shape, 1), strict=True)
        )
        found = np.where(tissue.kinds == Kind.TISSUE, kinds[np.ix_(rows, columns)], tissue.kinds)
        return replace(tissue, kinds=found)
