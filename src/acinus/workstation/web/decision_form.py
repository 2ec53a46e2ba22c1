"""What the decision form holds before the reader types."""

from dataclasses import dataclass, replace

from acinus.workstation.cases.decisions import as_suggested
from acinus.workstation.cases.diagnosis import CorePiece, Diagnosis
from acinus.workstation.cases.suggestion import SuggestedPiece
from acinus.workstation.cases.view import SpecimenView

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
    blank = PieceRow(slide=0)


def decision_form(specimen: SpecimenView) -> DecisionForm:
    suggestion, decision = specimen.suggestion, specimen.decision
    graded = suggestion if suggestion and suggestion.status == "graded" else None
    suggested = as_suggested(graded) if graded else None
    diagnosis = decision.diagnosis if decision else suggested or Diagnosis()
    if not specimen.decided:  # its pieces were confirmed on other slides, or at another scale
        diagnosis = diagnosis.model_copy(update={"pieces": ()})
    measurable = [slide for slide in specimen.slides if slide.counted and slide.mpp]
    measured = {(piece.slide, piece.piece): piece for piece in graded.pieces} if graded else {}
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
    return DecisionForm(suggested, diagnosis, [*rows.values(), *extra], [s.id for s in measurable])


def _row(piece: CorePiece) -> PieceRow:
    return PieceRow(**piece.model_dump())
