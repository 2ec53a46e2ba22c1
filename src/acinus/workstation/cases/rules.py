"""Refusing a diagnosis that contradicts itself."""

from collections import Counter
from collections.abc import Iterator
from itertools import product

from acinus.clinical.findings import Finding
from acinus.clinical.gleason import grade_tumour
from acinus.errors import UsageError
from acinus.workstation.cases.diagnosis import (
    CARCINOMAS,
    FINDING_NAMES,
    INVASIVE,
    Category,
    Diagnosis,
)
from acinus.workstation.cases.totals import extent_of
from acinus.workstation.fields import has_words
from acinus.workstation.store.schema import Specimen


def check_diagnosis(diagnosis: Diagnosis, specimen: Specimen) -> None:
    for faults in (_categories, _percentages, _findings, _counts):
        for fault in faults(diagnosis):
            raise UsageError(fault)
    for fault in _pieces(diagnosis, specimen):
        raise UsageError(fault)


def _categories(diagnosis: Diagnosis) -> Iterator[str]:
    chosen = set(diagnosis.categories)
    if not chosen:
        yield "Choose at least one diagnosis."
    if Category.BENIGN in chosen and chosen & CARCINOMAS:
        yield "A specimen with carcinoma is not benign."
    if Category.INTRADUCTAL_CARCINOMA in chosen and chosen & INVASIVE:
        yield "Intraductal carcinoma beside invasive carcinoma is a finding, and is not isolated."
    if (Category.ADENOCARCINOMA in chosen) != bool(diagnosis.score):
        yield "Adenocarcinoma needs a Gleason score, and nothing else has one."
    if (Category.UNGRADED_CARCINOMA in chosen) != has_words(diagnosis.ungraded_reason):
        yield "Carcinoma that cannot be graded needs the reason, and nothing else has one."
    if diagnosis.histological_type and not chosen & INVASIVE:
        yield "Only an invasive carcinoma has a histological type."


def _percentages(diagnosis: Diagnosis) -> Iterator[str]:
    given, score = (diagnosis.percent_pattern4, diagnosis.percent_pattern5), diagnosis.score
    if given == (None, None):
        return
    if score is None:
        yield "Only an adenocarcinoma has percentages of patterns."
    if round(sum(percent or 0 for percent in given), 9) > 100:
        yield "Patterns 4 and 5 add up to more than 100%."
    room = 100 - sum(percent or 0 for percent in given)
    possible = ([room * n / 200 for n in range(201)] if p is None else [p] for p in given)
    grades = (
        grade_tumour({3: max(0, round(100 - four - five, 9)), 4: four, 5: five})
        for four, five in product(*possible)
    )
    scores = [grade.score for grade in grades if grade]
    if score not in scores:
        shares = " and ".join(
            f"{p:g}% pattern {n}" for n, p in enumerate(given, 4) if p is not None
        )
        yield f"With {shares} the score is {scores[0]}, and not {score}."


def _findings(diagnosis: Diagnosis) -> Iterator[str]:
    chosen, findings = set(diagnosis.categories), diagnosis.findings
    intraductal = findings.intraductal == Finding.PRESENT
    for key, state in findings:
        if state == Finding.PRESENT and key != "intraductal" and not chosen & INVASIVE:
            yield f"{FINDING_NAMES[key]} can be present only in an invasive carcinoma."
    if intraductal and not chosen & CARCINOMAS:
        yield "Intraductal carcinoma is marked as present, and the diagnosis has no carcinoma."
    if Category.INTRADUCTAL_CARCINOMA in chosen and not intraductal:
        yield "Isolated intraductal carcinoma needs the finding intraductal carcinoma: present."
    if intraductal and diagnosis.score and diagnosis.intraductal_in_grade is None:
        yield "Say whether the intraductal carcinoma is included in the grade."
    if diagnosis.intraductal_in_grade and not (intraductal and diagnosis.score):
        yield "Only intraductal carcinoma that is present beside a score can be in the grade."
    if findings.cribriform == Finding.PRESENT and diagnosis.gleason_score == "3+3":
        yield "Cribriform glands are pattern 4, so the score cannot be 3+3."


def _counts(diagnosis: Diagnosis) -> Iterator[str]:
    chosen, extent = set(diagnosis.categories), extent_of(diagnosis)
    given = diagnosis.positive_cores, diagnosis.total_cores
    if diagnosis.pieces and extent:
        counted = extent.positive_cores, extent.total_cores
        if any(own not in (None, found) for own, found in zip(given, counted, strict=True)):
            yield "The confirmed pieces give {} of {} cores, unlike the counts.".format(*counted)
    elif given != (None, None) and extent is None:
        yield "Give both the positive cores and all cores, or neither."
    if extent and extent.positive_cores > extent.total_cores:
        yield "There are more positive cores than cores."
    if extent and chosen & INVASIVE and not extent.positive_cores:
        yield "The diagnosis is carcinoma, and no core has tumour."
    if extent and not chosen & CARCINOMAS and extent.positive_cores:
        yield "A core has tumour, and the diagnosis has no carcinoma."


def _pieces(diagnosis: Diagnosis, specimen: Specimen) -> Iterator[str]:
    slides = {slide.id: slide for slide in specimen.slides}
    if (
        max(Counter((p.slide, p.piece) for p in diagnosis.pieces if p.piece).values(), default=0)
        > 1
    ):
        yield "A tissue piece is listed twice."
    for piece in diagnosis.pieces:
        slide = slides.get(piece.slide)
        if slide is None:
            yield f"Slide {piece.slide} is not in this specimen."
        elif not slide.counted:
            yield f"{slide.name} is not H&E, so its tissue is never counted."
        elif slide.mpp is None:
            yield f"{slide.name} has no pixel size, so no millimetres: give core counts instead."
        if not piece.length_mm:
            yield f"Core {piece.core} has no length."
        if piece.tumour_mm > piece.length_mm:
            yield f"The tumour in core {piece.core} is longer than the tissue."
        if piece.end_to_end_mm is not None and not (
            piece.tumour_mm <= piece.end_to_end_mm <= (piece.length_mm if piece.tumour_mm else 0)
        ):
            yield f"In core {piece.core}, end to end must lie between the tumour and the length."
