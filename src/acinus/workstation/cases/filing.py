"""Putting slides into cases and specimens, and correcting what was stated about them."""

import re

from sqlalchemy import select
from sqlalchemy.orm import Session

from acinus.errors import UsageError
from acinus.slides.stain import is_other_stain
from acinus.workstation.accounts.actor import Actor
from acinus.workstation.cases.details import Change, Identity, Placement, Sampling, SlideDetails
from acinus.workstation.cases.queueing import requeue
from acinus.workstation.cases.state import changed, check_open
from acinus.workstation.fields import Line, Name, Reason, Text, folded
from acinus.workstation.refusals import ConflictError, NotFoundError
from acinus.workstation.store import audit
from acinus.workstation.store.schema import Case, Slide, Specimen

_PATIENT = {"patient_name": "name", "birth_date": "birth date", "record_number": "record number"}


class CaseChange(Identity, Change):
    clinical: Text = ""


class SpecimenChange(Change):
    name: Name = ""
    site: Line = ""
    sampling: Sampling = ""


class SlideChange(SlideDetails, Change):
    pass


class Removal(Change):
    reason: Reason


class Move(Removal):
    accession: Line = ""
    """Left empty, the slide stays in its case."""
    specimen: Name
    new_case: bool = False
    """Asked for, so that a mistyped number makes no case."""


def name_key(name: str) -> str:
    """Doe, John is JOHN DOE."""
    return " ".join(sorted(re.findall(r"\w+", folded(name))))


def case_numbered(db: Session, accession: str) -> Case | None:
    return db.scalar(select(Case).where(Case.accession_key == accession.casefold()))


def patient_conflict(known: Identity | Case, stated: Identity) -> str | None:
    """The first fact on which the two disagree, where both have it."""
    for field, noun in _PATIENT.items():
        pair = [str(getattr(one, field) or "") for one in (known, stated)]
        keys = set(map(name_key if field == "patient_name" else str.casefold, pair))
        if all(pair) and len(keys) > 1:
            return f"the patient's {noun} is {pair[0]}, not {pair[1]}"
    return None


def specimen_for(db: Session, place: Placement, slide_name: str, synthetic: bool) -> Specimen:
    """The specimen that a slide goes into, which is made if need be, as is its case."""
    case = case_numbered(db, place.accession)
    if case is None:
        key = place.accession.casefold() or None
        db.add(case := Case(accession=place.accession, accession_key=key, synthetic=synthetic))
        db.flush()
    if conflict := patient_conflict(case, place):
        raise ConflictError(f"In case {case.accession} {conflict}.")
    if not case.reopened:  # filling a blank would change what was signed
        check_open(case)
        audit.apply(case, {key: getattr(case, key) or getattr(place, key) for key in _PATIENT})
    return _specimen_in(db, case, place, slide_name, synthetic)


def change_case(db: Session, actor: Actor, case: Case, change: CaseChange) -> None:
    check_open(case, change.revision)
    values = change.stated()
    if "accession" in values:
        if case_numbered(db, change.accession) not in (None, case):
            raise ConflictError(
                f"There is already a case {change.accession}. To join them, move the slides there."
            )
        case.accession_key = change.accession.casefold() or None
    if changes := audit.apply(case, values):
        changed(db, actor, case, "case.changed", **changes)


def change_specimen(db: Session, actor: Actor, specimen: Specimen, change: SpecimenChange) -> None:
    case = specimen.case
    check_open(case, change.revision)
    if change.name and _named(case, change.name) not in (None, specimen):
        raise ConflictError(
            f"There is already a specimen {change.name}. To join them, move the slides there."
        )
    if changes := audit.apply(specimen, change.stated()):
        changed(db, actor, case, "specimen.changed", f"specimen {specimen.id}", **changes)


def change_slide(db: Session, actor: Actor, slide: Slide, change: SlideChange) -> None:
    case = slide.specimen.case
    check_open(case, change.revision)
    values = change.stated()
    if "mpp" in values:
        values["stated_mpp"] = values.pop("mpp")
    if changes := audit.apply(slide, values):
        if slide.analysis:  # it rested on what was stated before
            slide.analysis.standing = False
        slide.other_colours &= not slide.stain
        requeue(db, slide, urgent=True)
        changed(db, actor, case, "slide.changed", f"slide {slide.id}", **changes)


def move_slide(db: Session, actor: Actor, slide: Slide, move: Move) -> str:
    """Returns where it is now, for the person to check."""
    source, case = slide.specimen, slide.specimen.case
    check_open(case, move.revision)
    place = Placement(accession=move.accession, specimen=move.specimen)
    if move.accession and not move.new_case and not case_numbered(db, move.accession):
        raise NotFoundError(
            f"There is no case {move.accession}: check the number, or ask for a new case."
        )
    if move.accession:
        target = specimen_for(db, place, slide.name, case.synthetic)
    else:
        target = _specimen_in(db, case, place, slide.name, case.synthetic)
    if target is source:
        raise UsageError("The slide is in that specimen already.")
    slide.specimen = target
    way = {
        "from": f"{case.title} / {source.name}",
        "to": f"{target.case.accession} / {target.name}",
    }
    for own in dict.fromkeys((case, target.case)):
        changed(db, actor, own, "slide.moved", f"slide {slide.id}", reason=move.reason, **way)
    patient = target.case.patient_name or "no patient yet"
    return f"Moved to case {target.case.title} ({patient}), specimen {target.name}."


def remove_slide(db: Session, actor: Actor, slide: Slide, removal: Removal) -> None:
    """Its file and its analyses are kept, since decisions may rest on them."""
    case = slide.specimen.case
    check_open(case, removal.revision)
    slide.removed = True
    details = {"name": slide.name, "reason": removal.reason}
    changed(db, actor, case, "slide.removed", f"slide {slide.id}", **details)


def _named(case: Case, name: str) -> Specimen | None:
    return next((s for s in case.specimens if s.name.casefold() == name.casefold()), None)


def _specimen_in(
    db: Session, case: Case, place: Placement, slide_name: str, synthetic: bool
) -> Specimen:
    if case.synthetic != synthetic:
        raise ConflictError("Synthetic and real slides cannot share a case.")
    name = place.specimen or place.site
    if not name:  # nothing says that it belongs with another slide
        name = slide_name if case.accession else "A"
        name += f" ({len(case.all_specimens) + 1})" * bool(_named(case, name))
    specimen = _named(case, name)
    # More H&E is more tissue to decide on, which an addendum cannot do.
    check_open(case, addendum=specimen is not None and is_other_stain(place.stain))
    if specimen is None and not (place.site or place.sampling):  # a slide is coming back
        specimen = next((own for own in case.all_specimens if own.name == name), None)
    if specimen is None:
        db.add(specimen := Specimen(case=case, name=name, site="", sampling=""))
    for key in ("site", "sampling"):
        known, stated = getattr(specimen, key), getattr(place, key)
        if known and stated and known.casefold() != stated.casefold():
            raise ConflictError(f"The {key} of specimen {name} is {known}, not {stated}.")
        if case.reopened != "addendum":
            setattr(specimen, key, known or stated)
    return specimen
