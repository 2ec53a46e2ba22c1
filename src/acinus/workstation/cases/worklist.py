"""The list of cases: search, filters, triage and paging."""

from collections.abc import Iterator
from typing import Any, Literal

from pydantic import Field
from sqlalchemy import ColumnElement, func, select
from sqlalchemy.orm import Session

from acinus.records import Record
from acinus.workstation.accounts.actor import Actor
from acinus.workstation.cases.blinding import note_sightings, withheld
from acinus.workstation.cases.state import CANCER_RANK, RANKS
from acinus.workstation.cases.view import CaseFacts, copied
from acinus.workstation.fields import Line, folded
from acinus.workstation.refusals import ForbiddenError
from acinus.workstation.store.database import settings_of
from acinus.workstation.store.schema import Case
from acinus.workstation.store.station import Station

STATUSES = {
    "unsigned": ("open", "amending", "waiting"),
    "waiting": ("waiting",),
    "signed": ("signed",),
    "all": ("open", "amending", "waiting", "signed"),
}
_FEW_HITS = 2000
_SUGGESTED = {
    "benign": (RANKS["benign"], RANKS["benign"]),
    "ungraded": (RANKS["none"], RANKS["suspicious"]),
    "cancer": (CANCER_RANK, CANCER_RANK + 4),
    "group2": (CANCER_RANK + 1, CANCER_RANK + 4),
    "group4": (CANCER_RANK + 3, CANCER_RANK + 4),
}
_ORDERS: dict[str, tuple[Any, ...]] = {
    "triage": (Case.triage.desc(), Case.id),
    "oldest": (Case.id,),
    "newest": (Case.id.desc(),),
    "changed": (Case.changed.desc(), Case.id),
}


class WorklistQuery(Record):
    q: Line = ""
    """Words, each of which is in the accession, patient, birth date or a slide's name."""
    accession: Line = ""
    """The whole number."""
    status: Literal["unsigned", "waiting", "signed", "all"] = "all"
    assignee: str = Field(default="", pattern=r"^(|me|nobody|[0-9]{1,9})$")
    suggested: Literal["", "benign", "ungraded", "cancer", "group2", "group4"] = ""
    """`group2` and `group4` are that group or higher."""
    review: bool = False
    failed: bool = False
    sort: Literal["triage", "oldest", "newest", "changed"] = "triage"
    """In second-read mode, triage is the order of arrival."""
    page: int = Field(default=1, ge=1, le=1_000_000)
    size: int = Field(default=50, ge=1, le=500)


class CaseLine(CaseFacts):
    withheld: bool
    suggested: str | None
    """The worst specimen's score, `benign`, or the status of a suggestion without a grade."""
    needs_review: bool | None
    signed_as: str


class Worklist(Record):
    cases: list[CaseLine]
    total: int
    page: int
    pages: int
    counts: dict[str, int]
    """What the total would be under each status."""


def list_cases(station: Station, actor: Actor, query: WorklistQuery) -> Worklist:
    with station.reading() as db:
        blind = settings_of(db).second_read
        if blind and (query.suggested or query.review):
            raise ForbiddenError("In second-read mode the list cannot be filtered by suggestion.")
        wanted = [*_search(db, query.q), *_conditions(actor, query)]
        # With words to find, one sweep of the table beats hopping through it by the status index.
        status = (Case.status.concat("") if query.q else Case.status).label("state")
        tally = db.execute(select(status, func.count()).where(*wanted).group_by(status))
        found = dict(tally.all())
        counts = {name: sum(found.get(s, 0) for s in own) for name, own in STATUSES.items()}
        pages = max(1, -(-counts[query.status] // query.size))
        order = _ORDERS["oldest" if blind and query.sort == "triage" else query.sort]
        # Only ids are sorted, and then the one page is fetched.
        ids = db.scalars(
            select(Case.id)
            .where(status.in_(STATUSES[query.status]), *wanted)
            .order_by(*order)
            .limit(query.size)
            .offset((query.page - 1) * query.size)
        ).all()
        hidden = set(withheld(db, actor, ids).values())
        rows = db.execute(select(Case.__table__).where(Case.id.in_(ids)).order_by(*order))
        cases = [_line(row, row.id in hidden) for row in rows]
    station.note_view(actor.username, "worklist.viewed", "worklist")
    note_sightings(station, actor, cases=[case.id for case in cases if not case.withheld])
    return Worklist(
        cases=cases, total=counts[query.status], page=query.page, pages=pages, counts=counts
    )


def _line(row: object, hidden: bool) -> CaseLine:
    blanks = {"suggested": None, "needs_review": None} if hidden else {}
    return copied(CaseLine, row, withheld=hidden, **blanks)


def _search(db: Session, text: str) -> list[ColumnElement[bool]]:
    """No index helps to find a word, so few hits are found once and then named."""
    position = func.instr if db.get_bind().dialect.name == "sqlite" else func.strpos
    words = [position(Case.search, word) > 0 for word in folded(text).replace(",", " ").split()]
    if not words:
        return []
    hits = db.scalars(select(Case.id).where(*words).limit(_FEW_HITS + 1)).all()
    return words if len(hits) > _FEW_HITS else [Case.id.in_(hits)]


def _conditions(actor: Actor, query: WorklistQuery) -> Iterator[ColumnElement[bool]]:
    if query.accession:
        yield Case.accession_key == query.accession.casefold()
    if who := query.assignee:
        yield Case.assignee_id == (
            None if who == "nobody" else actor.id if who == "me" else int(who)
        )
    if query.suggested:
        lowest, highest = _SUGGESTED[query.suggested]
        yield Case.triage.between(2 * lowest, 2 * highest + 1)
    if query.review:
        yield Case.needs_review.expression
    if query.failed:
        yield Case.failed_count > 0
