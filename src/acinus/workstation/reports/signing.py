"""Editing a draft, signing it, and opening a signed case again."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Literal

from sqlalchemy import select
from sqlalchemy.orm import Session

from acinus.errors import UsageError
from acinus.wording import some
from acinus.workstation.accounts.actor import Actor, Role
from acinus.workstation.cases.blinding import check_revealed
from acinus.workstation.cases.decisions import stored_decision, unsettled
from acinus.workstation.cases.details import Change
from acinus.workstation.cases.diagnosis import INVASIVE, Category
from acinus.workstation.cases.regions import has_cancer_drawn
from acinus.workstation.cases.state import (
    changed,
    check_open,
    check_revision,
    is_decided,
    is_signed,
    touch,
)
from acinus.workstation.fields import Reason, Text, has_words
from acinus.workstation.refusals import ConflictError
from acinus.workstation.reports.content import Report, Signature, draft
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


def blockers(db: Session, case: Case) -> Iterator[str]:
    """What stands between the draft and a signature."""
    if not case.accession:
        yield "The accession number is missing."
    if not (case.patient_name and (case.birth_date or case.record_number)):
        yield "The patient needs a name, and a birth date or a record number."
    if case.waiting_for:
        yield f"The case is waiting for {case.waiting_for}: end the wait first."
    if case.reopened == "addendum" and not has_words(case.addendum):
        yield "The addendum has no text."
    if not case.specimens and not case.version:
        yield "The case has no slides."
    targets = defaultdict(set)
    for specimen in case.specimens:
        name = f"Specimen {specimen.name}"
        if specimen.decision is None:
            yield f"{name} is not decided."
            continue
        decision = stored_decision(specimen.decision)
        if question := unsettled(specimen):
            yield f"{name}. {question}"
        if INVASIVE.isdisjoint(decision.diagnosis.categories):
            for slide in filter(lambda own: has_cancer_drawn(db, own), specimen.slides):
                yield f"{name} has no invasive carcinoma, and one is drawn on {slide.name}."
        if specimen.sampling == "targeted" and specimen.site and decision.diagnosis.score:
            targets[specimen.site.casefold()].add(decision.diagnosis.score)
    for site in (site for site, scores in targets.items() if len(scores) > 1):
        yield f"The target '{site}' has two grades: give it one, or name the targets apart."


def gaps(report: Report) -> Iterator[str]:
    decided = {own.name: own.decision.diagnosis for own in report.specimens if own.decision}
    if len(decided) < len(report.specimens):
        return
    with_tissue = (
        name for name, own in decided.items() if own.categories != (Category.INADEQUATE,)
    )
    if unconfirmed := [name for name in with_tissue if not decided[name].pieces]:
        lacking = "case total in millimetres" if report.summary.extent else "case total of cores"
        yield f"There is no {lacking}, since the cores of {some(unconfirmed)} are not confirmed."
    if report.summary.highest_score and not report.summary.global_score:
        needing = (n for n, d in decided.items() if d.score and not (d.pieces and d.percentages))
        yield f"A global grade needs confirmed cores and percentages in {some(needing)}."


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
