"""Finding the slides whose files are gone, and pointing them at their new places."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from sqlalchemy import select
from sqlalchemy.orm import Session

from acinus.errors import SlideError, UsageError
from acinus.progress import Progress, silent
from acinus.slides.discover import slides_under
from acinus.workstation.accounts.actor import OPERATOR, Actor
from acinus.workstation.cases.queueing import requeue
from acinus.workstation.cases.state import refresh
from acinus.workstation.fields import as_line
from acinus.workstation.store import audit
from acinus.workstation.store.schema import Case, Slide, SlideState, Specimen
from acinus.workstation.store.station import Station
from acinus.workstation.viewer.files import check_unchanged, digest_of


@dataclass(frozen=True)
class Missing:
    """A slide whose file is gone, or has given way to another."""

    id: int
    name: str
    case: str
    file: Path
    digest: str


def is_in_place(file: Path, digest: str) -> bool:
    try:
        check_unchanged(file, digest)
    except SlideError:
        return False
    return True


def relink_slides(
    station: Station, folders: Sequence[str | Path], progress: Progress = silent
) -> tuple[list[Missing], list[Missing]]:
    """Look for every missing slide in these folders. Gives those found, and those still missing."""
    roots = [Path(folder).resolve() for folder in folders]
    for folder, root in zip(folders, roots, strict=True):
        if not root.is_dir():
            raise UsageError(f"{folder} is not a folder.")
    missing, found = list(_missing(station, progress)), {}
    for lost, file in _matches(station, missing, roots, progress):
        if lost.id not in found:
            with station.writing() as db:
                relink(db, OPERATOR, db.get_one(Slide, lost.id), station.location_of(file))
            found[lost.id] = lost
    return list(found.values()), [lost for lost in missing if lost.id not in found]


def relink(db: Session, actor: Actor, slide: Slide, location: str) -> None:
    """Its analyses and decisions stay. An analysis that lacked the file is tried again."""
    case, changes = slide.specimen.case, audit.apply(slide, {"location": location})
    audit.record(db, actor.username, "slide.relinked", f"slide {slide.id}", case.id, **changes)
    if slide.state not in (SlideState.ANALYSED, SlideState.NOT_HE, SlideState.CANCELLED):
        requeue(db, slide, urgent=False)
    refresh(case)


def _missing(station: Station, progress: Progress) -> Iterator[Missing]:
    listed = select(Slide.id, Slide.name, Case.title, Slide.location, Slide.digest)
    listed = listed.select_from(Slide).join(Specimen).join(Case).where(~Slide.removed)
    with station.reading() as db:
        slides = db.execute(listed.order_by(Slide.id)).all()
    for done, (number, name, case, location, digest) in enumerate(slides):
        progress("Checking slides", done, len(slides))
        if not is_in_place(file := station.locate(location), digest):
            yield Missing(number, name, case, file, digest)


def _matches(
    station: Station, missing: list[Missing], roots: list[Path], progress: Progress
) -> Iterator[tuple[Missing, Path]]:
    """The digest only samples a file, so its name must agree too, and fit one slide alone."""
    named = defaultdict(list)
    for lost in missing:
        for name in {lost.name, as_line(lost.file.name)}:
            named[name].append(lost)
    present = [s for root in roots for s in slides_under(root, lambda p: p == station.folder)]
    for done, slide in enumerate(present):
        progress("Looking for slides", done, len(present))
        names = {as_line(slide.path.name), as_line(slide.files[0].name)}
        if namesakes := {lost for name in names for lost in named.get(name, [])}:
            with suppress(OSError, SlideError):  # a file that cannot be read is no match
                digest = digest_of(slide)
                owners = [lost for lost in namesakes if lost.digest == digest]
                if len(owners) == 1 and slide.files[0].stat().st_size:
                    yield owners[0], slide.files[0]
