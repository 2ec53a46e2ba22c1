"""Files that arrive over the network. Each waits in `incoming` until it is filed."""

import shutil
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Annotated, BinaryIO

from pydantic import Field

from acinus.workstation.refusals import NoRoomError, NotFoundError, TooLargeError
from acinus.workstation.store.station import Station

MAX_BYTES = 50 * 2**30
SPARE_BYTES = 256 * 2**20
"""Left free on the disk, so that an upload cannot stop the database."""
KEPT_S = 24 * 3600
_FILE = "upload"

UploadId = Annotated[str, Field(pattern=r"^[0-9a-f]{32}$")]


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
