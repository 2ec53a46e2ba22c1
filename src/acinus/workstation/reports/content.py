"""Everything that a report says. Once signed, this is stored whole and never built again."""

from datetime import date, datetime
from typing import Any, Literal

from pydantic import Field

from acinus.records import Record
from acinus.workstation.cases.decisions import Decision
from acinus.workstation.cases.totals import Extent, Summary
from acinus.workstation.cases.view import OpinionView

ReportKind = Literal["original", "amendment", "addendum"]


class ReportedSlide(Record):
    id: int
    name: str
    stain: str
    digest: str

    @property
    def label(self) -> str:
        return self.name + f" ({self.stain})" * bool(self.stain)


class ReportedSpecimen(Record):
    name: str
    site: str
    sampling: str
    slides: list[ReportedSlide]
    decision: Decision | None
    extent: Extent | None

    @property
    def headline(self) -> str:
        return self.decision.diagnosis.headline if self.decision else "Not decided"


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
    superseded_by: int | None = Field(default=None, exclude=True)
    """The latest signed version, where that is a later one."""

    @property
    def report(self) -> Report:
        return Report.model_validate(self.content)
