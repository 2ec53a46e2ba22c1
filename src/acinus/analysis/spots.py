"""Suspicious spots, in the order in which a reader should visit them."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from acinus.analysis.foci import Candidate, Foci
from acinus.analysis.measure import MappedPiece
from acinus.analysis.outlines import outline
from acinus.analysis.result import Piece, Spot, Tumour
from acinus.clinical.gleason import grade_tumour
from acinus.units import area_mm2


def rank_spots(
    pieces: Sequence[tuple[MappedPiece, Foci, Piece]], slide_tumour: Tumour | None
) -> tuple[Spot, ...]:
    """First those that would raise the group, then the most confident, then the largest."""
    spots = [
        _spot(mapped, candidate, piece.tumour, slide_tumour)
        for mapped, foci, piece in pieces
        for candidate in foci.candidates
    ]
    spots.sort(key=lambda spot: (spot.raises_group, spot.confidence, spot.area_mm2), reverse=True)
    return tuple(spot.model_copy(update={"rank": rank}) for rank, spot in enumerate(spots, 1))


def _spot(piece: MappedPiece, found: Candidate, *tumours: Tumour | None) -> Spot:
    patch, downsample = found.patch.within(piece.patch), piece.tissue.downsample
    pixels = np.argwhere(patch.mask)[:, ::-1]
    # The pixel nearest the middle, which for a curved spot may itself lie outside.
    middle = pixels[np.linalg.norm(pixels - pixels.mean(axis=0), axis=1).argmin()]
    area = area_mm2(patch.mask, piece.tissue.mpp)
    return Spot(
        rank=0,
        piece=piece.number,
        centre=((middle + patch.corner + 0.5) * downsample).round(1).tolist(),
        pattern=found.pattern,
        confidence=round(found.confidence, 3),
        area_mm2=round(area, 6),
        raises_group=any(_would_raise(tumour, found.pattern, area) for tumour in tumours),
        polygons=outline(patch, downsample),
    )


def _would_raise(tumour: Tumour | None, pattern: int, area: float) -> bool:
    if tumour is None:
        return True
    areas = defaultdict(float, tumour.pattern_mm2)
    areas[pattern] += area
    grade = grade_tumour(areas)
    return grade is not None and grade.score.group > tumour.grade_group
