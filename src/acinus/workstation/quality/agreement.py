"""Agreement between models and pathologists."""

from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

import numpy as np
from sqlalchemy import ColumnElement, func, or_, select, true
from sqlalchemy.orm import Session

from acinus.datasets.manifest import Sample
from acinus.evaluation.intervals import Estimate, estimates
from acinus.evaluation.scales import CLINICAL
from acinus.evaluation.scored import Scored
from acinus.records import Record
from acinus.workstation.accounts.actor import Actor, Role
from acinus.workstation.cases.blinding import note_sightings
from acinus.workstation.quality.discrepancies import Discrepancy, discrepancies
from acinus.workstation.store.database import settings_of
from acinus.workstation.store.schema import Case, Slide, Specimen
from acinus.workstation.store.schema import StoredDecision as Read
from acinus.workstation.store.station import Station

MAX_READS = 10_000
FIGURES = {
    "qwk": "Quadratic weighted kappa",
    "accuracy": "Same grade group",
    "sensitivity": "Cancer also called by the model",
    "specificity": "Benign also called by the model",
}
GROUPS = range(6)


class Agreement(Record):
    model: str
    blinded: bool
    reads: int
    """Those in which both gave a grade group or said benign. The figures are of these."""
    model_ungraded: int
    model_ungraded_cancers: int
    reader_ungraded: int
    actions: dict[str, int]
    figures: dict[str, Estimate]
    """With 95% intervals, from resampling cases."""
    confusion: list[list[int]]
    """The reader's group down, the model's across."""


class Quality(Record):
    agreements: list[Agreement]
    discrepancies: list[Discrepancy]
    exportable: int
    """Signed cases that are not synthetic."""
    signed_only: bool
    """In second-read mode, other people's reads count once their case is signed."""


def quality_of(station: Station, actor: Actor) -> Quality:
    actor.require(Role.PATHOLOGIST, Role.ADMINISTRATOR)
    with station.reading() as db:
        blind = settings_of(db).second_read
        shown = or_(Case.version > 0, Read.user_id == actor.id) if blind else true()
        shown &= Specimen.all_slides.any(~Slide.removed) & (Read.model != "")
        reads, found = _reads(db, shown), discrepancies(db, shown)
        real = db.scalars(
            select(func.count()).where(Case.status == "signed", ~Case.synthetic)
        ).one()
    station.note_view(actor.username, "quality.viewed", "quality")
    note_sightings(station, actor, specimens=[own.specimen_id for own in found])
    agreements = [_agreement(*key, tuple(own)) for key, own in reads.items()]
    return Quality(agreements=agreements, discrepancies=found, exportable=real, signed_only=blind)


Pair = tuple[int, int | None, int | None, str]
"""Case, suggested group, decided group and action."""


def _reads(db: Session, shown: ColumnElement[bool]) -> dict[tuple[str, bool], list[Pair]]:
    """Every blinded read, and each specimen's standing decision if that was not blinded."""
    columns = Specimen.case_id, Read.suggested_group, Read.decided_group, Read.action
    found = select(Read.model, Read.blinded, *columns).join(Specimen).join(Case).where(shown)
    reads: dict[tuple[str, bool], list[Pair]] = {}
    for which in (Read.blinded.expression, Read.standing & ~Read.blinded):
        latest = found.where(which).order_by(Read.id.desc()).limit(MAX_READS)
        for model, blinded, case, suggested, decided, action in db.connection().execute(latest):
            reads.setdefault((model, blinded), []).append((case, suggested, decided, action))
    return dict(sorted(reads.items(), key=lambda item: (item[0][0], not item[0][1])))


@lru_cache(16)
def _agreement(model: str, blinded: bool, reads: Sequence[Pair]) -> Agreement:
    both = [read[:3] for read in reads if None not in read]
    cases, called, truth = np.array(both, int).reshape(-1, 3).T
    figures = {}
    if both:
        samples = [Sample("", Path(), patient=str(case)) for case in cases.tolist()]
        found = estimates(Scored(samples, CLINICAL["groups"], truth, called))
        figures = {name: found[name] for name in FIGURES}
    tally = Counter(zip(truth.tolist(), called.tolist(), strict=True))
    ungraded = [decided for _, suggested, decided, _ in reads if suggested is None]
    return Agreement(
        model=model,
        blinded=blinded,
        reads=len(both),
        model_ungraded=len(ungraded),
        model_ungraded_cancers=sum(map(bool, ungraded)),
        reader_ungraded=len(reads) - len(both) - len(ungraded),
        actions=Counter(read[3] for read in reads),
        figures=figures,
        confusion=[[tally[row, column] for column in GROUPS] for row in GROUPS],
    )
