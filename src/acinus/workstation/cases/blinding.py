"""Second-read mode: what is withheld from whom, and who has already seen what.

Other readers' decisions are withheld with the suggestion, since "accepted" would give it away.
"""

from collections.abc import Collection, Sequence

from sqlalchemy import ColumnElement, Select, exists, insert, literal, select
from sqlalchemy.orm import Session

from acinus.workstation.accounts.actor import Actor
from acinus.workstation.refusals import ForbiddenError
from acinus.workstation.store.database import Database, settings_of
from acinus.workstation.store.schema import (
    Case,
    Sighting,
    Slide,
    Specimen,
    StoredAnalysis,
    StoredDecision,
)


def withheld(db: Session, actor: Actor, case_ids: Collection[int]) -> dict[int, int]:
    """The case of each specimen that this person has yet to read, in cases never signed."""
    if not settings_of(db).second_read:
        return {}
    own = exists().where(
        StoredDecision.specimen_id == Specimen.id, StoredDecision.user_id == actor.id
    )
    unread = (
        select(Specimen.id, Specimen.case_id)
        .join(Case)
        .where(Case.id.in_(case_ids), Case.version == 0, ~own)
        .where(Specimen.all_slides.any(~Slide.removed))
    )
    return dict(db.execute(unread).all())


def is_withheld(db: Session, actor: Actor, specimen: Specimen) -> bool:
    return specimen.id in withheld(db, actor, [specimen.case_id])


def check_revealed(db: Session, actor: Actor, case: Case) -> None:
    if withheld(db, actor, [case.id]):
        raise ForbiddenError(
            "Second-read mode withholds this until you have committed your own read of every "
            "specimen, or the case is signed."
        )


def has_seen(db: Session, actor: Actor, specimen: Specimen) -> bool:
    slides = [slide.id for slide in specimen.slides]
    seen = select(Sighting).where(Sighting.user_id == actor.id, Sighting.slide_id.in_(slides))
    return db.scalar(seen.limit(1)) is not None


def note_sightings(
    station: Database, actor: Actor, *, cases: Sequence[int] = (), specimens: Sequence[int] = ()
) -> None:
    """Call this before showing suggestions, so that no later read of them counts as blinded."""
    unseen = _unseen(actor, Specimen.case_id.in_(cases) if cases else Specimen.id.in_(specimens))
    with station.reading() as db:
        if db.execute(unseen.limit(1)).first() is None:
            return
    with station.writing() as db:
        db.execute(insert(Sighting).from_select(["user_id", "slide_id"], unseen))


def _unseen(actor: Actor, which: ColumnElement[bool]) -> Select[int, int]:
    return (
        select(literal(actor.id), Slide.id)
        .join(Slide.specimen)
        .where(which, exists().where(StoredAnalysis.slide_id == Slide.id))
        .where(~exists().where(Sighting.user_id == actor.id, Sighting.slide_id == Slide.id))
    )
