"""The ways in that need no login: the login itself, and one-time links."""

from typing import Annotated

from fastapi import APIRouter, Request, Response
from fastapi.responses import JSONResponse, RedirectResponse
from pydantic import Field

from acinus.records import Record
from acinus.workstation.accounts import credentials, users
from acinus.workstation.accounts.actor import Role
from acinus.workstation.accounts.credentials import Kind, link_of
from acinus.workstation.accounts.passwords import check_password, hashed
from acinus.workstation.fields import Line, Name
from acinus.workstation.store.schema import User
from acinus.workstation.web.rendering import render
from acinus.workstation.web.site import (
    Person,
    TheStation,
    address_of,
    csrf_token,
    login_of,
    site_of,
)

router = APIRouter()
Password = Annotated[str, Field(max_length=1000)]


class Login(Record):
    username: Line
    password: Password


class FirstPassword(Record):
    link: Line
    password: Password


class Setup(FirstPassword):
    username: users.Username
    name: Name
    pathologist: bool = False


@router.get("/login")
def login_page(request: Request, station: TheStation, next: str = "/") -> Response:
    with station.reading() as db:
        fresh = users.needs_setup(db)
    here = next.startswith("/") and next[1:2] not in ("/", "\\") and next.isprintable()
    return render(request, "login.html", fresh=fresh, next=next if here else "/")


@router.post("/api/login")
def log_in(request: Request, station: TheStation, given: Login) -> Response:
    user_id = check_password(station, given.username, given.password, address_of(request))
    with station.writing() as db:
        login = credentials.log_in(db, db.get_one(User, user_id), address_of(request))
    return logged_in(request, login)


@router.post("/api/logout")
def log_out(request: Request, station: TheStation, me: Person) -> Response:
    with station.writing() as db:
        credentials.log_out(db, me, login_of(request))
    (answer := JSONResponse({})).delete_cookie(
        site_of(request).cookie, secure=site_of(request).https
    )
    return answer


@router.get("/setup")
def setup_page(request: Request, station: TheStation, link: Line = "") -> Response:
    with station.reading() as db:
        link_of(db, Kind.SETUP, link)
    return render(request, "setup.html", link=link, user=None)


@router.post("/api/setup")
def set_up(request: Request, station: TheStation, given: Setup) -> Response:
    with station.reading() as db:
        link_of(db, Kind.SETUP, given.link)
    roles = [Role.ADMINISTRATOR] + [Role.PATHOLOGIST] * given.pathologist
    new = users.NewUser(username=given.username, name=given.name, roles=roles)
    digest = hashed(given.password)
    with station.writing() as db:
        login = credentials.log_in(
            db, users.set_up(db, given.link, new, digest), address_of(request)
        )
    return logged_in(request, login)


@router.get("/welcome")
def welcome_page(request: Request, station: TheStation, link: Line = "") -> Response:
    with station.reading() as db:
        user = db.get_one(User, link_of(db, Kind.PASSWORD, link).user_id)
    return render(request, "setup.html", link=link, user=user)


@router.post("/api/welcome")
def welcome(request: Request, station: TheStation, given: FirstPassword) -> Response:
    with station.reading() as db:
        link_of(db, Kind.PASSWORD, given.link)
    digest = hashed(given.password)
    with station.writing() as db:
        user = users.choose_password(db, given.link, digest)
        login = credentials.log_in(db, user, address_of(request))
    return logged_in(request, login)


@router.get("/enter")
def enter(request: Request, station: TheStation, link: Line = "") -> Response:
    with station.writing() as db:
        login = credentials.enter(db, link, address_of(request))
    return logged_in(request, login, RedirectResponse("/", 303))


def logged_in(request: Request, login: str, answer: Response | None = None) -> Response:
    site, answer = site_of(request), answer or JSONResponse({"csrf": csrf_token(login)})
    answer.set_cookie(site.cookie, login, httponly=True, secure=site.https, samesite="lax")
    return answer
