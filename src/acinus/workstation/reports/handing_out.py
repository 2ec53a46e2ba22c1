"""Giving a report to someone, which the audit trail records."""

from collections.abc import Callable
from typing import Literal

from acinus.records import Record
from acinus.workstation.accounts.actor import Actor
from acinus.workstation.cases.blinding import check_revealed, note_sightings
from acinus.workstation.cases.state import is_signed
from acinus.workstation.reports.content import Earlier, Issue
from acinus.workstation.reports.fhir import fhir_bundle
from acinus.workstation.reports.pdf import pdf_of
from acinus.workstation.reports.readiness import blockers, gaps
from acinus.workstation.reports.versions import draft, signed, versions_of
from acinus.workstation.store import audit
from acinus.workstation.store.database import find
from acinus.workstation.store.schema import Case
from acinus.workstation.store.station import Station

Form = Literal["json", "pdf", "fhir"]
FORMS: dict[str, tuple[str, str, Callable[[Issue], bytes]]] = {
    "json": ("application/json", "json", lambda issue: issue.model_dump_json(indent=2).encode()),
    "pdf": ("application/pdf", "pdf", pdf_of),
    "fhir": ("application/fhir+json", "fhir.json", fhir_bundle),
}
"""Media type, file ending and writer."""


class ReportView(Record):
    revision: int
    issue: Issue
    blockers: list[str]
    """Why a draft cannot be signed yet."""
    gaps: list[str]
    """What a draft will lack if it is signed as it is."""
    versions: list[Earlier]


def view_report(
    station: Station, actor: Actor, case_id: int, version: int | Literal["draft"] | None
) -> ReportView:
    """By default the latest signed version, so that no half-made amendment passes for it."""
    with station.reading() as db:
        case = find(db, Case, case_id, "case")
        check_revealed(db, actor, case)
        if isinstance(version, int) or is_signed(case) or (case.version and not version):
            issue, found = signed(case, version if isinstance(version, int) else case.version), []
        else:
            issue = Issue(content=draft(db, case).model_dump(mode="json"))
            found = list(blockers(db, case))
        view = ReportView(
            revision=case.revision,
            issue=issue,
            blockers=found,
            gaps=[] if issue.sha256 else list(gaps(issue.report)),
            versions=versions_of(case),
        )
    station.note_view(actor.username, "report.viewed", _name(issue), case_id)
    note_sightings(station, actor, cases=[case_id])
    return view


def export_report(station: Station, actor: Actor, issue: Issue, form: Form) -> bytes:
    data = FORMS[form][2](issue)
    with station.writing() as db:
        case_id = issue.content["case_id"]
        audit.record(db, actor.username, "report.exported", _name(issue), case_id, form=form)
    return data


def _name(issue: Issue) -> str:
    draft = "" if issue.sha256 else " (draft)"
    return f"case {issue.content['case_id']} version {issue.content['version']}{draft}"
