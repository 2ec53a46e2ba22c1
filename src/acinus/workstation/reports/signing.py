"""Editing a draft, signing it, and opening a signed case again."""

from typing import Literal

from sqlalchemy import select
from sqlalchemy.orm import Session

from acinus.errors import UsageError
from acinus.workstation.accounts.actor import Actor, Role
from acinus.workstation.cases.blinding import check_revealed
from acinus.workstation.cases.details import Change
from acinus.workstation.cases.state import (
    changed,
    check_open,
    check_revision,
    is_decided,
    is_signed,
    touch,
)
from acinus.workstation.fields import Reason, Text
from acinus.workstation.refusals import ConflictError
from acinus.workstation.reports.content import Signature
from acinus.workstation.reports.readiness import blockers
from acinus.workstation.reports.versions import draft
from acinus.workstation.reports.wording import in_short
from acinus.workstation.store import audit
from acinus.workstation.store.schema import AuditEntry, Case, SignedReport, now
from acinus.workstation.store.trail import SIGNED

MEANING = "I have reviewed this case, and I am the author of this report and approve it."
_CLOSED = {"reopened": "", "reason": "", "addendum": ""}


class DraftChange(Change):
    comment: Text = ""
    addendum: Text = ""


class Reopening(Change):
    kind: Literal["amendment", "addendum"] = "amendment"
    reason: Reason


def change_draft(db: Session, actor: Actor, case: Case, change: DraftChange) -> None:
    actor.require(Role.PATHOLOGIST)
    check_revealed(db, actor, case)
    values = change.stated()
    check_open(case, change.revision, addendum="comment" not in values)
    if change.addendum and not case.reopened:
        raise UsageError("No addendum is open.")
    if changes := audit.apply(case, values):
        # The words are left out of the trail, where second-read mode could not withhold them.
        changed(db, actor, case, "report.edited", fields=list(changes))


def check_signable(db: Session, actor: Actor, case: Case, revision: int) -> None:
    actor.require(Role.PATHOLOGIST)
    check_open(case, revision, addendum=True)
    check_revealed(db, actor, case)
    if found := list(blockers(db, case)):
        raise ConflictError(" ".join(found))


def sign(db: Session, actor: Actor, case: Case, revision: int) -> None:
    """The caller has just checked the signer's password."""
    check_signable(db, actor, case, revision)
    moment = now().astimezone().replace(microsecond=0)
    signature = Signature(name=actor.name, username=actor.username, at=moment, meaning=MEANING)
    report = draft(db, case).model_copy(update={"signature": signature})
    content = audit.canonical(report.model_dump(mode="json"))
    facts = {"version": report.version, "sha256": audit.sha256(content)}
    case.reports.append(
        row := SignedReport(**facts, content=content, audit_number=0, audit_hash="")
    )
    db.flush()
    entry = audit.record(db, actor.username, SIGNED, f"report {row.id}", case.id, **facts)
    row.audit_number, row.audit_hash = entry.number, entry.hash
    audit.apply(case, {"version": report.version, "signed_as": in_short(report), **_CLOSED})
    touch(actor, case)


def reopen(db: Session, actor: Actor, case: Case, wanted: Reopening) -> None:
    """An open addendum may become an amendment, where it turns out that more must change."""
    actor.require(Role.PATHOLOGIST)
    check_revision(case, wanted.revision)
    if not (is_signed(case) or (case.reopened, wanted.kind) == ("addendum", "amendment")):
        raise ConflictError("The case is open already.")
    case.reopened, case.reason = wanted.kind, wanted.reason
    changed(db, actor, case, "report.reopened", kind=wanted.kind, reason=wanted.reason)


def withdraw(db: Session, actor: Actor, case: Case, wanted: Change) -> None:
    """Close an amendment or addendum that has changed nothing."""
    actor.require(Role.PATHOLOGIST)
    check_revision(case, wanted.revision)
    if not case.reopened:
        raise ConflictError("No amendment or addendum is open.")
    same = not draft(db, case).changes
    since = AuditEntry.case_id == case.id, AuditEntry.number > case.reports[-1].audit_number
    drawn = db.scalar(select(AuditEntry.number).where(*since, AuditEntry.action.like("region.%")))
    if case.addendum or drawn or not (same and all(map(is_decided, case.specimens))):
        raise ConflictError("The case has changed since it was signed, so sign the new version.")
    audit.apply(case, _CLOSED | {"waiting_for": "", "waiting_note": ""})
    changed(db, actor, case, "report.reopening_withdrawn")
