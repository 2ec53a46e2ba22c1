"""A suggestion as a diagnosis, and where a reader's diagnosis departs from it."""

from collections.abc import Iterator

from acinus.clinical.findings import Finding
from acinus.workstation.cases.diagnosis import Category, Diagnosis, Findings
from acinus.workstation.cases.suggestion import Suggestion


def as_suggested(suggestion: Suggestion) -> Diagnosis:
    """Without cores and levels, which only a reader can confirm, or what the model cannot tell."""
    if not suggestion.grade_group:
        return Diagnosis(categories=(Category.BENIGN,))
    unsure = suggestion.cribriform == Finding.CANNOT_BE_DETERMINED
    return Diagnosis(
        categories=(Category.ADENOCARCINOMA,),
        gleason_score=suggestion.gleason_score or "",
        percent_pattern4=suggestion.percent_pattern4,
        percent_pattern5=suggestion.percent_pattern5,
        findings=Findings(cribriform=Finding.NOT_ASSESSED if unsure else suggestion.cribriform),
    )


def deviations(diagnosis: Diagnosis, suggestion: Suggestion) -> Iterator[str]:
    """What the model did not assess is no deviation, and nor is leaving a figure out."""
    if suggestion.status != "graded":
        return
    yield from grade_deviations(diagnosis, suggestion)
    for name in ("percent_pattern4", "percent_pattern5"):
        own, suggested = getattr(diagnosis, name), getattr(suggestion, name)
        if None not in (own, suggested) and own != suggested:
            yield f"Pattern {name[-1]}: {own:g}%, not {suggested:g}%."
    said, own_finding = as_suggested(suggestion).findings.cribriform, diagnosis.findings.cribriform
    unstated = said == Finding.NOT_IDENTIFIED and own_finding == Finding.NOT_ASSESSED
    if said not in (Finding.NOT_ASSESSED, own_finding) and not unstated:
        yield f"Cribriform: {own_finding}, not {said}."
    if diagnosis.pieces and suggestion.patterns_assessed:
        yield from _length_deviations(diagnosis, suggestion)


def grade_deviations(diagnosis: Diagnosis, suggestion: Suggestion) -> Iterator[str]:
    if suggestion.status != "graded":
        return
    suggested = as_suggested(suggestion)
    if set(diagnosis.categories) - {Category.HIGH_GRADE_PIN} != set(suggested.categories):
        yield f"Diagnosis: {diagnosis.headline}, not {suggestion.headline}."
    elif suggestion.grade_group and not suggested.score:
        if diagnosis.group != suggestion.grade_group:
            yield f"Grade group: {diagnosis.group}, not {suggestion.grade_group}."
    elif diagnosis.score != suggested.score:
        yield f"Score: {diagnosis.score}, not {suggested.score}."


def _length_deviations(diagnosis: Diagnosis, suggestion: Suggestion) -> Iterator[str]:
    measured = {(piece.slide, piece.piece): piece for piece in suggestion.pieces}
    names = {"length_mm": "Length", "tumour_mm": "Tumour", "end_to_end_mm": "Tumour end to end"}
    for piece in diagnosis.pieces:
        suggested = measured.pop((piece.slide, piece.piece or 0), None)
        if suggested is None:
            yield f"Core {piece.core} has tissue that the reader measured."
            continue
        for key, name in names.items():
            own, other = getattr(piece, key), getattr(suggested, key)
            if own not in (None, other):
                yield f"{name} in core {piece.core}: {own:g} mm, not {other:g} mm."
    for left in measured.values():
        if left.tumour_mm:
            yield f"Piece {left.piece}, with {left.tumour_mm:g} mm of tumour, is not counted."
