"""Everything that a report says. Once signed, this is stored whole and never built again."""

import json
from collections.abc import Iterator
from datetime import date, datetime
from typing import Any, Literal

from sqlalchemy.orm import Session

from acinus.records import Record
from acinus.workstation.cases.decisions import Decision, stored_decision
from acinus.workstation.cases.totals import Extent, Summary, extent_of, summarise
from acinus.workstation.cases.view import OpinionView, copied
from acinus.workstation.refusals import ConflictError, NotFoundError
from acinus.workstation.store.audit import sha256
from acinus.workstation.store.database import settings_of
from acinus.workstation.store.schema import Case, SignedReport, Specimen

ReportKind = Literal["original", "amendment", "addendum"]


class ReportedSlide(Record):
    id: int
    name: str
    stain: str
    digest: str


class ReportedSpecimen(Record):
    name: str
    site: str
    sampling: str
    slides: list[ReportedSlide]
    decision: Decision | None
    extent: Extent | None


class Signature(Record):
    name: str
    username: str
    at: datetime
    """With the laboratory's offset from UTC."""
    meaning: str


class Earlier(Record):
    version: int
    kind: ReportKind
    reason: str
    addendum: str
    changes: list[str]
    signature: Signature
    sha256: str


class Report(Record):
    format_version: int = 1
    workstation: str
    case_id: int
    laboratory: str
    version: int
    kind: ReportKind
    reason: str
    addendum: str
    changes: list[str]
    """From the version before."""
    synthetic: bool
    accession: str
    patient_name: str
    birth_date: date | None
    record_number: str
    clinical: str
    summary: Summary
    specimens: list[ReportedSpecimen]
    comment: str
    opinions: list[OpinionView]
    earlier: list[Earlier]
    signature: Signature | None = None


class Issue(Record):
    """A report as it is handed out. A draft has only its content."""

    content: dict[str, Any]
    sha256: str | None = None
    """Of `content` as JSON in UTF-8, with sorted keys and no spaces."""
    audit_number: int | None = None
    audit_hash: str | None = None
    """The head of the audit trail at the moment of signing."""

    @property
    def report(self) -> Report:
        return Report.model_validate(self.content)


def draft(db: Session, case: Case) -> Report:
    specimens = list(map(_specimen, case.specimens))
    report = copied(
        Report,
        case,
        format_version=1,
        workstation=settings_of(db).station,
        case_id=case.id,
        laboratory=settings_of(db).laboratory,
        version=case.version + 1,
        kind=case.reopened or "original",
        summary=summarise([own.decision.diagnosis if own.decision else None for own in specimens]),
        specimens=specimens,
        opinions=[copied(OpinionView, opinion) for opinion in case.opinions],
        earlier=versions_of(case),
        changes=[],
        signature=None,
    )
    if not case.version:
        return report
    return report.model_copy(
        update={"changes": list(_changes(signed(case, case.version).report, report))}
    )


def versions_of(case: Case) -> list[Earlier]:
    return [copied(Earlier, _issue(row).report, sha256=row.sha256) for row in case.reports]


def signed(case: Case, version: int) -> Issue:
    for row in case.reports:
        if row.version == version:
            return _issue(row)
    raise NotFoundError(f"Case {case.title} has no signed version {version}.")


def _changes(old: Report, new: Report) -> Iterator[str]:
    for field in ("accession", "patient_name", "birth_date", "record_number"):
        if (was := getattr(old, field)) != getattr(new, field):
            yield f"The {field.replace('_', ' ')} was {was or 'not given'}."
    for field, name in (("clinical", "clinical information"), ("comment", "comment")):
        if getattr(old, field) != getattr(new, field):
            yield f"The {name} has changed."
    before = {specimen.name: specimen for specimen in old.specimens}
    for specimen in new.specimens:
        was = before.pop(specimen.name, None)
        if was is None:
            yield f"Specimen {specimen.name} is new."
        elif _headline(was) != _headline(specimen):
            yield f"Specimen {specimen.name} was: {_headline(was)}."
        elif was.model_copy(update={"slides": specimen.slides}) != specimen:
            yield f"Specimen {specimen.name} has the same diagnosis, with its details revised."
        elif was != specimen:
            yield f"The slides of specimen {specimen.name} have changed."
    yield from (f"Specimen {name} is no longer part of the case." for name in before)


def _headline(specimen: ReportedSpecimen) -> str | None:
    return specimen.decision.diagnosis.headline if specimen.decision else None


def _issue(row: SignedReport) -> Issue:
    content = json.loads(row.content) if sha256(str(row.content)) == row.sha256 else {}
    if (content.get("case_id"), content.get("version")) != (row.case_id, row.version):
        raise ConflictError(
            f"Version {row.version} of this report no longer matches its signature: run "
            "acinus audit verify, and restore a backup."
        )
    return copied(Issue, row, content=content)


def _specimen(specimen: Specimen) -> ReportedSpecimen:
    decision = stored_decision(specimen.decision) if specimen.decision else None
    return copied(
        ReportedSpecimen,
        specimen,
        slides=[copied(ReportedSlide, slide) for slide in specimen.slides],
        decision=decision,
        extent=extent_of(decision.diagnosis) if decision else None,
    )
