"""Who has a case, what it waits for, and what colleagues think of it."""

from typing import Literal

from sqlalchemy.orm import Session

from acinus.errors import UsageError
from acinus.records import Record
from acinus.workstation.accounts.actor import Actor, Role
from acinus.workstation.cases.details import Change
from acinus.workstation.cases.filing import name_key
from acinus.workstation.cases.state import changed, check_open
from acinus.workstation.fields import Id, Line, Reason
from acinus.workstation.store import audit
from acinus.workstation.store.database import find
from acinus.workstation.store.schema import Case, Opinion, User


class Assignment(Change):
    assignee: Id | None = None


class Wait(Change):
    waiting_for: Literal["", "stains", "slides", "opinion"] = ""
    """Empty ends the wait."""
    note: Line = ""


class NewOpinion(Record):
    text: Reason
    colleague: Line = ""
    """Only for someone without an account. The report then also says who wrote it down."""


def assign(db: Session, actor: Actor, case: Case, wanted: Assignment) -> None:
    check_open(case, wanted.revision, addendum=True)
    user = None if wanted.assignee is None else find(db, User, wanted.assignee, "user")
    if user and (user.disabled or Role.PATHOLOGIST not in user.roles):
        raise UsageError(f"{user.name} is not an active pathologist.")
    case.assignee = user
    changed(db, actor, case, "case.assigned", to=user and user.username)


def wait(db: Session, actor: Actor, case: Case, wanted: Wait) -> None:
    check_open(case, wanted.revision, addendum=True)
    values = {"waiting_for": wanted.waiting_for, "waiting_note": wanted.waiting_for and wanted.note}
    if audit.apply(case, values):
        changed(db, actor, case, "case.waiting", waiting_for=wanted.waiting_for or "nothing")


def add_opinion(db: Session, actor: Actor, case: Case, new: NewOpinion) -> None:
    """On a signed case it is a second review, and enters no report unless one is signed later."""
    actor.require(Role.PATHOLOGIST)
    own = name_key(new.colleague) in ("", name_key(actor.name), name_key(actor.username))
    names = (actor.name, "") if own else (new.colleague, actor.name)
    opinion = Opinion(user_id=actor.id, name=names[0], recorded_by=names[1], text=new.text)
    case.opinions.append(opinion)
    db.flush()
    changed(db, actor, case, "opinion.added", f"opinion {opinion.id}", of=opinion.name)
