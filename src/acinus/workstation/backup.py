"""Backing up and restoring. A backup's database is SQLite, whichever the workstation uses."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import datetime
from pathlib import Path

from sqlalchemy import func, insert, select, text
from sqlalchemy.orm import Session

from acinus.errors import SlideError, UsageError
from acinus.files import sha256_of, write_text
from acinus.progress import Progress, silent
from acinus.records import Record, read_versioned
from acinus.workstation.store import audit
from acinus.workstation.store.database import Database, settings_of, sqlite_url
from acinus.workstation.store.schema import Base, Numbered, Settings, Slide, now
from acinus.workstation.store.station import (
    BACKUP_FILE,
    DATABASE_FILE,
    MARKER_FILE,
    SLIDES_FOLDER,
    Station,
    named_database_errors,
)
from acinus.workstation.viewer.files import check_unchanged

# A restored credential might be one that was revoked after the backup.
_LEFT_OUT = ("credentials", "attempts", "workers")


class Backup(Record):
    format_version: int = 1
    made: datetime
    audit_entries: int
    audit_head: str
    slides_elsewhere: int
    """Imported where they lie, and so not in the backup."""
    damaged: list[str]
    """Uploaded slides whose files were already gone or changed."""
    files: dict[str, str]
    """The SHA-256 of each."""


def back_up(station: Station, out: str | Path, progress: Progress = silent) -> Backup:
    """Safe while the workstation runs. The folder appears only once it is whole."""
    out = Path(out)
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise UsageError(f"{out} exists: each backup takes a new folder.")
    out.parent.mkdir(parents=True, exist_ok=True)
    with named_database_errors(), _scratch(out) as partial:
        with station.writing() as db:
            audit.record(db, audit.COMMAND_LINE, "backup.started", "workstation")
        with closing(Database(sqlite_url(partial / DATABASE_FILE))) as copy:
            copy.migrate()
            with station.reading() as source, copy.writing() as target:
                _copy_tables(source, target)
                last, locations = (
                    audit.head(source),
                    source.execute(select(Slide.location, Slide.digest)).all(),
                )
        assert last
        uploads = {own: digest for own, digest in locations if own.startswith(f"{SLIDES_FOLDER}/")}
        for done, location in enumerate(uploads):
            progress("Copying slides", done, len(uploads))
            folder = Path(*Path(location).parts[:2])
            if (station.folder / folder).is_dir():
                shutil.copytree(station.folder / folder, partial / folder)
        files = sorted(filter(Path.is_file, partial.rglob("*")))
        backup = Backup(
            made=now(),
            audit_entries=last.number,
            audit_head=last.hash,
            slides_elsewhere=len(locations) - len(uploads),
            damaged=[own for own in uploads if not _sound(station.locate(own), uploads[own])],
            files={file.relative_to(partial).as_posix(): _settled(file) for file in files},
        )
        write_text(partial / BACKUP_FILE, backup.model_dump_json(indent=2) + "\n")
        if out.exists():
            out.rmdir()
        partial.rename(out)
    return backup


def read_backup(folder: Path) -> Backup:
    if not (folder / BACKUP_FILE).is_file():
        raise UsageError(f"{folder} is not a backup: it has no {BACKUP_FILE}.")
    return read_versioned(folder / BACKUP_FILE, Backup, UsageError)


def restore(
    backup: str | Path, data: str | Path, database: str | None = None, progress: Progress = silent
) -> Backup:
    """Into a new data folder and, if `database` is a URL, an empty PostgreSQL database."""
    source, data = Path(backup), Path(data)
    facts = read_backup(source)
    if (data / MARKER_FILE).exists() or (data / BACKUP_FILE).exists():
        raise UsageError(
            f"{data} is in use, and a restore overwrites nothing: choose a new --data."
        )
    for done, (name, digest) in enumerate(facts.files.items()):
        progress("Checking the backup", done, len(facts.files))
        if not (source / name).is_file() or sha256_of(source / name) != digest:
            raise UsageError(f"The backup is damaged: {name} is missing or has changed.")
    with named_database_errors(), Station(data, database) as station:
        station.make_folder()
        station.migrate()
        with station.reading() as db:
            if db.get(Settings, 1):
                raise UsageError("The database holds a workstation already: give an empty one.")
        if (source / SLIDES_FOLDER).is_dir():
            shutil.copytree(source / SLIDES_FOLDER, data / SLIDES_FOLDER, dirs_exist_ok=True)
            (data / SLIDES_FOLDER).chmod(0o700)
        # An older backup is brought up to date in a copy.
        with _scratch(station.incoming / "restore") as scratch:
            file = shutil.copyfile(source / DATABASE_FILE, scratch / DATABASE_FILE)
            with closing(Database(sqlite_url(file))) as copy:
                copy.migrate()
                with copy.reading() as stored, station.writing() as db:
                    _copy_tables(stored, db)
                    if not station.is_sqlite:
                        _continue_numbering(db)
                    audit.record(db, audit.COMMAND_LINE, "backup.restored", "workstation")
                    station.id = settings_of(db).station
        station.write_marker()
    return facts


@contextmanager
def _scratch(beside: Path) -> Iterator[Path]:
    folder = Path(tempfile.mkdtemp(".partial", f".{beside.name}.", beside.parent))
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def _sound(file: Path, digest: str) -> bool:
    try:
        check_unchanged(file, digest)
    except SlideError:
        return False
    return True


def _settled(file: Path) -> str:
    with file.open("r+b") as written:
        os.fsync(written.fileno())
    return sha256_of(file)


def _copy_tables(source: Session, target: Session) -> None:
    for table in Base.metadata.sorted_tables:
        if table.name not in _LEFT_OUT:
            rows = source.execute(select(table), execution_options={"yield_per": 500})
            for part in rows.mappings().partitions():
                target.execute(insert(table), list(map(dict, part)))


def _continue_numbering(db: Session) -> None:
    """PostgreSQL's counters know nothing of rows that came with their ids."""
    for kind in Numbered.__subclasses__():
        if last := db.scalar(select(func.max(kind.id))):
            statement = text("SELECT setval(pg_get_serial_sequence(:table, 'id'), :last)")
            db.execute(statement, {"table": kind.__tablename__, "last": last})
