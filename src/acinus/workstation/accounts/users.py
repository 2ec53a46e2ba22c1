"""Accounts. They are personal, and are disabled but never deleted, so no name is used twice."""

import re
from typing import Annotated

from pydantic import AfterValidator
from sqlalchemy import select
from sqlalchemy.orm import Session

from acinus.records import Record
from acinus.workstation.accounts.actor import Actor, Role
from acinus.workstation.accounts.credentials import Kind, issue, link_of, revoke
from acinus.workstation.fields import Line, Name
from acinus.workstation.refusals import ConflictError, NotFoundError
from acinus.workstation.store import audit
from acinus.workstation.store.schema import User


def _username(text: str) -> str:
    if not re.fullmatch(r"[a-z0-9][a-z0-9._@-]{0,63}", text.casefold()):
        raise ValueError("use letters from a to z, digits and . _ - @, without spaces")
    return text.casefold()


def _roles(chosen: list[Role]) -> list[Role]:
    if not chosen:
        raise ValueError("choose at least one")
    return sorted(set(chosen))


Username = Annotated[Line, AfterValidator(_username)]
Roles = Annotated[list[Role], AfterValidator(_roles)]


class NewUser(Record):
    username: Username
    name: Name
    """As it is printed under a signature."""
    roles: Roles


class UserChange(Record):
    name: Name | None = None
    roles: Roles | None = None
    disabled: bool | None = None


class Account(Record):
    id: int
    username: str
    name: str
    roles: list[str]
    disabled: bool
    has_password: bool


def list_users(db: Session) -> list[Account]:
    return [
        Account(
            id=user.id,
            username=user.username,
            name=user.name,
            roles=user.roles,
            disabled=user.disabled,
            has_password=bool(user.password),
        )
        for user in db.scalars(select(User).order_by(User.disabled, User.username))
    ]


def user_named(db: Session, username: str) -> User:
    user = db.scalar(select(User).filter_by(username=username.casefold()))
    if user is None:
        raise NotFoundError(f"There is no account named {username}.")
    return user


def add_user(db: Session, actor: Actor, new: NewUser, password_hash: str | None = None) -> User:
    actor.require(Role.ADMINISTRATOR)
    if db.scalar(select(User.id).filter_by(username=new.username)):
        raise ConflictError(f"The username {new.username} is taken. Names are never used again.")
    db.add(user := User(**new.model_dump(), password=password_hash))
    db.flush()
    audit.record(db, actor.username, "user.added", f"user {user.id}", **new.model_dump())
    return user


def change_user(db: Session, actor: Actor, user: User, change: UserChange) -> None:
    actor.require(Role.ADMINISTRATOR)
    had_one = _has_administrator(db)
    changes = audit.apply(user, change.model_dump(exclude_none=True))
    if had_one and not _has_administrator(db):
        raise ConflictError("That is the last administrator: name another one first.")
    if user.disabled:
        revoke(db, user.id, *Kind)
    if changes:
        audit.record(db, actor.username, "user.changed", f"user {user.id}", **changes)


def set_password(db: Session, actor: Actor, user: User, password_hash: str) -> None:
    """Whoever knew the old one is logged out, and loses the tokens that they may have made."""
    user.password = password_hash
    revoke(db, user.id, *Kind)
    audit.record(db, actor.username, "password.set", f"user {user.id}")


def password_link(db: Session, actor: Actor, user: User) -> str:
    """The old password stops working, so its owner notices if somebody else uses the link."""
    actor.require(Role.ADMINISTRATOR)
    if user.disabled:
        raise ConflictError("The account is disabled: enable it first.")
    user.password = None
    revoke(db, user.id, *Kind)
    audit.record(db, actor.username, "password.link_made", f"user {user.id}")
    return issue(db, Kind.PASSWORD, user.id)


def choose_password(db: Session, secret: str, password_hash: str) -> User:
    user = db.get_one(User, link_of(db, Kind.PASSWORD, secret).user_id)
    set_password(db, Actor.of(user), user, password_hash)
    return user


def needs_setup(db: Session) -> bool:
    return not _has_administrator(db)


def setup_link(db: Session) -> str:
    revoke(db, None, Kind.SETUP)
    return issue(db, Kind.SETUP, None)


def set_up(db: Session, secret: str, new: NewUser, password_hash: str) -> User:
    db.delete(link_of(db, Kind.SETUP, secret))
    if not needs_setup(db):
        raise ConflictError("The workstation has an administrator already: log in.")
    return add_user(db, Actor(0, new.username, new.name, frozenset(new.roles)), new, password_hash)


def _has_administrator(db: Session) -> bool:
    everyone = db.scalars(select(User.roles).filter_by(disabled=False))
    return any(Role.ADMINISTRATOR in roles for roles in everyone)
