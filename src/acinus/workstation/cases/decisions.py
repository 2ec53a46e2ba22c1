"""A pathologist's decision on a specimen, set against the suggestion that they saw."""

from datetime import datetime
from typing import Literal

from sqlalchemy.orm import Session

from acinus.errors import UsageError
from acinus.records import Record
from acinus.workstation.accounts.actor import Actor, Role
from acinus.workstation.cases.blinding import has_seen, is_withheld
from acinus.workstation.cases.details import Change
from acinus.workstation.cases.deviations import as_suggested, deviations, grade_deviations
from acinus.workstation.cases.diagnosis import Diagnosis
from acinus.workstation.cases.rules import check_diagnosis
from acinus.workstation.cases.state import changed, check_open, is_decided, is_fixed, slides_key
from acinus.workstation.cases.suggestion import Suggestion, suggest
from acinus.workstation.fields import Line, Text, has_words
from acinus.workstation.refusals import NotFoundError, StaleError
from acinus.workstation.store.schema import Specimen, StoredDecision, now
from acinus.workstation.store.trail import DECIDED, seal_of

Action = Literal["accept", "edit", "reject", "own"]
"""`own` is for when no grade is shown: the model gave none, or it is withheld."""


class NewDecision(Change):
    action: Action
    suggestion: Line = ""
    """The stamp of the one that was shown."""
    diagnosis: Diagnosis | None = None
    """May be left out to accept."""
    justification: Text = ""


class Decision(Record):
    format_version: int = 1
    reader: str
    username: str
    at: datetime
    action: Action
    blinded: bool
    """The reader had never been shown a suggestion for this tissue."""
    diagnosis: Diagnosis
    justification: str
    deviations: tuple[str, ...]
    suggestion: Suggestion


def stored_decision(row: StoredDecision) -> Decision:
    return Decision.model_validate_json(row.content)


def decide(db: Session, actor: Actor, specimen: Specimen, new: NewDecision) -> None:
    actor.require(Role.PATHOLOGIST)
    check_open(specimen.case, new.revision)
    if not specimen.slides:
        raise NotFoundError(f"Specimen {specimen.name} has no slides any more.")
    suggestion, blind = suggest(specimen), is_withheld(db, actor, specimen)
    shown = not blind and suggestion.status == "graded"
    if not blind and not new.suggestion:
        raise StaleError("The decision must name the stamp of the suggestion that was shown.")
    if not blind and new.suggestion != suggestion.stamp:
        raise StaleError("The suggestion is no longer the one that you saw.")
    if shown == (new.action == "own"):
        raise UsageError(
            "A grade is suggested: accept, edit or reject it."
            if shown
            else "No grade is shown for this specimen, so the action is own."
        )
    diagnosis = new.diagnosis or (
        as_suggested(suggestion) if new.action == "accept" else Diagnosis()
    )
    check_diagnosis(diagnosis, specimen)
    found = tuple(deviations(diagnosis, suggestion))
    if new.action == "accept" and found:
        raise UsageError(f"This differs from the suggestion, so edit it. {' '.join(found)}")
    if new.action in ("edit", "reject") and not has_words(new.justification):
        raise UsageError(f"To {new.action} the suggestion, give a justification.")
    if new.action == "reject" and not any(grade_deviations(diagnosis, suggestion)):
        raise UsageError(
            "This is the suggested diagnosis and score. To reject them, enter your own."
        )

    decision = Decision(
        reader=actor.name,
        username=actor.username,
        at=now(),
        action=new.action,
        blinded=blind and not has_seen(db, actor, specimen),
        diagnosis=diagnosis,
        justification=new.justification,
        deviations=found,
        suggestion=suggestion,
    )
    # A blind reader has not seen the colleague's decision, so theirs cannot replace it.
    standing = not (blind and specimen.decision)
    if standing and specimen.decision:
        specimen.decision.standing = False
    row = StoredDecision(
        user_id=actor.id,
        standing=standing,
        content=decision.model_dump_json(),
        at=decision.at,
        slides=slides_key(specimen),
        action=new.action,
        blinded=decision.blinded,
        model=" + ".join(sorted(model.label for model in suggestion.models)),
        suggested_group=suggestion.grade_group,
        decided_group=diagnosis.group,
    )
    specimen.decisions.append(row)
    db.flush()
    details = {"specimen": specimen.name, "standing": standing, "sha256": seal_of(row)}
    changed(db, actor, specimen.case, DECIDED, f"decision {row.id}", **details)


def unsettled(specimen: Specimen) -> str | None:
    """Why a specimen that has a decision must be decided again before it is signed."""
    standing = specimen.decision
    if standing is None or is_fixed(specimen.case):
        return None
    if not is_decided(specimen):
        return "Its slides have changed since the decision: decide again."
    decision = stored_decision(standing)
    for later in map(stored_decision, specimen.decisions[specimen.decisions.index(standing) + 1 :]):
        if later.diagnosis.headline != decision.diagnosis.headline:
            return f"The blind read of {later.reader} differs from the decision: decide again."
    if decision.action == "own":
        # It was made without a grade in sight, so no deviation from one has been justified.
        whole = decision.suggestion.status in ("graded", "suspicious")
        first = decision.suggestion if whole else suggest(specimen)
        if first.status == "pending":
            return "The model has not finished: wait for it, or cancel the analysis."
        if any(grade_deviations(decision.diagnosis, first)):
            return "The decision differs from the suggestion: accept, edit or reject that."
    return None
