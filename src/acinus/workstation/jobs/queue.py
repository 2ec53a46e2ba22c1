"""The state of the analyses, for people who wait for them."""

from datetime import UTC, datetime, timedelta

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from acinus.records import Record
from acinus.workstation.store.schema import (
    BUSY,
    STOPPED,
    Case,
    Heartbeat,
    Slide,
    SlideState,
    Specimen,
)

DEAD_AFTER = timedelta(seconds=10)
BUSY_LISTED, STOPPED_LISTED = 50, 500


class QueuedSlide(Record):
    id: int
    name: str
    state: str
    progress: float
    message: str
    case_id: int
    title: str


class Queue(Record):
    workers: int
    busy: int
    stopped: int
    slides: list[QueuedSlide]
    """The first of the busy ones, and the latest of those that failed or were cancelled."""


def database_time(db: Session) -> datetime:
    """Hosts' clocks differ, so heartbeats go by the database's."""
    moment = db.scalars(select(func.current_timestamp())).one()
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


def live_workers(db: Session) -> set[str]:
    return set(
        db.scalars(select(Heartbeat.id).where(Heartbeat.at > database_time(db) - DEAD_AFTER))
    )


def queue_state(db: Session) -> Queue:
    slides: list[QueuedSlide] = []
    counts = []
    columns = Slide.id, Slide.name, Slide.state, Slide.progress, Slide.message
    running_first = Slide.state != SlideState.ANALYSING, Slide.urgent.desc(), Slide.id
    for states, order, most in (
        (BUSY, running_first, BUSY_LISTED),
        (STOPPED, (Slide.id.desc(),), STOPPED_LISTED),
    ):
        wanted = Slide.state.in_(states), ~Slide.removed, Case.status != "signed"
        found = select(*columns, Specimen.case_id, Case.title).select_from(Slide)
        found = found.join(Specimen).join(Case).where(*wanted)
        counts.append(db.scalars(select(func.count()).select_from(found.subquery())).one())
        rows = db.execute(found.order_by(*order).limit(most)).mappings()
        slides += map(QueuedSlide.model_validate, rows)
    return Queue(workers=len(live_workers(db)), busy=counts[0], stopped=counts[1], slides=slides)
