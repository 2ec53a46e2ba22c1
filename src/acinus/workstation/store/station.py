"""One workstation: a data folder, and the database that belongs to it."""

import os
import secrets
import time
from pathlib import Path
from typing import Literal, Self
from urllib.parse import quote, unquote_to_bytes

from sqlalchemy.exc import DBAPIError

from acinus.errors import AcinusError, UsageError
from acinus.files import is_there, write_text
from acinus.models.folder import DEFAULT_MODEL
from acinus.records import Record, read_versioned
from acinus.workstation.store import audit
from acinus.workstation.store.database import Database, postgres_url, sqlite_url
from acinus.workstation.store.schema import Settings
from acinus.workstation.store.trouble import named_database_errors, trouble_of

MARKER_FILE = "workstation.json"
DATABASE_FILE = "acinus.db"
BACKUP_FILE = "backup.json"
SLIDES_FOLDER = "slides"
INCOMING_FOLDER = "incoming"
VIEW_LASTS_S = 15 * 60


class Marker(Record):
    format_version: int = 1
    station: str
    database: Literal["sqlite", "postgresql"]


class Station(Database):
    def __init__(self, folder: Path, database: str | None) -> None:
        self.folder = folder.resolve()
        super().__init__(
            postgres_url(database) if database else sqlite_url(self.folder / DATABASE_FILE)
        )
        self.id = ""
        self.incoming = self.folder / INCOMING_FOLDER
        """Uploads that are not filed yet, and exports on their way out."""
        self._views: dict[tuple[str, str, str], float] = {}

    def locate(self, location: str) -> Path:
        return self.folder / os.fsdecode(unquote_to_bytes(location))

    def location_of(self, file: Path) -> str:
        """As a URL's path, since a file's name need not be text. Uploads move with the folder."""
        inside = file.is_relative_to(self.folder / SLIDES_FOLDER)
        return quote(os.fsencode((file.relative_to(self.folder) if inside else file).as_posix()))

    def note_view(self, actor: str, action: str, record: str, case_id: int | None = None) -> None:
        """A page that refreshes itself, or a slide's thousand tiles, is one view."""
        key, moment = (actor, action, record), time.monotonic()
        if self._views.get(key, 0) > moment:
            return
        with self.writing() as db:
            if self._views.get(key, 0) > moment:
                return
            audit.record(db, actor, action, record, case_id)
            self._views = {seen: end for seen, end in self._views.items() if end > moment}
            self._views[key] = moment + VIEW_LASTS_S

    def make_folder(self) -> None:
        self.folder.mkdir(parents=True, exist_ok=True, mode=0o700)
        # The folder may have been there already, and open to everyone.
        for name in (SLIDES_FOLDER, INCOMING_FOLDER):
            (self.folder / name).mkdir(exist_ok=True, mode=0o700)
        if self.is_sqlite:
            (self.folder / DATABASE_FILE).touch(0o600)

    def write_marker(self) -> None:
        marker = Marker(station=self.id, database="sqlite" if self.is_sqlite else "postgresql")
        write_text(self.folder / MARKER_FILE, marker.model_dump_json(indent=2) + "\n")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self.close()
        if isinstance(error, DBAPIError):
            raise AcinusError(trouble_of(error)) from error


def open_workstation(
    data: str | Path, database: str | None = None, *, create: bool = False
) -> Station:
    """Open a data folder, and bring its database up to date. `database` is a PostgreSQL URL."""
    station = Station(Path(data), database)
    marker = _read_marker(station, Path(data), create)
    station.make_folder()
    with named_database_errors():
        station.migrate()
        with station.writing() as db:
            settings = db.get(Settings, 1)
            if marker and (settings is None or settings.station != marker.station):
                raise UsageError(f"The database is not the one that {data} belongs to.")
            if settings and not marker and not station.is_sqlite:
                raise UsageError(
                    f"The database belongs to another data folder than {data}: give that one."
                )
            if settings is None:
                ids = {"station": secrets.token_hex(8), "secret": secrets.token_hex(32)}
                db.add(settings := Settings(id=1, model=DEFAULT_MODEL, **ids))
                audit.record(db, audit.SERVER, "workstation.created", "workstation")
            station.id = settings.station
    if not marker:
        station.write_marker()
    return station


def _read_marker(station: Station, data: Path, create: bool) -> Marker | None:
    if not is_there(data / MARKER_FILE):
        if (data / BACKUP_FILE).exists():
            raise UsageError(f"{data} is a backup: make a data folder of it with acinus restore.")
        if not create:
            raise UsageError(f"{data} is not a workstation's data folder: give one with --data.")
        return None
    marker = read_versioned(data / MARKER_FILE, Marker, UsageError)
    if marker.database == "postgresql" and station.is_sqlite:
        raise UsageError(
            f"The cases of {data} are in PostgreSQL: give its URL in ACINUS_DATABASE_URL."
        )
    if marker.database == "sqlite" and not station.is_sqlite:
        raise UsageError(
            f"The cases of {data} are in its own SQLite file. To move them to PostgreSQL, run "
            "acinus backup without the URL, and then acinus restore with it."
        )
    if station.is_sqlite and not (data / DATABASE_FILE).is_file():
        raise UsageError(f"{data / DATABASE_FILE} is missing: restore a backup.")
    return marker
