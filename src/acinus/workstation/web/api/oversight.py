"""Quality, the training export and the audit trail."""

from typing import Annotated

from fastapi import APIRouter, Query
from fastapi.responses import StreamingResponse

from acinus.workstation.accounts.actor import Role
from acinus.workstation.quality.agreement import Quality, quality_of
from acinus.workstation.quality.training_set import plan_export
from acinus.workstation.quality.zipped import zipped
from acinus.workstation.store.trail import Entry, TrailQuery, Verdict, read_trail, verify_audit
from acinus.workstation.web.site import Caller, TheStation

router = APIRouter(tags=["Oversight"])


@router.get("/quality")
def quality(station: TheStation, me: Caller) -> Quality:
    return quality_of(station, me)


@router.get("/training-set.zip")
def training_set(station: TheStation, me: Caller) -> StreamingResponse:
    headers = {"content-disposition": 'attachment; filename="training-set.zip"'}
    parts = zipped(station, plan_export(station, me))
    return StreamingResponse(parts, headers=headers, media_type="application/zip")


@router.get("/audit")
def trail(station: TheStation, me: Caller, query: Annotated[TrailQuery, Query()]) -> list[Entry]:
    if not query.case:  # one case's history is open to all who may see the case
        me.require(Role.ADMINISTRATOR)
    station.note_view(me.username, "audit.viewed", f"case {query.case}" if query.case else "audit")
    with station.reading() as db:
        return read_trail(db, query)


@router.get("/audit/verify")
def verify(station: TheStation, me: Caller, head: Annotated[list[str], Query()] = []) -> Verdict:  # noqa: B006
    me.require(Role.ADMINISTRATOR)
    return verify_audit(station, head)
