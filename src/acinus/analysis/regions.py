"""The outlines that exports draw: tissue, patterns, and what was left out."""

from collections.abc import Iterator, Sequence

from acinus.analysis.foci import Foci
from acinus.analysis.measure import MappedPiece
from acinus.analysis.outlines import outline
from acinus.analysis.result import Region
from acinus.clinical.patterns import PATTERNS
from acinus.slides.morphology import Patch, patches
from acinus.slides.tissue import EXCLUDED, MIN_PIECE_MM2, Kind, TissueMap
from acinus.units import area_mm2, area_px


def trace_regions(
    tissue: TissueMap, pieces: Sequence[MappedPiece], foci: Sequence[Foci]
) -> Iterator[Region]:
    def region(kind: str, patch: Patch, piece: int | None) -> Region:
        area = round(area_mm2(patch.mask, tissue.mpp), 6)
        polygons = outline(patch, tissue.downsample)
        return Region.model_validate(
            {"kind": kind, "piece": piece, "area_mm2": area, "polygons": polygons}
        )

    for piece, found in zip(pieces, foci, strict=True):
        kinds = piece.kinds
        yield region("tissue", Patch(piece.patch.box, kinds >= Kind.TISSUE), piece.number)
        masks = {f"gleason{pattern}": found.patterns == pattern for pattern in PATTERNS}
        masks |= {kind.name.lower(): kinds == kind for kind in EXCLUDED}
        for name, mask in masks.items():
            yield from (region(name, p.within(piece.patch), piece.number) for p in patches(mask))
    for kind in (Kind.MARK, Kind.BLACK):
        for mark in patches(tissue.kinds == kind, area_px(MIN_PIECE_MM2, tissue.mpp)):
            yield region(kind.name.lower(), mark, None)
