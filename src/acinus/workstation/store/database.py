"""Transactions that mean the same on SQLite and PostgreSQL.

Readers see a snapshot and never wait. Writers take turns, across processes and hosts: the audit
chain needs that anyway, and so whatever a writer has checked still holds when it commits.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from alembic import command
from alembic.config import Config
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import URL, Connection, Executable, create_engine, event, make_url
from sqlalchemy.exc import ArgumentError
from sqlalchemy.orm import Session

from acinus.errors import UsageError
from acinus.workstation.refusals import NotFoundError
from acinus.workstation.store.schema import Base, Settings

_WRITERS_LOCK = int.from_bytes(b"acinus")


def sqlite_url(file: Path) -> URL:
    return URL.create("sqlite", database=str(file))


def postgres_url(text: str) -> URL:
    try:
        url = make_url(text)
    except ArgumentError, ValueError:
        url = None
    if url is None or url.get_backend_name() not in ("postgres", "postgresql"):
        raise UsageError("The database URL must look like postgresql://user:password@host/name.")
    return url.set(drivername="postgresql+psycopg")


class Database:
    def __init__(self, url: URL, *, one_file: bool = False) -> None:
        """`one_file` is for a copy: each commit is in the SQLite file itself, on any disk."""
        self.url, self.is_sqlite = url, url.get_backend_name() == "sqlite"
        self._turn = threading.Lock()
        # Errors are logged, and a statement's parameters hold patients' names.
        options = {"hide_parameters": True, "pool_size": 10, "max_overflow": 40}
        if self.is_sqlite:
            self._engine = create_engine(url, connect_args={"timeout": 60}, **options)
            journal = "DELETE" if one_file else "WAL"
            event.listen(self._engine, "connect", partial(_set_up_sqlite, journal))
            self._direct = self._engine
        else:
            limits = {"connect_timeout": 10}
            self._engine = create_engine(url, connect_args=limits, pool_pre_ping=True, **options)
            unchecked = {"isolation_level": "AUTOCOMMIT", "pool_recycle": 60}
            self._direct = create_engine(url, connect_args=limits, **unchecked, **options)

    @contextmanager
    def reading(self) -> Iterator[Session]:
        with self._engine.connect() as connection, Session(connection) as db:
            connection.exec_driver_sql(
                "BEGIN"
                if self.is_sqlite
                else "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY"
            )
            yield db

    def row(self, statement: Executable, **values: Any) -> Any:
        """One query's first row, or None, without the cost of a transaction: for every tile."""
        with self._direct.connect() as connection:
            return connection.execute(statement, values).first()

    @contextmanager
    def writing(self) -> Iterator[Session]:
        """Commits if the block finishes."""
        with self._turn, self._engine.begin() as connection, Session(connection) as db:
            self._take_turn(connection)
            yield db
            db.flush()

    def migrate(self) -> None:
        config = Config()
        config.set_main_option("script_location", "acinus.workstation.store:migrations")
        scripts = ScriptDirectory.from_config(config)
        with self.writing() as db:
            stored = MigrationContext.configure(db.connection()).get_current_revision()
            if stored not in (None, *(script.revision for script in scripts.walk_revisions())):
                raise UsageError(
                    f"The database has format {stored}, from a later Acinus: upgrade Acinus."
                )
            if stored != scripts.get_current_head():
                config.attributes["connection"] = db.connection()
                command.upgrade(config, "head")

    def close(self) -> None:
        self._engine.dispose()
        self._direct.dispose()

    def _take_turn(self, connection: Connection) -> None:
        if self.is_sqlite:
            connection.exec_driver_sql("BEGIN IMMEDIATE")
        else:
            # The limit frees the turn of a writer whose host has vanished.
            connection.exec_driver_sql(
                "SELECT set_config('idle_in_transaction_session_timeout', '60s', true), "
                f"pg_advisory_xact_lock({_WRITERS_LOCK})"
            )


def _set_up_sqlite(journal: str, connection: Any, _: Any) -> None:
    connection.isolation_level = None  # transactions begin where this module says
    for setting in (f"journal_mode={journal}", "synchronous=FULL", "foreign_keys=ON"):
        connection.execute(f"PRAGMA {setting}")


def find[B: Base](db: Session, kind: type[B], key: int, noun: str) -> B:
    found = db.get(kind, key)
    if found is None:
        raise NotFoundError(f"There is no {noun} {key}.")
    return found


def settings_of(db: Session) -> Settings:
    return db.get_one(Settings, 1)
