"""What the decision form holds before the reader types."""

from dataclasses import dataclass, replace

from acinus.workstation.cases.deviations import as_suggested
from acinus.workstation.cases.diagnosis import CorePiece, Diagnosis
from acinus.workstation.cases.suggestion import SuggestedPiece, Suggestion
from acinus.workstation.cases.view import CaseView, SpecimenView

TYPES = ("Acinar adenocarcinoma", "Ductal adenocarcinoma", "Mixed acinar and ductal adenocarcinoma")
CRUMB_MM = 1.0
"""A shorter piece without tumour starts as not counted."""


@dataclass(frozen=True)
class PieceRow:
    slide: int
    piece: int | None = None
    core: str = ""
    level: int = 1
    length_mm: float | None = None
    tumour_mm: float | None = None
    end_to_end_mm: float | None = None
    suggested: SuggestedPiece | None = None


@dataclass(frozen=True)
class DecisionForm:
    suggested: Diagnosis | None
    diagnosis: Diagnosis
    rows: list[PieceRow]
    measurable: list[int]
    """The slides on which millimetres can be given."""
    justification: str
    usual_type: str
    """Acinar, once another specimen was called so. A rare type is never carried over."""
    types = TYPES
    blank = PieceRow(slide=0)


def decision_form(case: CaseView, specimen: SpecimenView, username: str) -> DecisionForm:
    suggestion, decision = specimen.suggestion, specimen.decision
    for read in specimen.other_decisions:  # a blind one that came after a colleague's decision
        if decision and read.username == username and read.at > decision.at:
            decision = read
    graded = suggestion if suggestion and suggestion.status == "graded" else None
    suggested = as_suggested(graded) if graded else None
    diagnosis = decision.diagnosis if decision else suggested or Diagnosis()
    measurable = [slide for slide in specimen.slides if slide.counted and slide.mpp]
    if decision and suggestion and not specimen.decided:
        gone = {piece.slide for piece in diagnosis.pieces} - {slide.id for slide in measurable}
        if gone or _tissue(decision.suggestion) != _tissue(suggestion):
            diagnosis = diagnosis.model_copy(update={"pieces": ()})  # confirmed on other tissue
    pieces = graded.pieces if graded and graded.patterns_assessed else ()
    measured = {(piece.slide, piece.piece): piece for piece in pieces}
    rows, cores = {}, 0
    for slide in measurable:
        for number, length in enumerate(slide.piece_mm, 1):
            own = measured.get((slide.id, number))
            tumour, span = (own.tumour_mm, own.end_to_end_mm) if own else (None, None)
            counted = not diagnosis.pieces and bool(length >= CRUMB_MM or tumour)
            cores += counted
            core = str(cores) * counted
            rows[slide.id, number] = PieceRow(slide.id, number, core, 1, length, tumour, span, own)
    extra = []
    for piece in diagnosis.pieces:
        if (key := (piece.slide, piece.piece or 0)) in rows:
            rows[key] = replace(_row(piece), suggested=rows[key].suggested)
        else:
            extra.append(replace(_row(piece), piece=None))
    typed = {own.decision.diagnosis.histological_type for own in case.specimens if own.decision}
    return DecisionForm(
        suggested,
        diagnosis,
        rows=[*rows.values(), *extra],
        measurable=[own.id for own in measurable],
        justification=decision.justification if decision else "",
        usual_type=TYPES[0] if TYPES[0] in typed and not decision else "",
    )


def _tissue(suggestion: Suggestion) -> list[tuple[int, float]]:
    return [(piece.slide, piece.length_mm) for piece in suggestion.pieces]


def _row(piece: CorePiece) -> PieceRow:
    return PieceRow(**piece.model_dump())
