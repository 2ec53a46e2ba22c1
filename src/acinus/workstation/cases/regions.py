"""Regions that a reader draws, to correct the model."""

from typing import Annotated, Literal

import numpy as np
from pydantic import Field
from sqlalchemy import func, select
from sqlalchemy.orm import Session

from acinus.errors import UsageError
from acinus.records import Record
from acinus.slides.annotations.shapes import enclosed
from acinus.workstation.accounts.actor import Actor, Role
from acinus.workstation.cases.blinding import is_withheld
from acinus.workstation.cases.state import check_open, find_slide
from acinus.workstation.refusals import NotFoundError, TooLargeError
from acinus.workstation.store import audit
from acinus.workstation.store.schema import DrawnRegion, Slide, User

RegionKind = Literal["benign", "gleason3", "gleason4", "cribriform", "gleason5"]
MAX_REGIONS, MAX_POINTS = 500, 2000
Coordinate = Annotated[float, Field(ge=-1e9, le=1e9)]


class NewRegion(Record):
    kind: RegionKind
    points: list[tuple[Coordinate, Coordinate]] = Field(min_length=3, max_length=MAX_POINTS)
    """In pixels of the slide's finest level."""


class Drawn(NewRegion):
    id: int
    by: str


def draw(db: Session, actor: Actor, slide: Slide, new: NewRegion) -> int:
    actor.require(Role.PATHOLOGIST)
    check_open(slide.specimen.case)
    if not (slide.width and slide.height and slide.counted):
        raise UsageError("Regions are drawn on H&E slides that can be shown.")
    if (
        db.scalar(select(func.count()).where(DrawnRegion.slide_id == slide.id)) or 0
    ) >= MAX_REGIONS:
        raise TooLargeError(f"A slide takes at most {MAX_REGIONS} regions.")
    points = np.clip(new.points, 0, (slide.width, slide.height)).round(1)
    if enclosed(points).area < 1:
        raise UsageError("The outline encloses nothing of the slide.")
    region = DrawnRegion(slide_id=slide.id, user_id=actor.id, kind=new.kind, points=points.tolist())
    db.add(region)
    db.flush()
    _note(db, actor, slide, region, "region.drawn")
    return region.id


def erase(db: Session, actor: Actor, region_id: int) -> None:
    actor.require(Role.PATHOLOGIST)
    region = db.get(DrawnRegion, region_id)
    slide = find_slide(db, region.slide_id) if region else None
    if not (region and slide and region.id in [seen.id for seen in drawn_on(db, actor, slide)]):
        raise NotFoundError(f"There is no region {region_id}.")
    check_open(slide.specimen.case)
    _note(db, actor, slide, region, "region.erased")
    db.delete(region)


def drawn_on(db: Session, actor: Actor, slide: Slide) -> list[Drawn]:
    found = select(DrawnRegion, User.name).join(User).where(DrawnRegion.slide_id == slide.id)
    if is_withheld(db, actor, slide.specimen):
        found = found.where(User.id == actor.id)
    return [
        Drawn.model_validate({"id": own.id, "by": name, "kind": own.kind, "points": own.points})
        for own, name in db.execute(found.order_by(DrawnRegion.id))
    ]


def has_cancer_drawn(db: Session, slide: Slide) -> bool:
    found = select(DrawnRegion.id).filter_by(slide_id=slide.id).where(DrawnRegion.kind != "benign")
    return db.scalar(found.limit(1)) is not None


def _note(db: Session, actor: Actor, slide: Slide, region: DrawnRegion, action: str) -> None:
    case_id = slide.specimen.case_id
    audit.record(db, actor.username, action, f"region {region.id}", case_id, slide=slide.id)
