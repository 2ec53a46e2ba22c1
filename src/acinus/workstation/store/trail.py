"""Reading the audit trail, and checking it and the records that it vouches for."""

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any

from pydantic import Field
from sqlalchemy import func, select
from sqlalchemy.orm import Session

from acinus.errors import UsageError
from acinus.records import Record
from acinus.workstation.fields import Id, Line
from acinus.workstation.store.audit import canonical, hash_of, sha256
from acinus.workstation.store.database import Database
from acinus.workstation.store.schema import AuditEntry, Case, SignedReport, StoredDecision

DECIDED, SIGNED = "decision.made", "report.signed"
MAX_FAULTS = 20
_SEALED = (
    *("id", "specimen_id", "user_id", "content", "at", "slides"),
    *("action", "blinded", "model", "suggested_group", "decided_group"),
)
"""Stored trails depend on this list, so a new column does not join it."""
_STREAMED = {"yield_per": 2000}


class Entry(Record):
    number: int
    at: str
    actor: str
    action: str
    record: str
    case_id: int | None
    details: str
    """JSON, as it was hashed."""
    hash: str


class TrailQuery(Record):
    actor: Line = ""
    action: Line = ""
    """Or its start, such as `report`."""
    case: Id | None = None
    before: Id | None = None
    size: int = Field(default=100, ge=1, le=1000)


class Verdict(Record):
    entries: int
    head: str
    faults: tuple[str, ...]


def seal_of(decision: Any) -> str:
    """Covers all of a stored decision that never changes."""
    return sha256(canonical({name: getattr(decision, name) for name in _SEALED}))


def read_trail(db: Session, query: TrailQuery) -> list[Entry]:
    """The latest first."""
    found = select(AuditEntry).order_by(AuditEntry.number.desc()).limit(query.size)
    if query.actor:
        found = found.where(AuditEntry.actor == query.actor.casefold())
    if query.action:
        found = found.where(AuditEntry.action.startswith(query.action.casefold(), autoescape=True))
    if query.case:
        found = found.where(AuditEntry.case_id == query.case)
    if query.before:
        found = found.where(AuditEntry.number < query.before)
    return [Entry.model_validate(entry, from_attributes=True) for entry in db.scalars(found)]


def verify_audit(station: Database, heads: Sequence[str] = ()) -> Verdict:
    """`heads` are hashes that were kept elsewhere, as on a report: each must be in the trail."""
    missing = {"".join(head.lower().split()) for head in heads}
    if not all(re.fullmatch(r"[0-9a-f]{16,64}", head) for head in missing):
        raise UsageError("A head is an audit hash from a report or backup: give 16 digits or more.")
    faults, vouched, entries, previous, last = [], {}, 0, "", 0
    with station.reading() as db:
        in_order = select(AuditEntry.__table__).order_by(AuditEntry.number)
        for entry in db.execute(in_order, execution_options=_STREAMED):
            if entry.number != last + 1:
                faults.append(f"Entries {last + 1} to {entry.number - 1} are missing.")
            elif hash_of(entry, previous) != entry.hash:
                faults.append(f"Entry {entry.number} was changed.")
            elif entry.action in (DECIDED, SIGNED):
                vouched[entry.record] = entry
            missing = {head for head in missing if not entry.hash.startswith(head)}
            entries, previous, last = entries + 1, entry.hash, entry.number
        faults += [*_decision_faults(db, vouched), *_report_faults(db, vouched)]
        faults += [f"The trail tells of {record}, which is gone." for record in vouched]
    faults += ["The trail is empty."] * (not entries)
    faults += [f"No entry has the hash {head}: the trail was cut or rewritten." for head in missing]
    if len(faults) > MAX_FAULTS:
        faults[MAX_FAULTS:] = [f"There are {len(faults) - MAX_FAULTS} more faults."]
    return Verdict(entries=entries, head=previous, faults=tuple(faults))


def _decision_faults(db: Session, vouched: dict[str, Any]) -> Iterator[str]:
    """From the latest back: a specimen's standing decision is the last that was made as such."""
    settled = set()
    latest_first = select(StoredDecision.__table__).order_by(StoredDecision.id.desc())
    for row in db.execute(latest_first, execution_options=_STREAMED):
        if (entry := vouched.pop(f"decision {row.id}", None)) is None:
            yield f"The trail has no sound entry for decision {row.id}."
            continue
        details = json.loads(entry.details)
        stands = details["standing"] and row.specimen_id not in settled
        if (details["sha256"], stands) != (seal_of(row), row.standing):
            yield f"Decision {row.id} was changed."
        if stands:
            settled.add(row.specimen_id)


def _report_faults(db: Session, vouched: dict[str, Any]) -> Iterator[str]:
    for row in db.execute(select(SignedReport.__table__), execution_options=_STREAMED):
        if (entry := vouched.pop(f"report {row.id}", None)) is None:
            yield f"The trail has no sound entry for report {row.id}."
            continue
        stated = canonical({"version": row.version, "sha256": row.sha256})
        same = (stated, row.case_id) == (entry.details, entry.case_id)
        if not same or sha256(str(row.content)) != row.sha256:
            yield f"Report {row.id} was changed."
        elif (row.audit_number, row.audit_hash) != (entry.number, entry.hash):
            yield f"The trail up to report {row.id} was rewritten."
    latest = select(func.max(SignedReport.version)).where(SignedReport.case_id == Case.id)
    wrong = select(Case.id).where(Case.version != func.coalesce(latest.scalar_subquery(), 0))
    yield from (f"Case {case} does not know its latest report." for case in db.scalars(wrong))
