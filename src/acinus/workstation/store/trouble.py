"""Naming what ails the database or the disk."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager

from sqlalchemy.exc import DBAPIError

from acinus.errors import AcinusError
from acinus.files import is_disk_full

REPEATED_AFTER_S = 60
_SQLITE_FULL = ("SQLITE_FULL", "SQLITE_IOERR_SHMSIZE")
_POSTGRES_FULL = "53100"
_logged = "", 0.0


def is_sqlite_full(error: BaseException | None) -> bool:
    return isinstance(error, DBAPIError) and (
        getattr(error.orig, "sqlite_errorname", None) in _SQLITE_FULL
    )


def lacks_room(error: DBAPIError | OSError) -> bool:
    if isinstance(error, OSError):
        return is_disk_full(error)
    return is_sqlite_full(error) or getattr(error.orig, "sqlstate", None) == _POSTGRES_FULL


def trouble_of(error: DBAPIError | OSError) -> str:
    if isinstance(error, OSError):
        return f"A file cannot be used: {error}."
    cause = "its disk is full" if lacks_room(error) else str(error.orig).splitlines()[0]
    return f"The database cannot be used: {cause.rstrip('.')}."


def log_trouble(error: DBAPIError | OSError) -> None:
    """Every request and heartbeat meets an outage, and the log may lie on the disk that is full."""
    global _logged
    message, moment = trouble_of(error), time.monotonic()
    if message != _logged[0] or moment > _logged[1]:
        _logged = message, moment + REPEATED_AFTER_S
        logging.getLogger("acinus.store").warning(message)


@contextmanager
def named_database_errors() -> Iterator[None]:
    try:
        yield
    except DBAPIError as error:
        raise AcinusError(trouble_of(error)) from error
