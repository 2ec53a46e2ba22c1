"""Backing up and restoring. A backup's database is SQLite, whichever the workstation uses."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from datetime import datetime
from pathlib import Path

from sqlalchemy import func, insert, select, text
from sqlalchemy.orm import Session

from acinus.errors import AcinusError, UsageError
from acinus.files import is_disk_full, is_there, settle, sha256_of, write_text
from acinus.progress import Progress, silent
from acinus.records import Record, read_versioned
from acinus.workstation.imports.relinking import is_in_place
from acinus.workstation.store import audit
from acinus.workstation.store.database import Database, settings_of, sqlite_url
from acinus.workstation.store.schema import Base, Numbered, Settings, Slide, now
from acinus.workstation.store.station import (
    BACKUP_FILE,
    DATABASE_FILE,
    INCOMING_FOLDER,
    MARKER_FILE,
    SLIDES_FOLDER,
    Station,
)
from acinus.workstation.store.trouble import is_sqlite_full, named_database_errors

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
    with named_database_errors(), station.writing() as db:
        audit.record(db, audit.COMMAND_LINE, "backup.started", "workstation")
    with _filling(out), _scratch(out) as partial:
        with (
            _database_in(partial) as copy,
            station.reading() as source,
            copy.writing() as target,
        ):
            _copy_tables(source, target)
            last = audit.head(source)
            locations = source.execute(select(Slide.location, Slide.digest)).all()
        assert last
        uploads = {own: digest for own, digest in locations if own.startswith(f"{SLIDES_FOLDER}/")}
        homes = [station.folder.joinpath(*Path(own).parts[:2]) for own in uploads]
        _copy_files(_files_in(homes, station.folder), station.folder, partial, progress)
        backup = Backup(
            made=now(),
            audit_entries=last.number,
            audit_head=last.hash,
            slides_elsewhere=len(locations) - len(uploads),
            damaged=[own for own in uploads if not is_in_place(station.locate(own), uploads[own])],
            files={name: sha256_of(partial / name) for name in _files_in([partial], partial)},
        )
        write_text(partial / BACKUP_FILE, backup.model_dump_json(indent=2) + "\n")
        settle(partial / BACKUP_FILE)
        if out.exists():
            out.rmdir()
        partial.rename(out)
    return backup


def read_backup(folder: Path) -> Backup:
    if not is_there(folder / BACKUP_FILE):
        raise UsageError(f"{folder} is not a backup: it has no {BACKUP_FILE}.")
    return read_versioned(folder / BACKUP_FILE, Backup, UsageError)


def restore(
    backup: str | Path, data: str | Path, database: str | None = None, progress: Progress = silent
) -> Backup:
    """Into a new data folder and, if `database` is a URL, an empty PostgreSQL database."""
    source, data = Path(backup), Path(data).resolve()
    facts = read_backup(source)
    if (data / MARKER_FILE).exists() or (data / BACKUP_FILE).exists():
        raise UsageError(
            f"{data} is in use, and a restore overwrites nothing: choose a new --data."
        )
    for done, (name, digest) in enumerate(facts.files.items()):
        progress("Checking the backup", done, len(facts.files))
        if not (source / name).is_file() or sha256_of(source / name) != digest:
            raise UsageError(f"The backup is damaged: {name} is missing or has changed.")
    with _filling(data), _undone_on_failure(data), Station(data, database) as station:
        station.make_folder()
        station.migrate()
        with station.reading() as db:
            if db.get(Settings, 1):
                raise UsageError("The database holds a workstation already: give an empty one.")
        _copy_files(_files_in([source / SLIDES_FOLDER], source), source, data, progress)
        # An older backup is brought up to date in a copy.
        with _scratch(station.incoming / "restore") as scratch:
            shutil.copyfile(source / DATABASE_FILE, scratch / DATABASE_FILE)
            with _database_in(scratch) as copy, copy.reading() as stored, station.writing() as db:
                _copy_tables(stored, db)
                if not station.is_sqlite:
                    _continue_numbering(db)
                audit.record(db, audit.COMMAND_LINE, "backup.restored", "workstation")
                station.id = settings_of(db).station
                station.write_marker()  # before the commit, which alone cannot be undone
    return facts


@contextmanager
def _filling(folder: Path) -> Iterator[None]:
    """Name the disk that is full: a failed copy names its source, and SQLite names nothing."""
    try:
        with named_database_errors():
            yield
    except (AcinusError, OSError) as error:
        if is_disk_full(error) or is_sqlite_full(error.__cause__):
            raise AcinusError(
                f"The disk of {folder} is full, so nothing was kept: make room, and try again."
            ) from error
        raise


@contextmanager
def _undone_on_failure(folder: Path) -> Iterator[None]:
    """The folder may be a mounted disk, so it cannot be built elsewhere and then renamed."""
    own = MARKER_FILE, DATABASE_FILE, f"{DATABASE_FILE}-wal", f"{DATABASE_FILE}-shm"
    files = [folder / name for name in own if not (folder / name).exists()]
    inner = [folder / n for n in (SLIDES_FOLDER, INCOMING_FOLDER) if not (folder / n).exists()]
    existed = folder.exists()
    try:
        yield
    except BaseException:
        for made in inner:
            shutil.rmtree(made, ignore_errors=True)
        with suppress(OSError):
            for made in files:
                made.unlink(missing_ok=True)
            if not existed:
                folder.rmdir()
        raise


@contextmanager
def _scratch(beside: Path) -> Iterator[Path]:
    beside.parent.mkdir(parents=True, exist_ok=True)
    folder = Path(tempfile.mkdtemp(".partial", f".{beside.name}.", beside.parent))
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def _database_in(folder: Path) -> Iterator[Database]:
    with closing(Database(sqlite_url(folder / DATABASE_FILE), one_file=True)) as copy:
        copy.migrate()
        yield copy


def _files_in(folders: list[Path], root: Path) -> list[str]:
    files = (file for folder in folders for file in folder.rglob("*") if file.is_file())
    return sorted(file.relative_to(root).as_posix() for file in files)


def _copy_files(names: list[str], source: Path, target: Path, progress: Progress) -> None:
    """Without their modes and dates, which many network shares refuse to take."""
    for done, name in enumerate(names):
        progress("Copying slides", done, len(names))
        (target / name).parent.mkdir(parents=True, exist_ok=True)
        settle(shutil.copyfile(source / name, target / name))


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
