"""Cases and specimens."""

from typing import Annotated

from fastapi import APIRouter, Query

from acinus.workstation.cases import decisions, filing, handling
from acinus.workstation.cases.view import CaseView, view_case
from acinus.workstation.cases.worklist import Worklist, WorklistQuery, list_cases
from acinus.workstation.store.schema import Case, Specimen
from acinus.workstation.web.api.changing import Changed, change
from acinus.workstation.web.site import Caller, Key, TheStation

router = APIRouter(tags=["Cases"])


@router.get("/cases")
def worklist(station: TheStation, me: Caller, query: Annotated[WorklistQuery, Query()]) -> Worklist:
    return list_cases(station, me, query)


@router.get("/cases/{id}")
def case(station: TheStation, me: Caller, id: Key) -> CaseView:
    return view_case(station, me, id)


@router.patch("/cases/{id}")
def change_case(station: TheStation, me: Caller, id: Key, wanted: filing.CaseChange) -> Changed:
    return change(station, me, Case, id, filing.change_case, wanted)


@router.put("/cases/{id}/assignee")
def assign(station: TheStation, me: Caller, id: Key, wanted: handling.Assignment) -> Changed:
    return change(station, me, Case, id, handling.assign, wanted)


@router.put("/cases/{id}/wait")
def wait(station: TheStation, me: Caller, id: Key, wanted: handling.Wait) -> Changed:
    return change(station, me, Case, id, handling.wait, wanted)


@router.post("/cases/{id}/opinions")
def add_opinion(station: TheStation, me: Caller, id: Key, wanted: handling.NewOpinion) -> Changed:
    return change(station, me, Case, id, handling.add_opinion, wanted)


@router.patch("/specimens/{id}")
def change_specimen(
    station: TheStation, me: Caller, id: Key, wanted: filing.SpecimenChange
) -> Changed:
    return change(station, me, Specimen, id, filing.change_specimen, wanted)


@router.post("/specimens/{id}/decisions")
def decide(station: TheStation, me: Caller, id: Key, wanted: decisions.NewDecision) -> Changed:
    return change(station, me, Specimen, id, decisions.decide, wanted)
