"""The demo's workstation: drawn cases, marked synthetic, and one account to look at them."""

import secrets
from collections.abc import Iterable, Sequence
from contextlib import closing, suppress
from pathlib import Path

from sqlalchemy import select

from acinus.analysis.result import Analysis
from acinus.batch.isolation import Worker
from acinus.slides.discover import SlideFiles
from acinus.workstation.accounts import users
from acinus.workstation.accounts.actor import OPERATOR, Actor, Role
from acinus.workstation.accounts.credentials import Kind, issue
from acinus.workstation.accounts.passwords import hashed
from acinus.workstation.cases.details import Placement, Sampling
from acinus.workstation.imports.register import register
from acinus.workstation.jobs.steps import MODEL_PROCESS, Steps
from acinus.workstation.refusals import ConflictError
from acinus.workstation.store.schema import Slide, User
from acinus.workstation.store.station import Station
from acinus.workstation.viewer.pixels import Readers

USERNAME = "demo"
_PLACES: Sequence[tuple[int, str, str, Sampling]] = (
    (1, "A", "Left apex", "systematic"),
    (2, "A", "Right base", "systematic"),
    (3, "A", "Left mid", "systematic"),
    (3, "B", "Left peripheral lesion", "targeted"),
)
"""Case, specimen, site and sampling of each of the demo's slides."""


def prepare_demo(
    station: Station, slides: Sequence[Path], analyses: Iterable[Analysis]
) -> tuple[str, str]:
    """Returns a one-time link's secret and the account's password, both new at every start."""
    password = "-".join(secrets.token_hex(2) for _ in range(4))
    digest = hashed(password)
    with station.writing() as db:
        user = db.scalar(select(User).filter_by(username=USERNAME)) or users.add_user(
            db, OPERATOR, users.NewUser(username=USERNAME, name="Demo reader", roles=list(Role))
        )
        users.set_password(db, OPERATOR, user, digest)
        actor, secret = Actor.of(user), issue(db, Kind.ENTRY, user.id)
    with closing(Steps(station, Readers(), Worker(MODEL_PROCESS))) as steps:
        for file, analysis, place in zip(slides, analyses, _PLACES, strict=True):
            found = SlideFiles(file, (file.resolve(),))
            with suppress(ConflictError):  # what was done to a case in an earlier demo stands
                added = register(station, actor, found, file.name, _placed(*place), synthetic=True)
                job = station.row(select(Slide.job).filter_by(id=added.slide_id)).job
                steps.prepare(job)
                steps.analyse(
                    job, analysis.model_copy(update={"path": file.name}).model_dump_json()
                )
    return secret, password


def _placed(number: int, specimen: str, site: str, sampling: Sampling) -> Placement:
    return Placement(
        accession=f"DEMO-{number}",
        patient_name=f"Phantom {number}",
        record_number=f"SYN-{number:03}",
        specimen=specimen,
        site=site,
        sampling=sampling,
        stain="H&E",
    )
