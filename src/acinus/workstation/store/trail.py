"""Reading the audit trail, and checking it and the records that it vouches for."""

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any

from pydantic import Field
from sqlalchemy import select
from sqlalchemy.orm import Session

from acinus.errors import UsageError
from acinus.records import Record
from acinus.workstation.fields import Id, Line
from acinus.workstation.store.audit import hash_of, sha256
from acinus.workstation.store.database import Database
from acinus.workstation.store.schema import AuditEntry, SignedReport, StoredDecision

DECIDED, SIGNED = "decision.made", "report.signed"
MAX_FAULTS = 20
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
                vouched[entry.record] = json.loads(entry.details)["sha256"], entry.hash
            missing = {head for head in missing if not entry.hash.startswith(head)}
            entries, previous, last = entries + 1, entry.hash, entry.number
        faults += _unvouched(db, vouched)
    faults += ["The trail is empty."] * (not entries)
    faults += [f"No entry has the hash {head}: the trail was cut or rewritten." for head in missing]
    if len(faults) > MAX_FAULTS:
        faults[MAX_FAULTS:] = [f"There are {len(faults) - MAX_FAULTS} more faults."]
    return Verdict(entries=entries, head=previous, faults=tuple(faults))


def _unvouched(db: Session, vouched: dict[str, tuple[str, str]]) -> Iterator[str]:
    row: Any
    for noun, kind in (("decision", StoredDecision), ("report", SignedReport)):
        for row in db.execute(select(kind.__table__), execution_options=_STREAMED):
            digest, entry = vouched.pop(f"{noun} {row.id}", (None, None))
            if digest is None:
                yield f"The trail has no sound entry for {noun} {row.id}."
            elif digest != sha256(row.content):
                yield f"The content of {noun} {row.id} was changed."
            elif noun == "report" and entry != row.audit_hash:
                yield f"The trail up to report {row.id} was rewritten."
    yield from (f"The trail tells of {record}, which is gone." for record in vouched)
