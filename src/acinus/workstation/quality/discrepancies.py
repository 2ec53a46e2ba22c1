"""The disagreements between a model and a reader that are worth a second review."""

from sqlalchemy import ColumnElement, exists, func, or_, select
from sqlalchemy.orm import Session, aliased

from acinus.records import Record
from acinus.workstation.cases.decisions import stored_decision
from acinus.workstation.store.schema import Case, Opinion, Specimen
from acinus.workstation.store.schema import StoredDecision as Read

MAX_DISCREPANCIES = 100


class Discrepancy(Record):
    case_id: int
    title: str
    specimen_id: int
    specimen: str
    suggested: str
    decided: str
    reader: str
    justification: str
    why: str
    reviewed: bool
    """Another pathologist has since decided the specimen, or given an opinion on the case."""


def discrepancies(db: Session, shown: ColumnElement[bool]) -> list[Discrepancy]:
    """Those not yet reviewed come first, and the latest first among them."""
    model, reader, other = Read.suggested_group, Read.decided_group, aliased(Read)
    reasons = {
        "The model saw cancer, and the reader none": (model > 0) & (reader == 0),
        "The reader saw cancer, and the model none": (model == 0) & (reader > 0),
        "Two or more groups apart": func.abs(model - reader) >= 2,
        "Group 1 against group 2": model * reader == 2,
        "The reader gave no grade": model.is_not(None) & reader.is_(None),
        "The suggestion was rejected": Read.action == "reject",
    }
    later = other.specimen_id == Read.specimen_id, other.id > Read.id
    second = (Opinion.user_id != Read.user_id) | (Opinion.recorded_by != "")
    reviewed = or_(
        exists().where(*later, other.user_id != Read.user_id),
        exists().where(Opinion.case_id == Case.id, Opinion.at > Read.at, second),
    )
    last_word = Read.standing | (
        (Read.action == "own") & ~exists().where(*later, other.user_id == Read.user_id)
    )
    found = select(Read, Case.id, Case.title, Specimen.name, *reasons.values())
    found = found.select_from(Read).join(Specimen).join(Case)
    found = found.where(shown, last_word, or_(*reasons.values())).order_by(Read.id.desc())
    listed: list[Discrepancy] = []
    for done in (False, True):
        rows = found.where(reviewed if done else ~reviewed).limit(MAX_DISCREPANCIES - len(listed))
        for row, case_id, title, specimen, *applies in db.execute(rows):
            decision = stored_decision(row)
            discrepancy = Discrepancy(
                case_id=case_id,
                title=title,
                specimen_id=row.specimen_id,
                specimen=specimen,
                suggested=decision.suggestion.headline,
                decided=decision.diagnosis.headline,
                reader=decision.reader,
                justification=decision.justification,
                why=next(why for why, holds in zip(reasons, applies, strict=True) if holds),
                reviewed=done,
            )
            listed.append(discrepancy)
    return listed
