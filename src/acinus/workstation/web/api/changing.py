"""What all changes to a case share."""

from collections.abc import Callable

from sqlalchemy.orm import Session

from acinus.records import Record
from acinus.workstation.accounts.actor import Actor
from acinus.workstation.cases.state import find_slide
from acinus.workstation.store.database import find
from acinus.workstation.store.schema import Case, Slide, Specimen
from acinus.workstation.store.station import Station


class Changed(Record):
    case_id: int
    revision: int
    """To be sent with the next change."""
    message: str | None = None


def change[Row: (Case, Specimen, Slide), Wanted](
    station: Station,
    actor: Actor,
    kind: type[Row],
    key: int,
    how: Callable[[Session, Actor, Row, Wanted], str | None],
    wanted: Wanted,
) -> Changed:
    with station.writing() as db:
        row = find(db, kind, key, kind.__name__.lower())
        if isinstance(row, Slide):
            case = find_slide(db, key).specimen.case
        else:
            case = row.case if isinstance(row, Specimen) else row
        message = how(db, actor, row, wanted)
        return Changed(case_id=case.id, revision=case.revision, message=message)
