"""Which of a slide's tissue is unlike what the model learnt from."""

from collections.abc import Sequence

import numpy as np

from acinus.analysis.result import Heat, Unfamiliar
from acinus.analysis.sweep import Feed
from acinus.slides.tissue import TissueMap
from acinus.units import Mpp

MOSTLY = 0.5
MIN_PIECE_MM2 = 0.5
"""A crumb holds a few windows, which may all be odd by chance."""


def find_unfamiliar(tissue: TissueMap, feeds: Sequence[Feed], slide_mpp: Mpp) -> dict[str, object]:
    """The fields of an `Analysis`. Of several parts, the map is by the one that knows the least."""
    found = [own for feed in feeds if (own := _judged(tissue, feed, slide_mpp))]
    if not found:
        return {}
    worst, heat = max(found, key=lambda own: own[0].share)
    pieces = tuple(sorted({number for own, _ in found for number in own.pieces}))
    return {"unfamiliar": Unfamiliar(share=worst.share, pieces=pieces), "unfamiliar_map": heat}


def _judged(tissue: TissueMap, feed: Feed, slide_mpp: Mpp) -> tuple[Unfamiliar, Heat] | None:
    """Windows that are mostly glass are far from any training tile, so the fuller ones decide."""
    windows, distances = feed.windows, feed.distances
    shares = windows.shares[*windows.cells.T] * np.isfinite(distances)
    judged = shares > MOSTLY * shares.max(initial=0)
    if not judged.any():
        return None
    far, areas = distances[judged] > 1, shares[judged] * (windows.cell_um / 1000) ** 2
    centres = ((windows.cells[judged] + 0.5) * windows.cell_um / tissue.mpp).astype(int)
    pieces = []
    for number, piece in enumerate(tissue.pieces, 1):
        places = centres - piece.corner[::-1]
        own = np.flatnonzero(((places >= 0) & (places < piece.mask.shape)).all(axis=1))
        own = own[piece.mask[*places[own].T]]
        if (area := areas[own].sum()) >= MIN_PIECE_MM2 and areas[own] @ far[own] > MOSTLY * area:
            pieces.append(number)
    cells = np.column_stack([windows.cells[judged, ::-1], distances[judged].astype(float).round(2)])
    return (
        Unfamiliar(share=round(float(areas @ far / areas.sum()), 3), pieces=tuple(pieces)),
        Heat(size_px=windows.cell_um / slide_mpp, cells=cells[far].tolist()),
    )
