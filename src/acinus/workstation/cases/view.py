"""A case as one person may see it. The pages and the API show this and nothing else."""

from datetime import date, datetime
from typing import Any

from acinus.export.choices import formats_for
from acinus.records import Record
from acinus.workstation.accounts.actor import Actor
from acinus.workstation.cases.blinding import note_sightings, withheld
from acinus.workstation.cases.decisions import Decision, stored_decision, unsettled
from acinus.workstation.cases.state import is_decided
from acinus.workstation.cases.suggestion import (
    Suggestion,
    piece_name,
    shown_mm,
    suggest,
    summary_of,
)
from acinus.workstation.store.database import find
from acinus.workstation.store.schema import Case, Slide, Specimen
from acinus.workstation.store.station import Station


class SlideView(Record):
    id: int
    name: str
    stain: str
    counted: bool
    """False for a stain other than H&E."""
    state: str
    progress: float
    message: str
    width: int | None
    height: int | None
    mpp: float | None
    stated_mpp: float | None
    labels: list[str]
    """Which of `label` and `macro` the file has."""
    piece_mm: list[float]
    """The length of each tissue piece, from number 1. This is never withheld."""
    exports: list[str]
    """The formats that its analysis can be had in."""


class SpecimenView(Record):
    id: int
    name: str
    site: str
    sampling: str
    slides: list[SlideView]
    withheld: bool
    decided: bool
    """False also where slides have changed since the decision."""
    suggestion: Suggestion | None = None
    decision: Decision | None = None
    unsettled: str | None = None
    """Why it must be decided again before it is signed."""
    other_decisions: list[Decision] = []
    """Earlier ones, and colleagues' blind reads."""

    def piece_name(self, slide: int, piece: int) -> str:
        return piece_name([own.id for own in self.slides if own.counted], slide, piece)


class OpinionView(Record):
    name: str
    recorded_by: str
    text: str
    at: datetime


class CaseFacts(Record):
    id: int
    revision: int
    title: str
    accession: str
    patient_name: str
    birth_date: date | None
    record_number: str
    synthetic: bool
    status: str
    waiting_for: str
    assignee_id: int | None
    version: int
    """Of its latest signed report; 0 if there is none."""
    received: datetime
    changed: datetime
    specimen_count: int
    decided_count: int
    slide_count: int
    busy_count: int
    failed_count: int


class CaseView(CaseFacts):
    clinical: str
    waiting_note: str
    reopened: str
    reason: str
    specimens: list[SpecimenView]
    opinions: list[OpinionView]


def copied[R: Record](kind: type[R], row: object, /, **own: Any) -> R:
    """A record with its `own` fields as given, and the others as the row has them."""
    return kind(**{name: getattr(row, name) for name in kind.model_fields.keys() - own}, **own)


def view_case(station: Station, actor: Actor, case_id: int) -> CaseView:
    with station.reading() as db:
        case = find(db, Case, case_id, "case")
        hidden = withheld(db, actor, [case_id])
        view = copied(
            CaseView,
            case,
            specimens=[_specimen(own, own.id in hidden) for own in case.specimens],
            opinions=[] if hidden else [copied(OpinionView, own) for own in case.opinions],
        )
    station.note_view(actor.username, "case.viewed", f"case {case_id}", case_id)
    note_sightings(station, actor, specimens=[own.id for own in view.specimens if not own.withheld])
    return view


def _specimen(specimen: Specimen, hidden: bool) -> SpecimenView:
    view = SpecimenView(
        id=specimen.id,
        name=specimen.name,
        site=specimen.site,
        sampling=specimen.sampling,
        slides=list(map(_slide, specimen.slides)),
        withheld=hidden,
        decided=is_decided(specimen),
    )
    if hidden:
        return view
    shown = {
        "suggestion": suggest(specimen),
        "decision": specimen.decision and stored_decision(specimen.decision),
        "unsettled": unsettled(specimen),
        "other_decisions": [stored_decision(d) for d in specimen.decisions if not d.standing],
    }
    return view.model_copy(update=shown)


def _slide(slide: Slide) -> SlideView:
    analysis = summary_of(slide)
    lengths = [shown_mm(piece.length_mm) for piece in analysis.pieces] if analysis else []
    return copied(
        SlideView, slide, piece_mm=lengths, exports=formats_for(analysis) if analysis else []
    )
