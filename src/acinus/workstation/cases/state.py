"""Finding a case to change, and keeping its line in the worklist true."""

from typing import Any

from sqlalchemy.orm import Session

from acinus.workstation.accounts.actor import Actor
from acinus.workstation.cases.suggestion import Suggestion, suggest
from acinus.workstation.fields import folded
from acinus.workstation.refusals import ConflictError, NotFoundError, StaleError
from acinus.workstation.store import audit
from acinus.workstation.store.database import find
from acinus.workstation.store.schema import BUSY, STOPPED, Case, Slide, Specimen, now

RANKS = {"benign": 0, "none": 1, "pending": 1, "incomplete": 2, "suspicious": 3}
"""For triage. Grade groups 1 to 5 follow."""
CANCER_RANK = 4


def find_slide(db: Session, slide_id: int) -> Slide:
    slide = find(db, Slide, slide_id, "slide")
    if slide.removed:
        raise NotFoundError(f"Slide {slide_id} was removed.")
    return slide


def check_revision(case: Case, revision: int) -> None:
    if revision != case.revision:
        raise StaleError(f"The case was changed meanwhile, by {case.changed_by}.")


def is_signed(case: Case) -> bool:
    return bool(case.version and not case.reopened)


def check_open(case: Case, revision: int | None = None, *, addendum: bool = False) -> None:
    """`addendum` is whether the change only adds, as an addendum may."""
    if revision is not None:
        check_revision(case, revision)
    if is_signed(case):
        raise ConflictError(f"Case {case.title} is signed: open an amendment or addendum first.")
    if case.reopened == "addendum" and not addendum:
        raise ConflictError(
            "An addendum only adds text and immunostains. For more, open an amendment."
        )


def changed(
    db: Session, actor: Actor, case: Case, action: str, record: str = "", /, **details: Any
) -> None:
    """Every change that a person makes to a case ends here."""
    audit.record(db, actor.username, action, record or f"case {case.id}", case.id, **details)
    touch(actor, case)


def touch(actor: Actor, case: Case) -> None:
    case.revision, case.changed, case.changed_by = case.revision + 1, now(), actor.name
    refresh(case)


def slides_key(specimen: Specimen) -> str:
    """A decision is out of date once this differs from what it was made on."""
    return audit.canonical(sorted([s.id, s.stain, s.stated_mpp] for s in specimen.slides))


def is_fixed(case: Case) -> bool:
    """Its decisions cannot be made again. Slides that come with an addendum leave them standing."""
    return is_signed(case) or case.reopened == "addendum"


def is_decided(specimen: Specimen) -> bool:
    if specimen.decision is None:
        return False
    return is_fixed(specimen.case) or specimen.decision.slides == slides_key(specimen)


def refresh(case: Case) -> None:
    specimens, slides = case.specimens, case.slides
    if not slides and not case.version:
        case.status, case.accession_key = "empty", None  # its number is free again
    elif is_signed(case):
        case.status = "signed"
    else:
        case.status = "waiting" if case.waiting_for else "amending" if case.reopened else "open"
    case.title = case.accession or (slides[0].name if slides else f"no. {case.id}")
    words = [case.accession, case.patient_name, case.record_number, str(case.birth_date or "")]
    case.search = folded(" ".join([*words, *(slide.name for slide in slides)]))
    case.specimen_count, case.slide_count = len(specimens), len(slides)
    case.decided_count = sum(map(is_decided, specimens))
    case.busy_count = sum(slide.state in BUSY for slide in slides)
    case.failed_count = sum(slide.state in STOPPED for slide in slides)

    suggestions = list(map(suggest, specimens))
    worst = max(suggestions, key=_rank, default=Suggestion(status="none"))
    case.suggested = _word(worst)
    case.needs_review = any(suggestion.needs_review for suggestion in suggestions)
    case.triage = 2 * _rank(worst) + case.needs_review


def _word(suggestion: Suggestion) -> str:
    """Where the model holds two opinions, triage takes the higher."""
    group, own = suggestion.grader_group or 0, suggestion.grade_group or 0
    if group > own or (own and not suggestion.gleason_score):
        return f"group {max(group, own)}"
    return suggestion.gleason_score or suggestion.status


def _rank(suggestion: Suggestion) -> int:
    group = max(suggestion.grade_group or 0, suggestion.grader_group or 0)
    return CANCER_RANK + group - 1 if group else RANKS[_word(suggestion)]
