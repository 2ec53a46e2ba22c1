"""The squares of tissue that a network reads, on a grid from the slide's corner."""

from dataclasses import dataclass

import numpy as np

from acinus.slides.macenko import fit_macenko
from acinus.slides.morphology import grow
from acinus.slides.slide import Slide
from acinus.slides.tiles import cell_shares
from acinus.slides.tissue import Kind, TissueMap
from acinus.units import Floats, Ints, Mask, Mpp, TilePixels

MIN_CELL_TISSUE = 0.15
STAIN_SAMPLE_WINDOWS = 48


@dataclass(frozen=True)
class Windows:
    """One window centred on each chosen cell."""

    cell_um: float
    shares: Floats
    """Rows × columns: the tissue in each cell."""
    cells: Ints
    """Row and column of each window."""
    corners: Floats
    """x and y of each window, in slide pixels."""
    size: TilePixels
    mpp: Mpp

    def __len__(self) -> int:
        return len(self.cells)


def tissue_shares(tissue: TissueMap, cell_um: float) -> Floats:
    return cell_shares(tissue.kinds == Kind.TISSUE, cell_um / tissue.mpp)


def well_filled(shares: Floats, least: float = MIN_CELL_TISSUE) -> Mask:
    """Cells with enough in them, and those with less where no such cell is beside them."""
    chosen = shares >= least
    return chosen | ((shares > 0) & ~grow(chosen, 1))


def windows_on(
    slide: Slide, shares: Floats, chosen: Mask, size: int, stride: int, mpp: Mpp
) -> Windows:
    cells = np.argwhere(chosen)
    corners = ((cells[:, ::-1] + 0.5) * (stride * mpp) - size * mpp / 2) / slide.mpp
    return Windows(stride * mpp, shares, cells, corners, TilePixels(size), mpp)


def plan_windows(
    slide: Slide, tissue: TissueMap, size: int, stride: int, mpp: Mpp, *, edges: bool = False
) -> Windows:
    """With `edges`, every cell that holds any tissue is read."""
    shares = tissue_shares(tissue, stride * mpp)
    return windows_on(
        slide, shares, shares > 0 if edges else well_filled(shares), size, stride, mpp
    )


def fit_stain(slide: Slide, windows: Windows, stain: str) -> Floats | None:
    """From windows spread over the slide, preferring those without glass or pen."""
    if stain == "none" or not len(windows):
        return None
    shares = windows.shares[*windows.cells.T]
    full = windows.corners[shares >= np.median(shares)]
    spread = full[:: -(-len(full) // STAIN_SAMPLE_WINDOWS)]
    sample = slide.read_tiles(spread, windows.size, windows.mpp)
    return fit_macenko((own.pixels[::2, ::2] for _, own in sample if own.unread is None), stain)
