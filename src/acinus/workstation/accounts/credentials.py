"""Secrets that stand for a person: logins, API tokens and one-time links."""

import secrets
from datetime import datetime, timedelta
from enum import StrEnum

from sqlalchemy import bindparam, delete, select, update
from sqlalchemy.orm import Session

from acinus.records import Record
from acinus.workstation.accounts.actor import Actor
from acinus.workstation.refusals import ForbiddenError, LoginError, NotFoundError
from acinus.workstation.store import audit
from acinus.workstation.store.database import Database
from acinus.workstation.store.schema import Credential, Settings, User, now


class Kind(StrEnum):
    LOGIN = "login"
    TOKEN = "token"
    SETUP = "setup"
    """A link that makes the first account."""
    PASSWORD = "password"
    """A link with which a person chooses their password."""
    ENTRY = "entry"
    """A link that logs in: the demo's."""


LIFETIMES = {
    Kind.LOGIN: timedelta(hours=14),
    Kind.TOKEN: timedelta(days=365),
    Kind.SETUP: timedelta(days=3),
    Kind.PASSWORD: timedelta(days=3),
    Kind.ENTRY: timedelta(days=1),
}
_USE_NOTED_EVERY = timedelta(seconds=20)
_HOLDER = (
    select(User.id, User.username, User.name, User.roles, Credential.used, Credential.expires)
    .add_columns(select(Settings.idle_minutes).scalar_subquery().label("idle_minutes"))
    .join(Credential)
    .where(Credential.digest == bindparam("digest"), Credential.kind == bindparam("kind"))
    .where(~User.disabled)
)


class Token(Record):
    id: str
    label: str
    used: datetime
    expires: datetime


def issue(db: Session, kind: Kind, user_id: int | None, label: str = "") -> str:
    db.execute(delete(Credential).where(Credential.expires < now()))
    secret, expires = secrets.token_urlsafe(32), now() + LIFETIMES[kind]
    digest = audit.sha256(secret)
    db.add(Credential(digest=digest, kind=kind, user_id=user_id, label=label, expires=expires))
    return secret


def revoke(db: Session, user_id: int | None, *kinds: Kind) -> None:
    db.execute(delete(Credential).where(Credential.user_id == user_id, Credential.kind.in_(kinds)))


def link_of(db: Session, kind: Kind, secret: str) -> Credential:
    found = db.get(Credential, audit.sha256(secret))
    if found is None or found.kind != kind or found.expires < now():
        raise ForbiddenError("This link has been used, or has expired.")
    return found


def log_in(db: Session, user: User, address: str) -> str:
    audit.record(db, user.username, "login.succeeded", f"user {user.id}", address=address)
    return issue(db, Kind.LOGIN, user.id)


def log_out(db: Session, actor: Actor, secret: str) -> None:
    db.execute(delete(Credential).where(Credential.digest == audit.sha256(secret)))
    audit.record(db, actor.username, "login.ended", f"user {actor.id}")


def enter(db: Session, secret: str, address: str) -> str:
    """Swap a one-time link for a login."""
    link = link_of(db, Kind.ENTRY, secret)
    db.delete(link)
    return log_in(db, db.get_one(User, link.user_id), address)


def holder(station: Database, kind: Kind, secret: str, *, active: bool = True) -> Actor:
    """A page that merely refreshes itself is not `active`, and keeps no login alive."""
    digest, moment = audit.sha256(secret), now()
    found = station.row(_HOLDER, digest=digest, kind=kind)
    if found is None or found.expires < moment:
        raise LoginError("Log in first." if kind == Kind.LOGIN else "The token is not valid.")
    if kind == Kind.LOGIN and moment - found.used > timedelta(minutes=found.idle_minutes):
        raise LoginError("You were idle for too long: log in again.")
    if active and moment - found.used > _USE_NOTED_EVERY:
        with station.writing() as db:
            db.execute(update(Credential).where(Credential.digest == digest).values(used=moment))
    return Actor(found.id, found.username, found.name, frozenset(found.roles))


def add_token(db: Session, actor: Actor, user_id: int, label: str) -> str:
    audit.record(db, actor.username, "token.added", f"user {user_id}", label=label)
    return issue(db, Kind.TOKEN, user_id, label)


def tokens_of(db: Session, user_id: int) -> list[Token]:
    own = select(Credential).filter_by(user_id=user_id, kind=Kind.TOKEN)
    return [
        Token(id=token.digest, label=token.label, used=token.used, expires=token.expires)
        for token in db.scalars(own.order_by(Credential.expires))
    ]


def revoke_token(db: Session, actor: Actor, token_id: str) -> None:
    token = db.get(Credential, token_id)
    if token is None or (token.user_id, token.kind) != (actor.id, Kind.TOKEN):
        raise NotFoundError("You have no such token.")
    db.delete(token)
    audit.record(db, actor.username, "token.revoked", f"user {actor.id}", label=token.label)
