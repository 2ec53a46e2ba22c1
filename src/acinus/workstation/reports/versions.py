"""A case's reports: the draft as the case stands now, and the versions that were signed."""

import json

from sqlalchemy.orm import Session

from acinus.workstation.cases.decisions import stored_decision
from acinus.workstation.cases.totals import extent_of, summarise
from acinus.workstation.cases.view import OpinionView, copied
from acinus.workstation.refusals import ConflictError, NotFoundError
from acinus.workstation.reports.changes import changes_between
from acinus.workstation.reports.content import (
    Earlier,
    Issue,
    Report,
    ReportedSlide,
    ReportedSpecimen,
)
from acinus.workstation.store.audit import sha256
from acinus.workstation.store.database import settings_of
from acinus.workstation.store.schema import Case, SignedReport, Specimen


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
    changes = changes_between(signed(case, case.version).report, report)
    return report.model_copy(update={"changes": list(changes)})


def versions_of(case: Case) -> list[Earlier]:
    return [copied(Earlier, _issue(row).report, sha256=row.sha256) for row in case.reports]


def signed(case: Case, version: int) -> Issue:
    for row in case.reports:
        if row.version == version:
            return _issue(row, case.version if version < case.version else None)
    raise NotFoundError(f"Case {case.title} has no signed version {version}.")


def _issue(row: SignedReport, superseded_by: int | None = None) -> Issue:
    content = json.loads(row.content) if sha256(str(row.content)) == row.sha256 else {}
    if (content.get("case_id"), content.get("version")) != (row.case_id, row.version):
        raise ConflictError(
            f"Version {row.version} of this report no longer matches its signature: run "
            "acinus audit verify, and restore a backup."
        )
    return copied(Issue, row, content=content, superseded_by=superseded_by)


def _specimen(specimen: Specimen) -> ReportedSpecimen:
    decision = stored_decision(specimen.decision) if specimen.decision else None
    return copied(
        ReportedSpecimen,
        specimen,
        slides=[copied(ReportedSlide, slide) for slide in specimen.slides],
        decision=decision,
        extent=extent_of(decision.diagnosis) if decision else None,
    )
