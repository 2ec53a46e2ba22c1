"""A slide's status, and the reasons for which a person should look more closely."""

from collections.abc import Iterable, Iterator, Sequence

import shapely

from acinus.analysis.outlines import shape_of
from acinus.analysis.result import Analysis, Reason, Region, Status
from acinus.analysis.unfamiliar import MOSTLY
from acinus.clinical.gleason import MINOR_SHARE, groups_in_words
from acinus.clinical.patterns import PATTERNS
from acinus.slides.quality import SOFT_SHARPNESS

MAX_EXCLUDED_SHARE = 0.10
"""With more of its tissue unscored, a slide is never called benign."""
NOTABLE_EXCLUDED_SHARE = 0.02
MAX_SCALE_DIFFERENCE = 0.05
NOTABLE_UPSAMPLING = 1.25
NOTABLE_MARK_MM2 = 0.15
TOUCHING_UM = 40
WIDE_SET = 2
"""Between the ends of a grader's set."""


def status_of(analysis: Analysis) -> Status:
    if not analysis.pieces:
        return Status.NO_TISSUE
    own = None if analysis.patterns_assessed else analysis.grader_group
    if analysis.tumour or own:
        return Status.GRADED
    unopined = not analysis.patterns_assessed and own is None
    if unopined or excluded_share(analysis) > MAX_EXCLUDED_SHARE:
        return Status.INCOMPLETE
    return Status.SUSPICIOUS if analysis.spots else Status.GRADED


def reasons_for_review(analysis: Analysis, known_patterns: list[int]) -> tuple[Reason, ...]:
    found = (
        *_about_the_model(analysis, known_patterns),
        *_about_the_grader(analysis),
        *_about_the_grade(analysis),
        *_about_the_tissue(analysis),
        *_about_marks(analysis),
        *_about_the_scan(analysis),
    )
    return tuple(Reason(code=code, text=text) for code, text in found)


def excluded_share(analysis: Analysis) -> float:
    return sum(analysis.excluded_mm2.values()) / analysis.tissue_mm2 if analysis.tissue_mm2 else 0


def _about_the_model(analysis: Analysis, known: list[int]) -> Iterator[tuple[str, str]]:
    if analysis.model.synthetic:
        yield "synthetic_model", "Synthetic model: it knows only drawn tissue."
    if (found := analysis.unfamiliar) and (found.share > MOSTLY or found.pieces):
        where = (
            f"{found.share:.0%} of the tissue is" if found.share > MOSTLY else _are(found.pieces)
        )
        text = f"{where} unlike what the model learnt from, so the suggestion may be wrong"
        yield "unfamiliar", f"Unfamiliar tissue: {text}."
    if analysis.tumour:
        for pattern in sorted(set(PATTERNS) - set(known)):
            yield "pattern_not_assessed", f"The model does not assess pattern {pattern}."


def _about_the_grader(analysis: Analysis) -> Iterator[tuple[str, str]]:
    if (group := analysis.grader_group) is None or not analysis.grader:
        return
    mapped = analysis.tumour.grade_group if analysis.tumour else 0
    if analysis.patterns_assessed and group != mapped:
        own = f"gives group {mapped}" if mapped else "scores no tumour"
        other = groups_in_words(group, group)
        yield "grades_disagree", f"The pattern map {own}, and the slide-level grader says {other}."
    lowest, highest = analysis.grader.likely or (group, group)
    if highest - lowest >= WIDE_SET or lowest == 0 < highest:
        yield "grader_unsure", f"The grader is unsure: {groups_in_words(lowest, highest)}."


def _about_the_grade(analysis: Analysis) -> Iterator[tuple[str, str]]:
    tumour, spots = analysis.tumour, analysis.spots
    if tumour is None:
        if spots:
            yield "suspicious_spots", f"{_spots(len(spots))} too small or too unsure to score."
        return
    if raising := sum(spot.raises_group for spot in spots):
        yield "spot_would_raise_group", f"{_spots(raising)} would raise a group if scored."
    secondary = int(tumour.gleason_score[-1])
    if (percent := tumour.percent(secondary)) is not None and percent < 100 * MINOR_SHARE:
        yield "minor_pattern", f"The score rests on {percent:g}% of pattern {secondary}."
    if tumour.tie:
        yield "tie", "Two patterns are equally prevalent."
    if tumour.borderline:
        yield "borderline", "A minor pattern 4 was ignored; with it the group would be higher."
    groups = {piece.number: piece.tumour.grade_group for piece in analysis.pieces if piece.tumour}
    if len(groups) > 1:
        yield "several_pieces", f"Cancer in {len(groups)} pieces, which may be levels of one core."
    worst = max(groups, key=lambda number: groups[number])
    if groups[worst] > tumour.grade_group:
        yield "piece_higher", f"Piece {worst} alone is group {groups[worst]}."


def _about_the_tissue(analysis: Analysis) -> Iterator[tuple[str, str]]:
    if not analysis.pieces:
        marked = any(region.kind in ("mark", "black") for region in analysis.regions)
        yield "no_tissue", f"No tissue was found{', only pen or other marks' if marked else ''}."
    if unread := analysis.excluded_mm2.get("unread"):
        yield "unread", f"{unread:.2g} mm² could not be read: the file is damaged."
    share = excluded_share(analysis)
    if share > NOTABLE_EXCLUDED_SHARE:
        causes = ", ".join(cause for cause, area in analysis.excluded_mm2.items() if area)
        yield "excluded", f"{share:.0%} of the tissue was not scored ({causes})."
    # A crumb's shape does not matter.
    odd = [p.number for p in analysis.pieces if not p.core_shaped and p.length_mm > 2]
    if odd:
        which = _are(odd).capitalize()
        yield "not_core_shaped", f"{which} not the shape of one core: check the lengths."


def _about_marks(analysis: Analysis) -> Iterator[tuple[str, str]]:
    black = sum(region.area_mm2 for region in analysis.regions if region.kind == "black")
    if black > NOTABLE_MARK_MM2:
        yield "black_area", f"{black:.1f} mm² of the scan is black: unscanned, or lost in copying."
    marks = [r for r in analysis.regions if r.kind == "mark" and r.area_mm2 > NOTABLE_MARK_MM2]
    if marks and analysis.slide:
        tissue = shapely.STRtree(_shapes(r for r in analysis.regions if r.kind == "tissue"))
        if tissue.query(_shapes(marks), "dwithin", TOUCHING_UM / analysis.slide.mpp).size:
            yield "mark_touches_tissue", "Pen or another mark touches the tissue and may hide some."


def _shapes(regions: Iterable[Region]) -> list[shapely.Polygon]:
    return [shape for region in regions for shape in shape_of(region.polygons).geoms]


def _about_the_scan(analysis: Analysis) -> Iterator[tuple[str, str]]:
    if analysis.sharpness and analysis.sharpness < SOFT_SHARPNESS:
        yield "soft_focus", "The scan is soft, which makes the suggestion less sure."
    slide = analysis.slide
    if slide and slide.file_mpp and abs(slide.mpp / slide.file_mpp - 1) > MAX_SCALE_DIFFERENCE:
        text = f"Read at the stated {slide.mpp:.3g} µm/px; the file records {slide.file_mpp:.3g}."
        yield "scale_overridden", text
    if slide and slide.upsampling > NOTABLE_UPSAMPLING:
        yield "upsampled", f"The scan is coarse, and was enlarged {slide.upsampling:.1f} times."


def _are(pieces: Sequence[int]) -> str:
    numbers = ", ".join(map(str, pieces))
    return f"piece {numbers} is" if len(pieces) == 1 else f"pieces {numbers} are"


def _spots(count: int) -> str:
    return f"{count} suspicious spot{'s' * (count != 1)}"
