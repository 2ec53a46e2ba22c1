"""Grading and measuring each tissue piece, and the slide as their sum."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import cv2
import numpy as np

from acinus.analysis.axis import Axis, find_axis, span
from acinus.analysis.foci import Foci, find_foci
from acinus.analysis.pattern_map import PatternMap
from acinus.analysis.result import Focus, Piece, Tumour
from acinus.clinical.extent import Extent, tumour_extent
from acinus.clinical.gleason import grade_tumour
from acinus.clinical.patterns import PATTERNS
from acinus.models.patterns_part import MinimumFocus
from acinus.slides.morphology import Patch, patches
from acinus.slides.tissue import Kind, TissueMap
from acinus.units import Bytes, Mask, area_mm2, area_px

MAX_CORE_WIDTH_MM = 1.25
MIN_CORE_MM2 = 0.5
MAX_STRAY_SHARE = 0.05


@dataclass(frozen=True)
class MappedPiece:
    """A piece with its axis and probabilities: all that does not depend on the minimum focus."""

    number: int
    tissue: TissueMap
    patch: Patch
    axis: Axis
    probabilities: Bytes
    speck_mm2: float

    @cached_property
    def kinds(self) -> Bytes:
        return np.where(self.patch.mask, self.tissue.kinds[self.patch.box], np.uint8(Kind.GLASS))

    @cached_property
    def scorable(self) -> Mask:
        return self.kinds == Kind.TISSUE

    @cached_property
    def core_shaped(self) -> bool:
        """Cores that lie side by side may be joined across a crack, and then overlap in length."""
        axis, mpp = self.axis, self.tissue.mpp
        parts = patches(self.kinds >= Kind.TISSUE, area_px(MIN_CORE_MM2, mpp))
        lengths = sum(float(np.ptp(axis.positions[part.box][part.mask])) for part in parts)
        return (
            axis.width * mpp <= 1000 * MAX_CORE_WIDTH_MM
            and axis.stray_share <= MAX_STRAY_SHARE
            and lengths <= 1.25 * axis.length
        )

    def foci(self, rule: MinimumFocus) -> Foci:
        found = find_foci(self.probabilities, self.scorable, mpp := self.tissue.mpp, rule)
        spots = [own for own in found.candidates if area_mm2(own.patch.mask, mpp) >= self.speck_mm2]
        return replace(found, candidates=spots)

    def cancer_probability(self, rule: MinimumFocus) -> float:
        """The highest mean over the tissue in any square of the minimum focus's area."""
        side = max(1, round(1000 * rule.area_mm2**0.5 / self.tissue.mpp))
        cancer = np.where(self.scorable, 255 - self.probabilities[..., 0], np.uint8(0))
        sums, counts = (
            cv2.boxFilter(v, cv2.CV_32S, (side, side), None, (-1, -1), False, cv2.BORDER_CONSTANT)
            for v in (cancer, self.scorable.view(np.uint8))
        )
        filled = counts >= max(1, counts.max() / 2)
        return float((sums[filled] / counts[filled]).max(initial=0)) / 255


def map_pieces(tissue: TissueMap, patterns: PatternMap) -> list[MappedPiece]:
    return [
        MappedPiece(
            number,
            tissue,
            patch,
            find_axis(patch.mask),
            patterns.on(patch.box, tissue.mpp),
            patterns.speck_mm2,
        )
        for number, patch in enumerate(tissue.pieces, 1)
    ]


def measure_piece(piece: MappedPiece, foci: Foci, known: Sequence[int] = PATTERNS) -> Piece:
    """`known` are the patterns that the model can tell."""
    mpp, axis = piece.tissue.mpp, piece.axis
    mm = mpp / 1000
    spans = []
    for focus in foci.scored:
        start, end = np.clip(span(axis.positions[focus.box][focus.mask]), 0, axis.length) * mm
        area = area_mm2(focus.mask, mpp)
        spans.append(Focus(start_mm=round(start, 3), end_mm=round(end, 3), area_mm2=round(area, 5)))
    areas = {p: area_mm2(foci.patterns == p, mpp) for p in known}
    extent = tumour_extent((focus.start_mm, focus.end_mm) for focus in spans)
    line = (axis.line + piece.patch.corner) * piece.tissue.downsample
    return Piece(
        number=piece.number,
        length_mm=round(axis.length * mm, 3),
        width_mm=round(axis.width * mm, 3),
        area_mm2=round(area_mm2(piece.kinds >= Kind.TISSUE, mpp), 5),
        core_shaped=piece.core_shaped,
        axis=line.round(1).tolist(),
        tumour=_tumour(areas, extent),
        percent_involved=min(100, round(100 * extent.summed_mm / (axis.length * mm), 1)),
        foci=tuple(sorted(spans, key=lambda focus: focus.start_mm)),
    )


def pool_tumour(pieces: Iterable[Piece]) -> Tumour | None:
    """The slide's score is that of all its tumour together, by area."""
    tumours = [piece.tumour for piece in pieces if piece.tumour]
    areas: Counter[int] = Counter()
    for tumour in tumours:
        areas.update(tumour.pattern_mm2)
    extent = Extent(sum(t.summed_mm for t in tumours), sum(t.end_to_end_mm for t in tumours))
    return _tumour(areas, extent)


def _tumour(areas: Mapping[int, float], extent: Extent) -> Tumour | None:
    grade = grade_tumour(areas)
    if grade is None:
        return None
    return Tumour(
        gleason_score=str(grade.score),
        grade_group=grade.score.group,
        tie=grade.tie,
        borderline=grade.borderline,
        pattern_mm2={pattern: round(area, 6) for pattern, area in areas.items()},
        summed_mm=round(extent.summed_mm, 3),
        end_to_end_mm=round(extent.end_to_end_mm, 3),
    )
