"""Making a slide of an upload, which may be a zip file of several parts."""

import shutil
import uuid
import zipfile
from pathlib import Path
from typing import Annotated

from pydantic import BeforeValidator

from acinus.errors import UsageError
from acinus.files import is_disk_full, settle
from acinus.slides.discover import SlideFiles, is_label_mask, signature_of, slides_under
from acinus.workstation.accounts.actor import Actor
from acinus.workstation.cases.details import Placement
from acinus.workstation.fields import Name, as_line
from acinus.workstation.imports.register import Outcome, register
from acinus.workstation.imports.uploads import UploadId, check_room, uploaded
from acinus.workstation.refusals import RefusalError, TooLargeError
from acinus.workstation.store.station import SLIDES_FOLDER, Station
from acinus.workstation.viewer.files import check_within

MAX_ZIPPED_FILES = 10_000
_SEVERAL_FILES = (".mrxs", ".vms", ".vmu")

FileName = Annotated[Name, BeforeValidator(lambda v: as_line(v) if isinstance(v, str) else v)]


class UploadedSlide(Placement):
    upload: UploadId
    name: FileName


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
