"""Hashing passwords, and checking them no faster than a person types."""

import math
import threading
import unicodedata
from datetime import timedelta
from functools import cache

from argon2 import PasswordHasher
from argon2.exceptions import VerificationError
from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from acinus.errors import UsageError
from acinus.wording import count
from acinus.workstation.refusals import ForbiddenError, LoginError, ThrottledError
from acinus.workstation.store import audit
from acinus.workstation.store.database import Database
from acinus.workstation.store.schema import Attempt, User, now

MIN_LENGTH, MAX_LENGTH = 10, 200
WINDOW = timedelta(minutes=5)
TRIES_AN_ACCOUNT, TRIES_AN_ADDRESS = 5, 30
_HASHER = PasswordHasher()
_HASHING = threading.Semaphore(2)
"""Each hash takes 64 MB."""


def hashed(password: str) -> str:
    if not MIN_LENGTH <= len(password) <= MAX_LENGTH:
        raise UsageError(f"A password has {MIN_LENGTH} to {MAX_LENGTH} characters.")
    if len(set(password)) < 4:
        raise UsageError("A password needs at least four different characters.")
    with _HASHING:
        return _HASHER.hash(_typed(password))


def check_password(
    station: Database, username: str, password: str, address: str, purpose: str = "login"
) -> int:
    """The user's id. A try counts as failed until it proves right, so none can run in parallel."""
    username = username.casefold()
    account = audit.sha256(username)  # people type their password there by mistake
    with station.writing() as db:
        _throttle(db, account, address)
        db.add(Attempt(account=account, address=address))
        user = db.scalar(select(User).filter_by(username=username))
        user_id, stored = (user.id, not user.disabled and user.password) if user else (0, None)
    right = _matches(stored or _nobodys(), password) and stored
    with station.writing() as db:
        if right:
            db.execute(delete(Attempt).filter_by(account=account))
            return user_id
        whose = f"user {user_id}" if user_id else "unknown user"
        who = username if user_id else audit.NOBODY
        audit.record(db, who, "login.failed", whose, address=address, purpose=purpose)
    if purpose == "login":
        raise LoginError("The username or password is wrong.")
    raise ForbiddenError("The password is wrong.")


def _throttle(db: Session, account: str, address: str) -> None:
    db.execute(delete(Attempt).where(Attempt.at < now() - WINDOW))
    for own, most in (
        (Attempt.account == account, TRIES_AN_ACCOUNT),
        (Attempt.address == address, TRIES_AN_ADDRESS),
    ):
        tries = db.scalars(select(Attempt.at).where(own).order_by(Attempt.at)).all()
        if len(tries) >= most:
            wait = count(math.ceil((tries[0] + WINDOW - now()).total_seconds() / 60), "minute")
            raise ThrottledError(f"Too many wrong passwords: try again in {wait}.")


def _matches(stored: str, password: str) -> bool:
    try:
        with _HASHING:
            return _HASHER.verify(stored, _typed(password))
    except VerificationError:
        return False


def _typed(password: str) -> bytes:
    """Keyboards differ in how they send an accented letter."""
    return unicodedata.normalize("NFKC", password).encode(errors="surrogatepass")


@cache
def _nobodys() -> str:
    """Checked for an unknown name, so that the time taken does not tell which names exist."""
    return _HASHER.hash("")
