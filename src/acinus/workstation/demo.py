"""The demo's workstation: drawn cases, marked synthetic, and one account to look at them."""

import secrets
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from sqlalchemy import select

from acinus.slides.discover import SlideFiles
from acinus.workstation.accounts import users
from acinus.workstation.accounts.actor import OPERATOR, Actor, Role
from acinus.workstation.accounts.credentials import Kind, issue
from acinus.workstation.accounts.passwords import hashed
from acinus.workstation.cases.details import Placement
from acinus.workstation.imports.register import register
from acinus.workstation.refusals import ConflictError
from acinus.workstation.store.schema import User
from acinus.workstation.store.station import Station

USERNAME = "demo"
_PLACES = (
    (1, "A", "Left apex", "systematic"),
    (2, "A", "Right base", "systematic"),
    (3, "A", "Left mid", "systematic"),
    (3, "B", "Left peripheral lesion", "targeted"),
)
"""Case, specimen, site and sampling of each of the demo's slides."""


def prepare_demo(station: Station, slides: Sequence[Path]) -> tuple[str, str]:
    """Returns a one-time link's secret and the account's password, both new at every start."""
    password = "-".join(secrets.token_hex(2) for _ in range(4))
    digest = hashed(password)
    with station.writing() as db:
        user = db.scalar(select(User).filter_by(username=USERNAME)) or users.add_user(
            db, OPERATOR, users.NewUser(username=USERNAME, name="Demo reader", roles=list(Role))
        )
        users.set_password(db, OPERATOR, user, digest)
        actor, secret = Actor.of(user), issue(db, Kind.ENTRY, user.id)
    for file, (number, specimen, site, sampling) in zip(slides, _PLACES, strict=True):
        place = Placement.model_validate(
            {"accession": f"DEMO-{number}", "patient_name": f"Phantom {number}", "stain": "H&E"}
            | {"record_number": f"SYN-{number:03}", "specimen": specimen, "site": site}
            | {"sampling": sampling}
        )
        found = SlideFiles(file, (file.resolve(),))
        with suppress(ConflictError):  # what was done to a case in an earlier demo stands
            register(station, actor, found, file.name, place, synthetic=True)
    return secret, password
