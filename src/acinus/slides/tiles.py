"""Tiles as coordinates, on one grid across the whole slide."""

from dataclasses import dataclass

import cv2
import numpy as np

from acinus.slides.slide import Slide
from acinus.slides.tissue import Kind, TissueMap, find_tissue
from acinus.units import Floats, Ints, Mask, Mpp, TilePixels


@dataclass(frozen=True)
class Tiles:
    corners: Ints
    """x and y of each tile's top left corner, in slide pixels."""
    size: TilePixels
    mpp: Mpp
    tissue_shares: Floats


def tile_slide(
    slide: Slide,
    size: int = 256,
    mpp: float = 0.5,
    *,
    min_tissue: float = 0.15,
    tissue: TissueMap | None = None,
) -> Tiles:
    """The tiles of which more than `min_tissue` is tissue without pen or folds."""
    tissue = tissue or find_tissue(slide)
    shares = cell_shares(tissue.kinds == Kind.TISSUE, size * mpp / tissue.mpp)
    chosen = shares > min_tissue
    corners = np.rint(np.argwhere(chosen)[:, ::-1] * size * mpp / slide.mpp).astype(np.int64)
    return Tiles(corners, TilePixels(size), Mpp(mpp), shares[chosen])


def cell_shares(mask: Mask, cell: float) -> Floats:
    """The share of each grid cell that a mask covers. `cell` is its side in the mask's pixels."""
    sums = cv2.integral(mask.view(np.uint8))
    # Cells need not end on pixel edges, so the running sums are interpolated along each axis.
    for side in mask.shape:
        edges = np.minimum(np.arange(np.ceil(side / cell) + 1) * cell, side)
        before = np.minimum(edges.astype(int), side - 1)
        at_edges = sums[before] + (edges - before)[:, None] * (sums[before + 1] - sums[before])
        sums = np.diff(at_edges, axis=0).T
    return (sums / cell**2).round(6)
