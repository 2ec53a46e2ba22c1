"""Entering one slide in the database, unless it is there already."""

import filecmp
from collections.abc import Callable
from pathlib import Path
from typing import Literal

from sqlalchemy import select
from sqlalchemy.orm import Session

from acinus.errors import SlideError
from acinus.records import Record
from acinus.slides.discover import SlideFiles
from acinus.slides.failures import named_failures
from acinus.workstation.accounts.actor import Actor
from acinus.workstation.cases.details import Placement
from acinus.workstation.cases.filing import specimen_for
from acinus.workstation.cases.queueing import requeue
from acinus.workstation.cases.state import changed, refresh
from acinus.workstation.store import audit
from acinus.workstation.store.schema import STOPPED, Slide
from acinus.workstation.store.station import Station
from acinus.workstation.viewer.files import by_size, check_unchanged, digest_of, files_of


class Outcome(Record):
    name: str
    outcome: Literal["imported", "duplicate", "relinked", "refused"]
    message: str = ""
    case_id: int | None = None
    slide_id: int | None = None


def register(
    station: Station,
    actor: Actor,
    found: SlideFiles,
    name: str,
    place: Placement,
    *,
    keep: Callable[[], Path] | None = None,
    synthetic: bool = False,
) -> Outcome:
    """`keep` moves an upload to its lasting place, once nothing can refuse it any more."""
    with named_failures("file"):
        digest = digest_of(found)
    compared: dict[int, bool | None] = {}
    while True:
        with station.writing() as db:
            twins = db.scalars(select(Slide).filter_by(digest=digest, removed=False)).all()
            places = {s.id: station.locate(s.location) for s in twins if s.id not in compared}
            if not places:
                for twin in twins:
                    if compared[twin.id]:
                        return _outcome(name, twin, "duplicate", "It is already in")
                lost = next((s for s in twins if compared[s.id] is None and s.name == name), None)
                slide = lost or _new_slide(db, place, name, digest, synthetic)
                if not lost or slide.state in STOPPED:
                    requeue(db, slide, urgent=keep is not None)
                slide.location = station.location_of(keep() if keep else found.files[0])
                db.add(slide)
                db.flush()
                return _relinked(db, actor, slide) if lost else _imported(db, actor, slide, place)
        # The digest only samples the files. Reading them whole must not hold up other writers.
        compared |= {number: _same(found, file, digest) for number, file in places.items()}


def _same(found: SlideFiles, other: Path, digest: str) -> bool | None:
    """None where the other slide's file is gone, or another lies in its place."""
    if other == found.files[0]:
        return True
    try:
        check_unchanged(other, digest)
        pairs = zip(by_size(found), by_size(files_of(other)), strict=True)
        return all(filecmp.cmp(*pair, shallow=False) for pair in pairs)
    except (SlideError, OSError, ValueError):
        return None


def _new_slide(db: Session, place: Placement, name: str, digest: str, synthetic: bool) -> Slide:
    specimen = specimen_for(db, place, name, synthetic)
    db.flush()
    return Slide(
        specimen=specimen, name=name, digest=digest, stain=place.stain, stated_mpp=place.mpp
    )


def _imported(db: Session, actor: Actor, slide: Slide, place: Placement) -> Outcome:
    stated = place.model_dump(exclude_defaults=True)
    case, record = slide.specimen.case, f"slide {slide.id}"
    changed(db, actor, case, "slide.imported", record, name=slide.name, **stated)
    return _outcome(slide.name, slide, "imported", "It is in")


def _relinked(db: Session, actor: Actor, slide: Slide) -> Outcome:
    audit.record(db, actor.username, "slide.relinked", f"slide {slide.id}", slide.specimen.case_id)
    refresh(slide.specimen.case)
    return _outcome(slide.name, slide, "relinked", "It replaces the missing file in")


def _outcome(
    name: str, slide: Slide, outcome: Literal["imported", "duplicate", "relinked"], start: str
) -> Outcome:
    specimen = slide.specimen
    alias = f", as {slide.name}" * (slide.name != name)
    message = f"{start} case {specimen.case.title}, specimen {specimen.name}{alias}."
    return Outcome(
        name=name, outcome=outcome, message=message, case_id=specimen.case_id, slide_id=slide.id
    )
