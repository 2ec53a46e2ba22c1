"""Drafts, signatures, amendments and the forms of a report."""

import re
from typing import Literal

from fastapi import APIRouter, Request, Response

from acinus.workstation.accounts.passwords import check_password
from acinus.workstation.cases.details import Change
from acinus.workstation.fields import Id
from acinus.workstation.reports import signing
from acinus.workstation.reports.handing_out import (
    FORMS,
    Form,
    ReportView,
    export_report,
    view_report,
)
from acinus.workstation.store.database import find
from acinus.workstation.store.schema import Case
from acinus.workstation.web.api.changing import Changed, change
from acinus.workstation.web.doors import Password
from acinus.workstation.web.site import Caller, Key, TheStation, address_of

router = APIRouter(tags=["Reports"])
Version = Id | Literal["draft"] | None


class Signing(Change):
    password: Password


@router.get("/cases/{id}/report")
def report(station: TheStation, me: Caller, id: Key, version: Version = None) -> ReportView:
    return view_report(station, me, id, version)


@router.get("/cases/{id}/report.{form}")
def export(
    station: TheStation, me: Caller, id: Key, form: Form, version: Version = None
) -> Response:
    issue = view_report(station, me, id, version).issue
    media_type, ending, _ = FORMS[form]
    name = re.sub(r"[^A-Za-z0-9-]+", "_", issue.content["accession"]).strip("_-") or f"case-{id}"
    name += f"-v{issue.content['version']}{'' if issue.sha256 else '-draft'}.{ending}"
    headers = {"content-disposition": f'attachment; filename="{name}"'}
    return Response(export_report(station, me, issue, form), 200, headers, media_type)


@router.patch("/cases/{id}/report")
def change_draft(station: TheStation, me: Caller, id: Key, wanted: signing.DraftChange) -> Changed:
    return change(station, me, Case, id, signing.change_draft, wanted)


@router.post("/cases/{id}/sign")
def sign(request: Request, station: TheStation, me: Caller, id: Key, given: Signing) -> Changed:
    with station.reading() as db:
        signing.check_signable(db, me, find(db, Case, id, "case"), given.revision)
    check_password(station, me.username, given.password, address_of(request), f"signing case {id}")
    return change(station, me, Case, id, signing.sign, given.revision)


@router.post("/cases/{id}/reopen")
def reopen(station: TheStation, me: Caller, id: Key, wanted: signing.Reopening) -> Changed:
    return change(station, me, Case, id, signing.reopen, wanted)


@router.post("/cases/{id}/withdraw")
def withdraw(station: TheStation, me: Caller, id: Key, wanted: Change) -> Changed:
    return change(station, me, Case, id, signing.withdraw, wanted)
