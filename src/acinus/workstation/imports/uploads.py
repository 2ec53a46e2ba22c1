"""Files that arrive over the network. Each waits in `incoming` until it is filed."""

import shutil
import time
import uuid
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Annotated, BinaryIO

from pydantic import BeforeValidator, Field

from acinus.errors import UsageError
from acinus.files import is_disk_full, settle
from acinus.slides.discover import SlideFiles, is_label_mask, signature_of, slides_under
from acinus.workstation.accounts.actor import Actor
from acinus.workstation.cases.details import Placement
from acinus.workstation.fields import Name, as_line
from acinus.workstation.imports.register import Outcome, register
from acinus.workstation.refusals import NoRoomError, NotFoundError, RefusalError, TooLargeError
from acinus.workstation.store.station import SLIDES_FOLDER, Station
from acinus.workstation.viewer.files import check_within

MAX_BYTES = 50 * 2**30
MAX_ZIPPED_FILES = 10_000
SPARE_BYTES = 256 * 2**20
"""Left free on the disk, so that an upload cannot stop the database."""
KEPT_S = 24 * 3600
_FILE = "upload"
_SEVERAL_FILES = (".mrxs", ".vms", ".vmu")

UploadId = Annotated[str, Field(pattern=r"^[0-9a-f]{32}$")]
FileName = Annotated[Name, BeforeValidator(lambda v: as_line(v) if isinstance(v, str) else v)]


class UploadedSlide(Placement):
    upload: UploadId
    name: FileName


def check_room(station: Station, size: int, written: int = 0) -> None:
    if written + size > MAX_BYTES:
        raise TooLargeError(f"The file is over the limit of {MAX_BYTES // 2**30} GB.")
    if size + SPARE_BYTES > shutil.disk_usage(station.incoming).free:
        raise NoRoomError("The server's disk has no room for this file.")


@contextmanager
def receiving(station: Station) -> Iterator[tuple[str, BinaryIO]]:
    """An upload's id, and the file to write it to. Nothing is left of one that breaks off."""
    for old in station.incoming.iterdir():
        with suppress(OSError):
            if time.time() - old.stat().st_mtime > KEPT_S:
                shutil.rmtree(old)
    (folder := station.incoming / uuid.uuid4().hex).mkdir()
    try:
        with (folder / _FILE).open("wb") as file:
            yield folder.name, file
    except BaseException:
        shutil.rmtree(folder, ignore_errors=True)
        raise


def append(station: Station, file: BinaryIO, part: bytearray) -> None:
    """A sender need not have stated the length, and others may be filling the disk too."""
    check_room(station, len(part), file.tell())
    file.write(part)


def uploaded(station: Station, upload: str) -> Path:
    file = station.incoming / upload / _FILE
    if not file.is_file():
        raise NotFoundError("The upload is filed already, or has expired.")
    return file


def file_upload(station: Station, actor: Actor, new: UploadedSlide) -> Outcome:
    """After a refusal the upload is still there, to be filed with other details."""
    file = uploaded(station, new.upload)
    if not file.stat().st_size:
        raise UsageError("The file is empty.")
    if is_label_mask(Path(new.name)):
        raise UsageError("By its name this is a label mask, and not a slide.")
    work = file.with_name(uuid.uuid4().hex)
    home = station.folder / SLIDES_FOLDER / work.name
    zipped = not signature_of(file) and (
        zipfile.is_zipfile(file) or new.name.lower().endswith(".zip")
    )
    suffix = Path(new.name).suffix.lower()
    plain = suffix[1:].isascii() and suffix[1:].isalnum() and len(suffix) < 10
    kept = home / f"slide{suffix * plain}"

    def keep() -> Path:
        work.rename(home)
        return home / found.files[0].relative_to(work) if zipped else file.rename(kept)

    place = Placement(**new.model_dump(exclude={"upload", "name"}))
    work.mkdir()
    try:
        found = _unzipped(station, file, work) if zipped else _single(file, new.name)
        for part in found.files:
            settle(part)
        outcome = register(station, actor, found, new.name, place, keep=keep)
    except Exception:  # also of the commit, which comes after `keep`
        if not zipped and kept.exists():
            kept.rename(file)
        for folder in (work, home):
            shutil.rmtree(folder, ignore_errors=True)
        raise
    shutil.rmtree(file.parent, ignore_errors=True)
    return outcome


def _single(file: Path, name: str) -> SlideFiles:
    if signature_of(file) == "dicom" or name.lower().endswith(_SEVERAL_FILES):
        raise UsageError(
            "A DICOM, MIRAX or VMS slide is several files: upload them as one zip file, or import "
            "their folder."
        )
    return SlideFiles(file, (file,))


def _unzipped(station: Station, file: Path, folder: Path) -> SlideFiles:
    try:
        with zipfile.ZipFile(file) as archive:
            if len(archive.infolist()) > MAX_ZIPPED_FILES:
                raise TooLargeError(f"The zip file holds over {MAX_ZIPPED_FILES:,} files.")
            check_room(station, sum(member.file_size for member in archive.infolist()))
            archive.extractall(folder)
    except Exception as error:  # damage can make the decompressors raise anything
        if isinstance(error, RefusalError) or is_disk_full(error):
            raise
        cause = getattr(error, "strerror", None) or error
        raise UsageError(f"The zip file is damaged or cut short ({cause}).") from error
    slides = list(slides_under(folder, skip=lambda path: path.name == "__MACOSX"))
    if len(slides) != 1:
        raise UsageError(f"The zip file holds {len(slides)} slides, where one was expected.")
    check_within(slides[0], [folder])
    return slides[0]
