"""Importing slides where they lie, from the folders that the server was told to permit."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

from pydantic import Field
from sqlalchemy import func, select

from acinus.errors import AcinusError, UsageError
from acinus.files import printable
from acinus.records import Record
from acinus.slides.discover import SlideFiles, is_label_mask, slides_named, slides_under
from acinus.wording import some
from acinus.workstation.accounts.actor import Actor
from acinus.workstation.cases.details import Placement
from acinus.workstation.fields import as_line
from acinus.workstation.imports.lacking import hold_lacking_cases
from acinus.workstation.imports.register import Outcome, register
from acinus.workstation.imports.table import MAX_SLIDES, check_size, read_placements
from acinus.workstation.imports.uploads import UploadId, uploaded
from acinus.workstation.refusals import ForbiddenError
from acinus.workstation.store.schema import Slide
from acinus.workstation.store.station import Station
from acinus.workstation.viewer.files import check_within, is_within

MAX_OFFERED = 300


class FolderImport(Record):
    folder: str = Field(min_length=1, max_length=4096)
    table: UploadId | None = None
    """Its paths start at the folder. Without one, each slide makes a case of its own."""


class Imported(Record):
    slides: list[Outcome]
    notes: list[str]


def offered_folders(roots: Sequence[Path]) -> list[str]:
    """The permitted folders and those directly in them, the latest name first."""
    found = list(roots)
    for root in roots:
        with suppress(OSError):
            inner = (p for p in root.iterdir() if p.is_dir() and not p.name.startswith("."))
            found += sorted(islice(inner, 10 * MAX_OFFERED), reverse=True)[:MAX_OFFERED]
    return list(map(printable, found))


def import_folder(
    station: Station, actor: Actor, roots: Sequence[Path], request: FolderImport
) -> Imported:
    """A faulty table imports nothing. After that each slide stands or falls alone."""
    folder = Path(request.folder.strip(' "'))
    if not (folder.is_absolute() and is_within(folder, roots)):
        raise ForbiddenError(f"{folder} is not in a folder that this server may import from.")
    if not folder.is_dir():
        raise UsageError(f"{folder} is not a folder.")
    folder = folder.resolve()
    present = list(islice(_slides(station, folder, roots), MAX_SLIDES + 1))
    planned = [(slide, Placement()) for slide in present]
    notes: list[str] = []
    if request.table:
        rows, notes = read_placements(uploaded(station, request.table), folder)
        planned = list(zip(_named(list(rows), station, roots), rows.values(), strict=True))
        listed = {file for slide, _ in planned for file in slide.files}
        if left := [s.path.name for s in present if listed.isdisjoint(s.files)]:
            notes.append(f"Not in the table, so not imported: {some(map(as_line, left))}.")
    if not planned:
        raise UsageError(f"No slides were found in {folder}.")
    check_size(len(planned))

    outcomes = []
    for slide, place in planned:
        name = as_line(slide.path.name)
        try:
            check_within(slide, roots)
            outcomes.append(register(station, actor, slide, name, place))
        except AcinusError as error:
            outcomes.append(Outcome(name=name, outcome="refused", message=printable(str(error))))
    places = (place for _, place in planned)
    if held := hold_lacking_cases(station, actor, zip(places, outcomes, strict=True)):
        notes.append(f"These cases lack a listed slide, and wait: {some(held, 20)}.")
    if names := _replacements(station, outcomes):
        notes.append(
            f"These lie where an earlier slide did, which still counts until it is removed from "
            f"its case: {some(names)}."
        )
    return Imported(slides=outcomes, notes=notes)


def _replacements(station: Station, outcomes: list[Outcome]) -> list[str]:
    """A second scan under the first one's name would count the same tissue twice."""
    latest = select(func.max(Slide.id)).where(~Slide.removed).group_by(Slide.location)
    with station.reading() as db:
        later = set(db.scalars(latest.having(func.count() > 1)))
    return [own.name for own in outcomes if own.outcome == "imported" and own.slide_id in later]


def _slides(station: Station, folder: Path, roots: Sequence[Path]) -> Iterator[SlideFiles]:
    def skip(path: Path) -> bool:
        leads_out = path.is_symlink() and path.is_dir() and not is_within(path, roots)
        return leads_out or is_label_mask(path) or path == station.folder

    return slides_under(folder, skip)


def _named(paths: list[Path], station: Station, roots: Sequence[Path]) -> Iterator[SlideFiles]:
    for path in paths:
        if not is_within(path, roots):
            raise ForbiddenError(f"The table names {path}, which is outside the permitted folders.")
    for slide in slides_named(paths):
        is_folder = slide.path.is_dir()
        inner = list(islice(_slides(station, slide.path, roots), 2)) if is_folder else []
        if len(inner) > 1:
            raise UsageError(f"The table names {slide.path}, a folder of several slides.")
        yield inner[0] if inner else slide
