"""Asking for a slide's analysis, and calling it off. The workers follow the slides' states."""

import uuid

from sqlalchemy import select
from sqlalchemy.orm import Session

from acinus.workstation.accounts.actor import Actor
from acinus.workstation.cases.state import refresh
from acinus.workstation.refusals import ConflictError
from acinus.workstation.store import audit
from acinus.workstation.store.database import settings_of
from acinus.workstation.store.schema import BUSY, STOPPED, Slide, SlideState

SYNTHETIC_MODEL = "phantom"


def requeue(db: Session, slide: Slide, *, urgent: bool) -> None:
    """An `urgent` slide has a person waiting for it, and goes ahead of a batch."""
    with db.no_autoflush:
        slide.model = SYNTHETIC_MODEL if slide.specimen.case.synthetic else settings_of(db).model
    slide.state, slide.job, slide.urgent = SlideState.PREPARING, uuid.uuid4().hex, urgent
    slide.progress, slide.message = 0, ""


def analyse_again(db: Session, actor: Actor, slide: Slide, *, urgent: bool = True) -> None:
    """The earlier analysis stands until the new one is done. No decision is touched."""
    if slide.state in BUSY:
        raise ConflictError(f"{slide.name} is being analysed already.")
    requeue(db, slide, urgent=urgent)
    _note(db, actor, slide, "analysis.requested")


def cancel(db: Session, actor: Actor, slide: Slide) -> None:
    if slide.state not in BUSY:
        raise ConflictError(f"{slide.name} is not being analysed.")
    slide.state, slide.message = SlideState.CANCELLED, f"Cancelled by {actor.name}."
    _note(db, actor, slide, "analysis.cancelled")


def slides_in(db: Session, *, stopped: bool) -> list[int]:
    """Those that failed or were cancelled; or else those that are waiting or running."""
    states = STOPPED if stopped else BUSY
    found = select(Slide.id).where(Slide.state.in_(states), ~Slide.removed).order_by(Slide.id)
    return list(db.scalars(found))


def _note(db: Session, actor: Actor, slide: Slide, action: str) -> None:
    audit.record(db, actor.username, action, f"slide {slide.id}", slide.specimen.case_id)
    refresh(slide.specimen.case)
