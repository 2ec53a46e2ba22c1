"""Writing the audit trail. Each entry's hash covers the entry and the hash before it."""

import hashlib
import json
from typing import Any

from sqlalchemy import select
from sqlalchemy.orm import Session

from acinus.workstation.store.schema import AuditEntry, now

SERVER, WORKER, COMMAND_LINE, NOBODY = "(server)", "(worker)", "(command line)", "(not logged in)"
"""Actors that are not accounts. No username has brackets."""


def canonical(value: Any) -> str:
    """The one spelling of JSON that is hashed."""
    return json.dumps(value, sort_keys=True, separators=(",", ":"), ensure_ascii=False, default=str)


def sha256(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def hash_of(entry: Any, previous: str) -> str:
    fields = (entry.number, entry.at, entry.actor, entry.action, entry.record, entry.case_id)
    return sha256(canonical([previous, *fields, entry.details]))


def head(db: Session) -> AuditEntry | None:
    return db.scalar(select(AuditEntry).order_by(AuditEntry.number.desc()).limit(1))


def record(
    db: Session, actor: str, action: str, record: str, case_id: int | None = None, /, **details: Any
) -> AuditEntry:
    """Add an entry, in the writing transaction of the change that it tells of.

    `details` never hold a suggestion or a diagnosis, which second-read mode may be withholding.
    """
    last = head(db)
    entry = AuditEntry(
        number=last.number + 1 if last else 1,
        at=now().isoformat(timespec="milliseconds"),
        actor=actor,
        action=action,
        record=record,
        case_id=case_id,
        details=canonical(details),
    )
    entry.hash = hash_of(entry, last.hash if last else "")
    db.add(entry)
    return entry


def apply(row: object, values: dict[str, Any]) -> dict[str, Any]:
    """Set a row's values. Returns the old and new value of each that changed, for an entry."""
    changes = {
        name: {"old": getattr(row, name), "new": new}
        for name, new in values.items()
        if getattr(row, name) != new
    }
    for name in changes:
        setattr(row, name, values[name])
    return changes
