"""The model's suggestion for a specimen, from the analyses of its H&E slides."""

from collections.abc import Iterator, Sequence
from typing import Any, Literal

from acinus.analysis.result import Analysis, Grading, ModelFacts, Tumour
from acinus.analysis.specimen import specimen_verdict
from acinus.clinical.findings import Finding
from acinus.clinical.gleason import grade_tumour, groups_in_words
from acinus.clinical.patterns import PATTERNS
from acinus.records import Record
from acinus.slides.stain import is_other_stain
from acinus.workstation.store.audit import canonical, sha256
from acinus.workstation.store.schema import BUSY, Slide, Specimen

_GRAVEST_FIRST = (
    Finding.PRESENT,
    Finding.CANNOT_BE_DETERMINED,
    Finding.NOT_ASSESSED,
    Finding.NOT_IDENTIFIED,
)
_NEWER = {"patterns_assessed", "grader", "cribriform_mm2", "cribriform_foci"}
"""They count in a stamp only where a model fills them, so that stored stamps still match."""


class SuggestedPiece(Record):
    slide: int
    piece: int
    length_mm: float
    tumour_mm: float
    end_to_end_mm: float
    gleason_score: str | None


class Suggestion(Record):
    """Every figure is rounded as it is shown."""

    stamp: str = ""
    """Changes with the content. A decision names the stamp that the reader saw."""
    status: Literal["graded", "suspicious", "incomplete", "pending", "none"]
    gleason_score: str | None = None
    """`3+4` or `benign`; None unless graded, and where a grader alone says group 4 or 5."""
    grade_group: int | None = None
    grader_group: int | None = None
    percent_pattern4: float | None = None
    percent_pattern5: float | None = None
    pattern_mm2: dict[str, float] = {}
    cancer_probability: float | None = None
    pattern_probabilities: dict[str, float] = {}
    """The highest in any one window."""
    cribriform: Finding = Finding.NOT_ASSESSED
    reasons: tuple[str, ...] = ()
    pieces: tuple[SuggestedPiece, ...] = ()
    models: tuple[ModelFacts, ...] = ()
    analyses: tuple[int, ...] = ()
    patterns_assessed: bool = True
    """Where False, the grade is the grader's, and no tumour is measured."""
    grader: Grading | None = None
    """Of the slide that gave `grader_group`."""
    cribriform_mm2: float | None = None
    cribriform_foci: int | None = None

    @property
    def needs_review(self) -> bool:
        return self.status in ("suspicious", "incomplete") or bool(self.reasons)

    @property
    def headline(self) -> str:
        if self.grade_group and not self.gleason_score:
            return f"Grade group {self.grade_group}"
        if self.grade_group:
            return f"Gleason {self.gleason_score}, grade group {self.grade_group}"
        names = {"graded": "Benign", "pending": "Being analysed", "none": "No suggestion"}
        return names.get(self.status, self.status.capitalize())

    @property
    def grader_line(self) -> str:
        if self.grader_group is None:
            return Finding.NOT_ASSESSED
        said = groups_in_words(self.grader_group, self.grader_group)
        likely = self.grader.likely if self.grader else None
        return said + (
            f"; likely {groups_in_words(*likely)}" if likely and len(set(likely)) > 1 else ""
        )

    @property
    def cribriform_line(self) -> str:
        if not self.cribriform_foci:
            return self.cribriform
        foci = "1 focus" if self.cribriform_foci == 1 else f"{self.cribriform_foci} foci"
        return f"{self.cribriform}: {foci}, {self.cribriform_mm2:.2f} mm²"


def shown_mm(length: float) -> float:
    return max(0.1, round(length, 1)) if length else 0.0


def piece_name(counted: Sequence[int], slide: int, piece: int) -> str:
    """Among a specimen's several H&E slides, 2.1 is the second one's first piece."""
    several = len(counted) > 1 and slide in counted
    return f"{counted.index(slide) + 1}.{piece}" if several else str(piece)


def summary_of(slide: Slide) -> Analysis | None:
    return Analysis.model_validate_json(slide.analysis.summary) if slide.analysis else None


def suggest(specimen: Specimen) -> Suggestion:
    slides = [slide for slide in specimen.slides if slide.counted]
    if any(slide.state in BUSY and not slide.analysis for slide in slides):
        return _stamped(status="pending")
    found = {slide: analysis for slide in slides if (analysis := summary_of(slide))}
    stored = [slide.analysis for slide in found if slide.analysis]
    analyses, reasons = list(found.values()), tuple(dict.fromkeys(_reasons(specimen, found)))
    if not found:
        return _stamped(status="none", reasons=reasons)

    whole = len(found) == len(slides)
    verdict = specimen_verdict(analyses, whole=whole)
    tumour = verdict.tumour
    shares, areas = (_percentages(tumour), tumour.pattern_mm2) if tumour else ({}, {})
    peaks = map(max, zip(*(own.peaks for own in stored), strict=True))
    worst = max(analyses, key=lambda own: -1 if own.grader_group is None else own.grader_group)
    foci = [own for own in analyses if own.cribriform_foci is not None]
    return _stamped(
        status=verdict.status.value,
        gleason_score=verdict.gleason_score,
        grade_group=verdict.grade_group,
        percent_pattern4=shares.get(4),
        percent_pattern5=shares.get(5),
        pattern_mm2={str(pattern): round(area, 2) for pattern, area in areas.items()},
        patterns_assessed=all(analysis.patterns_assessed for analysis in analyses),
        grader_group=worst.grader_group,
        grader=worst.grader,
        cribriform_foci=sum(own.cribriform_foci or 0 for own in foci) if foci else None,
        cribriform_mm2=round(sum(own.cribriform_mm2 or 0 for own in foci), 2) if foci else None,
        cancer_probability=_highest(analysis.cancer_probability for analysis in analyses),
        pattern_probabilities={
            str(p): peak for p, peak in zip(PATTERNS, peaks, strict=True) if peak
        },
        cribriform=_cribriform(analyses, whole),
        reasons=reasons,
        pieces=tuple(_pieces(found)),
        models=tuple({analysis.model.sha256: analysis.model for analysis in analyses}.values()),
        analyses=tuple(own.id for own in stored),
    )


def _stamped(**fields: Any) -> Suggestion:
    suggestion = Suggestion(**fields)
    unset = {name for name in _NEWER if fields.get(name) == Suggestion.model_fields[name].default}
    unset |= _NEWER - fields.keys()
    stamp = sha256(canonical(suggestion.model_dump(mode="json", exclude=unset)))[:16]
    return suggestion.model_copy(update={"stamp": stamp})


def _cribriform(analyses: Sequence[Analysis], whole: bool) -> Finding:
    """`whole` says that every slide of the specimen was analysed."""
    found = min((analysis.cribriform for analysis in analyses), key=_GRAVEST_FIRST.index)
    return Finding.CANNOT_BE_DETERMINED if found == Finding.NOT_IDENTIFIED and not whole else found


def _highest(values: Iterator[Any]) -> Any:
    return max((value for value in values if value is not None), default=None)


def _percentages(tumour: Tumour) -> dict[int, float]:
    """Of patterns 4 and 5, with as few decimals as still give the score."""
    total = sum(tumour.pattern_mm2.values())
    for decimals in range(10):
        shown = {
            p: round(100 * a / total, decimals) for p, a in tumour.pattern_mm2.items() if p > 3
        }
        rest = round(100 - sum(shown.values()), 9)
        grade = grade_tumour({3: rest} | shown) if rest >= 0 else None
        if grade and str(grade.score) == tumour.gleason_score:
            return shown
    return {}


def _pieces(found: dict[Slide, Analysis]) -> Iterator[SuggestedPiece]:
    for slide, analysis in found.items():
        for piece in analysis.pieces:
            tumour = piece.tumour
            spans: Sequence[float] = (tumour.summed_mm, tumour.end_to_end_mm) if tumour else (0, 0)
            summed, end_to_end = (shown_mm(min(span, piece.length_mm)) for span in spans)
            yield SuggestedPiece(
                slide=slide.id,
                piece=piece.number,
                length_mm=shown_mm(piece.length_mm),
                tumour_mm=summed,
                end_to_end_mm=end_to_end,
                gleason_score=tumour.gleason_score if tumour else None,
            )


def _reasons(specimen: Specimen, found: dict[Slide, Analysis]) -> Iterator[str]:
    for slide in specimen.slides:
        if slide in found:
            for reason in found[slide].reasons:
                own = len(found) > 1 and reason.code != "synthetic_model"
                yield f"{slide.name}: " * own + reason.text
        elif slide.counted:
            yield f"{slide.name} was not analysed."
        elif not is_other_stain(slide.stain):
            yield f"{slide.name} does not look like H&E, and was not analysed."
    if sum(bool(analysis.tumour) for analysis in found.values()) > 1:
        yield "Cancer on several slides, which may be levels of one core."
