"""Cores, lengths and the case's two grades, from signed diagnoses alone."""

from collections.abc import Sequence

from acinus.clinical import case as clinical
from acinus.clinical.gleason import group_of
from acinus.records import Record
from acinus.workstation.cases.diagnosis import CARCINOMAS, Category, Diagnosis

_UNGRADED = 0
"""Stands for the pattern of tumour that takes no part in a pooled grade."""


class Core(Record):
    """At its one counted level."""

    name: str
    level: int
    length_mm: float
    tumour_mm: float
    end_to_end_mm: float | None
    """Added up over the core's fragments."""
    percent_involved: float


class Extent(Record):
    positive_cores: int
    total_cores: int
    tumour_mm: float | None = None
    tissue_mm: float | None = None
    percent_involved: float | None = None
    cores: tuple[Core, ...] = ()


class Summary(Record):
    highest_score: str | None
    """Of the worst specimen."""
    global_score: str | None
    """Of all graded tumour, pooled by length."""
    global_exceeds_highest: bool
    extent: Extent | None


def extent_of(diagnosis: Diagnosis) -> Extent | None:
    if not diagnosis.pieces:
        positive = diagnosis.positive_cores
        if positive is None and CARCINOMAS.isdisjoint(diagnosis.categories):
            positive = 0
        if positive is None or diagnosis.total_cores is None:
            return None
        return Extent(positive_cores=positive, total_cores=diagnosis.total_cores)
    cores = []
    for first, *_ in _specimen(diagnosis).cores or []:
        own = [
            p for p in diagnosis.pieces if (p.core.casefold(), p.level) == (first.core, first.level)
        ]
        length, tumour = sum(p.length_mm for p in own), sum(p.tumour_mm for p in own)
        spans = [p.end_to_end_mm for p in own if p.tumour_mm]
        core = Core(
            name=own[0].core,
            level=first.level,
            length_mm=round(length, 3),
            tumour_mm=round(tumour, 3),
            end_to_end_mm=round(sum(filter(None, spans)), 3) if spans and all(spans) else None,
            percent_involved=_percent(tumour, length),
        )
        cores.append(core)
    return _measured(cores).model_copy(update={"cores": tuple(cores)})


def lacks_cores(diagnosis: Diagnosis) -> bool:
    """Whether it leaves the case without a total of cores."""
    return extent_of(diagnosis) is None and diagnosis.categories != (Category.INADEQUATE,)


def summarise(diagnoses: Sequence[Diagnosis | None]) -> Summary:
    """A total is given only if every specimen has its part of it."""
    decided = [diagnosis for diagnosis in diagnoses if diagnosis]
    graded = [diagnosis for diagnosis in decided if diagnosis.score]
    highest = clinical.worst_score(diagnosis.score for diagnosis in graded)
    pooled = total = None
    if decided and len(decided) == len(diagnoses):
        if all(diagnosis.pieces and diagnosis.percentages for diagnosis in graded):
            totals = clinical.summarise_case(list(map(_specimen, graded))).totals
            pooled = totals.global_score if totals else None
        elif len(graded) == 1:
            pooled = highest
        total = _total(decided)
    return Summary(
        highest_score=str(highest) if highest else None,
        global_score=str(pooled) if pooled else None,
        global_exceeds_highest=group_of(pooled) > group_of(highest),
        extent=total,
    )


def _total(diagnoses: Sequence[Diagnosis]) -> Extent | None:
    if any(map(lacks_cores, diagnoses)):
        return None
    extents = list(filter(None, map(extent_of, diagnoses)))
    if extents and all(extent.cores for extent in extents):
        return _measured([core for extent in extents for core in extent.cores])
    return Extent(
        positive_cores=sum(extent.positive_cores for extent in extents),
        total_cores=sum(extent.total_cores for extent in extents),
    )


def _measured(cores: Sequence[Core]) -> Extent:
    tumour, tissue = sum(c.tumour_mm for c in cores), sum(c.length_mm for c in cores)
    return Extent(
        positive_cores=sum(core.tumour_mm > 0 for core in cores),
        total_cores=len(cores),
        tumour_mm=round(tumour, 3),
        tissue_mm=round(tissue, 3),
        percent_involved=_percent(tumour, tissue),
    )


def _percent(part: float, whole: float) -> float:
    return max(0.1, round(100 * part / whole, 1)) if part and whole else 0


def _specimen(diagnosis: Diagnosis) -> clinical.Specimen:
    shares = diagnosis.percentages or {_UNGRADED: 100}
    return clinical.Specimen(
        [
            clinical.Section(
                piece.length_mm,
                {pattern: piece.tumour_mm * share / 100 for pattern, share in shares.items()},
                piece.core.casefold(),
                piece.level,
            )
            for piece in diagnosis.pieces
        ]
    )
