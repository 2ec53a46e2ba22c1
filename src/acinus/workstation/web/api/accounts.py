"""Accounts, tokens and settings. A token may list the accounts, and change none of this."""

from typing import Annotated, Any

from fastapi import APIRouter, Path, Request, Response

from acinus.records import Record
from acinus.workstation.accounts import credentials, users
from acinus.workstation.accounts.passwords import check_password, hashed
from acinus.workstation.accounts.preferences import Preferences, set_preferences
from acinus.workstation.fields import Name
from acinus.workstation.store.database import find
from acinus.workstation.store.schema import User
from acinus.workstation.web.doors import Password, logged_in
from acinus.workstation.web.site import Caller, Key, Person, TheStation, address_of

router = APIRouter(tags=["Accounts"])


class PasswordChange(Record):
    old: Password
    password: Password


class NewToken(Record):
    label: Name
    password: Password
    """A token outlives the login, so an unattended screen must not be enough to make one."""


@router.get("/users")
def accounts(station: TheStation, me: Caller) -> list[users.Account]:
    with station.reading() as db:
        return users.list_users(db)


@router.post("/users", include_in_schema=False)
def add_user(station: TheStation, me: Person, new: users.NewUser) -> dict[str, str]:
    with station.writing() as db:
        return _link(users.password_link(db, me, users.add_user(db, me, new)))


@router.patch("/users/{id}", include_in_schema=False)
def change_user(
    station: TheStation, me: Person, id: Key, wanted: users.UserChange
) -> dict[str, Any]:
    with station.writing() as db:
        users.change_user(db, me, find(db, User, id, "user"), wanted)
    return {}


@router.post("/users/{id}/link", include_in_schema=False)
def password_link(station: TheStation, me: Person, id: Key) -> dict[str, str]:
    with station.writing() as db:
        return _link(users.password_link(db, me, find(db, User, id, "user")))


@router.put("/password", include_in_schema=False)
def change_password(
    request: Request, station: TheStation, me: Person, given: PasswordChange
) -> Response:
    check_password(station, me.username, given.old, address_of(request), "changing the password")
    digest = hashed(given.password)
    with station.writing() as db:
        users.set_password(db, me, db.get_one(User, me.id), digest)
        login = credentials.issue(db, credentials.Kind.LOGIN, me.id)
    return logged_in(request, login)


@router.post("/tokens", include_in_schema=False)
def add_token(request: Request, station: TheStation, me: Person, new: NewToken) -> dict[str, str]:
    check_password(station, me.username, new.password, address_of(request), "making a token")
    with station.writing() as db:
        return {"token": credentials.add_token(db, me, me.id, new.label)}


@router.delete("/tokens/{id}", include_in_schema=False)
def revoke_token(
    station: TheStation, me: Person, id: Annotated[str, Path(pattern="^[0-9a-f]{64}$")]
) -> dict[str, Any]:
    with station.writing() as db:
        credentials.revoke_token(db, me, id)
    return {}


@router.patch("/settings", include_in_schema=False)
def change_settings(station: TheStation, me: Person, wanted: Preferences) -> dict[str, Any]:
    with station.writing() as db:
        set_preferences(db, me, wanted)
    return {}


def _link(secret: str) -> dict[str, str]:
    return {"link": f"/welcome?link={secret}"}
