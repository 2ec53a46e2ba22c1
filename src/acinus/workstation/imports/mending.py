"""Importing a failed slide again, after its file or its row of the table was put right."""

from sqlalchemy import select
from sqlalchemy.orm import Session

from acinus.workstation.accounts.actor import Actor
from acinus.workstation.cases.details import Identity, Placement
from acinus.workstation.cases.filing import patient_conflict
from acinus.workstation.cases.queueing import requeue
from acinus.workstation.cases.state import changed
from acinus.workstation.store import audit
from acinus.workstation.store.schema import STOPPED, Case, Slide


def is_meant(case: Case, place: Placement) -> bool:
    """Whether an import names this case: by its number, or else by all that is known of it."""
    return not patient_conflict(case, place) and all(
        str(getattr(case, key) or "").casefold() == str(getattr(place, key) or "").casefold()
        for key in (["accession"] if case.accession else Identity.model_fields)
    )


def mend(db: Session, actor: Actor, location: str, digest: str, place: Placement) -> Slide | None:
    """The slide at this place, if it takes the file or the pixel size that it is now given.

    Nothing may rest on what it was before, and it takes another file only if its own never opened.
    """
    stopped = select(Slide).where(Slide.state.in_(STOPPED), ~Slide.removed)
    for slide in db.scalars(stopped.filter_by(location=location)).all():
        case, seen = slide.specimen.case, slide.width is not None and slide.digest != digest
        if seen or slide.analyses or slide.specimen.decisions or not is_meant(case, place):
            continue
        values = {"digest": digest, "stated_mpp": place.mpp or slide.stated_mpp}
        if changes := audit.apply(slide, values):
            requeue(db, slide, urgent=False)
            changed(db, actor, case, "slide.mended", f"slide {slide.id}", **changes)
            return slide
    return None
