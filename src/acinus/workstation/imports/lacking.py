"""Keeping a case from being signed as whole when a slide that was listed for it is not there."""

from collections import defaultdict
from collections.abc import Iterable

from acinus.wording import some
from acinus.workstation.accounts.actor import Actor
from acinus.workstation.cases.details import Placement
from acinus.workstation.cases.filing import case_numbered
from acinus.workstation.cases.state import changed, is_signed
from acinus.workstation.imports.register import Outcome
from acinus.workstation.store.station import Station


def hold_lacking_cases(
    station: Station, actor: Actor, listed: Iterable[tuple[Placement, Outcome]]
) -> list[str]:
    """The cases that now wait. Only a person knows when one is whole, and ends its wait."""
    outcomes, held = defaultdict(list), []
    for place, outcome in listed:
        if place.accession and outcome.outcome != "imported":
            outcomes[place.accession.casefold()].append(outcome)
    for accession, own in outcomes.items():
        with station.writing() as db:
            case = case_numbered(db, accession)
            if case is None or is_signed(case):
                continue
            if names := [outcome.name for outcome in own if outcome.case_id != case.id]:
                held.append(case.title)
                note = f"Listed for this case, and refused or found in another: {some(names, 12)}."
                if note not in case.waiting_note:
                    case.waiting_for = case.waiting_for or "slides"
                    case.waiting_note = f"{note} {case.waiting_note}".strip()
                    changed(db, actor, case, "case.waiting", waiting_for="slides", names=names)
    return held
