"""Entering one slide in the database, unless it is there already."""

import filecmp
from collections.abc import Callable
from pathlib import Path
from typing import Literal

from sqlalchemy import select
from sqlalchemy.orm import Session

from acinus.errors import SlideError
from acinus.records import Record
from acinus.slides.discover import SlideFiles, is_plainly_no_slide
from acinus.slides.failures import named_failures
from acinus.workstation.accounts.actor import Actor
from acinus.workstation.cases.details import Placement
from acinus.workstation.cases.filing import specimen_for
from acinus.workstation.cases.queueing import requeue
from acinus.workstation.cases.state import changed
from acinus.workstation.imports.mending import is_meant, mend
from acinus.workstation.imports.relinking import relink
from acinus.workstation.refusals import ConflictError
from acinus.workstation.store.schema import Slide
from acinus.workstation.store.station import Station
from acinus.workstation.viewer.files import by_size, check_unchanged, digest_of, files_of

Kind = Literal["imported", "duplicate", "relinked", "mended", "refused"]
_SAID = {
    "imported": "It is in",
    "duplicate": "It is already in",
    "relinked": "It replaces the missing file in",
    "mended": "It is tried again in",
}


class Outcome(Record):
    name: str
    outcome: Kind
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
        digest, broken = digest_of(found), is_plainly_no_slide(found.files[0])
    location = station.location_of(found.files[0])
    alike = select(Slide).filter_by(digest=digest, removed=False)
    if broken:  # such files are often alike, and each stands for a slide that its case lacks
        alike = alike.filter_by(location=location)
    compared: dict[int, bool | None] = {}
    while True:
        with station.writing() as db:
            twins = db.scalars(alike).all()
            places = {s.id: station.locate(s.location) for s in twins if s.id not in compared}
            if not places:
                same = next((s for s in twins if compared[s.id]), None)
                if same and same.location != location:
                    return _outcome(name, same, "duplicate")
                missing = [s for s in twins if compared[s.id] is None]
                if not same and (lost := _owner(missing, name, place)):
                    relink(db, actor, lost, station.location_of(keep()) if keep else location)
                    return _outcome(name, lost, "relinked")
                if mended := mend(db, actor, location, digest, place):
                    return _outcome(name, mended, "mended")
                if same:
                    return _outcome(name, same, "duplicate")
                slide = _new_slide(db, place, name, digest, synthetic)
                requeue(db, slide, urgent=keep is not None)
                slide.location = station.location_of(keep()) if keep else location
                return _imported(db, actor, slide, place)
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
    except SlideError, OSError, ValueError:
        return None


def _owner(missing: list[Slide], name: str, place: Placement) -> Slide | None:
    """Of the slides whose files are gone, the one that a file with their digest returns to.

    With nothing left to compare it with, its case's number or its name must agree as well.
    """
    numbered = [s for s in missing if place.accession and is_meant(s.specimen.case, place)]
    named = [s for s in (*numbered, *missing) if s.name == name]
    if missing and not (named or place.accession):
        raise ConflictError(
            f"It seems to be {missing[0].name}, which is missing from case "
            f"{missing[0].specimen.case.title}: import it under that name, or with its "
            "accession number."
        )
    return next(iter(named or numbered), None)


def _new_slide(db: Session, place: Placement, name: str, digest: str, synthetic: bool) -> Slide:
    specimen = specimen_for(db, place, name, synthetic)
    db.flush()
    return Slide(
        specimen=specimen, name=name, digest=digest, stain=place.stain, stated_mpp=place.mpp
    )


def _imported(db: Session, actor: Actor, slide: Slide, place: Placement) -> Outcome:
    db.add(slide)
    db.flush()
    stated = place.model_dump(exclude_defaults=True)
    case, record = slide.specimen.case, f"slide {slide.id}"
    changed(db, actor, case, "slide.imported", record, name=slide.name, **stated)
    return _outcome(slide.name, slide, "imported")


def _outcome(name: str, slide: Slide, outcome: Kind) -> Outcome:
    specimen = slide.specimen
    alias = f", as {slide.name}" * (slide.name != name)
    message = f"{_SAID[outcome]} case {specimen.case.title}, specimen {specimen.name}{alias}."
    return Outcome(
        name=name, outcome=outcome, message=message, case_id=specimen.case_id, slide_id=slide.id
    )
