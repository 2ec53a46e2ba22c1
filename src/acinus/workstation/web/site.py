"""What every route is given: the workstation, and who is asking."""

import hmac
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Annotated

from anyio import CapacityLimiter
from fastapi import Depends, Request
from fastapi import Path as InPath
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from acinus.workstation.accounts.actor import Actor
from acinus.workstation.accounts.credentials import Kind, holder
from acinus.workstation.fields import MAX_ID
from acinus.workstation.refusals import ForbiddenError
from acinus.workstation.store.audit import sha256
from acinus.workstation.store.station import Station
from acinus.workstation.viewer.pixels import Readers

CSRF_HEADER, BACKGROUND_HEADER = "x-csrf-token", "x-background"
"""A page that fetches itself sends the second, as true if no person caused that."""


@dataclass(frozen=True)
class Site:
    station: Station
    readers: Readers
    reading: CapacityLimiter
    """Pictures wait here in turn, so that a slow disk holds up no other kind of request."""
    import_from: tuple[Path, ...]
    https: bool

    @property
    def cookie(self) -> str:
        """Cookies ignore ports, so two workstations on one host need two names."""
        return f"{'__Host-' * self.https}acinus-{self.station.id}"


def site_of(request: Request) -> Site:
    return request.app.state.site


def login_of(request: Request) -> str:
    return request.cookies.get(site_of(request).cookie, "")


def csrf_token(login: str) -> str:
    return sha256(f"csrf {login}")


def address_of(request: Request) -> str:
    return request.client.host[:100] if request.client else ""


def person(request: Request) -> Actor:
    """Someone logged in with a browser."""
    login, active = login_of(request), request.headers.get(BACKGROUND_HEADER) != "true"
    actor = holder(site_of(request).station, Kind.LOGIN, login, active=active)
    sent = request.headers.get(CSRF_HEADER, "")
    if request.method != "GET" and not hmac.compare_digest(
        sent.encode(), csrf_token(login).encode()
    ):
        raise ForbiddenError("The page is from an earlier login: reload it.")
    return actor


async def _identifier(
    request: Request,
    token: Annotated[HTTPAuthorizationCredentials | None, Depends(HTTPBearer(auto_error=False))],
) -> Callable[[], Actor]:
    if token:
        return partial(holder, site_of(request).station, Kind.TOKEN, token.credentials)
    return partial(person, request)


Identify = Annotated[Callable[[], Actor], Depends(_identifier)]
"""For a route that is too busy to start a thread only for finding its `Caller`."""


def _caller(identify: Identify) -> Actor:
    return identify()


async def _site(request: Request) -> Site:
    return site_of(request)


async def _station(request: Request) -> Station:
    return site_of(request).station


Caller = Annotated[Actor, Depends(_caller)]
"""A person, or a program with that person's token."""
Person = Annotated[Actor, Depends(person)]
TheSite = Annotated[Site, Depends(_site)]
TheStation = Annotated[Station, Depends(_station)]
Key = Annotated[int, InPath(ge=0, le=MAX_ID)]
