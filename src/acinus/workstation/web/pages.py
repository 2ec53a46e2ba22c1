"""The pages behind the login. They only show: every change goes through the API."""

from typing import Annotated, Literal

from fastapi import APIRouter, Query, Request, Response

from acinus.workstation.accounts.actor import Role
from acinus.workstation.accounts.credentials import tokens_of
from acinus.workstation.accounts.preferences import preferences_of
from acinus.workstation.accounts.users import Account, list_users
from acinus.workstation.cases.view import view_case
from acinus.workstation.cases.worklist import WorklistQuery, list_cases
from acinus.workstation.fields import Id
from acinus.workstation.imports.folders import offered_folders
from acinus.workstation.jobs.queue import live_workers
from acinus.workstation.quality.agreement import quality_of
from acinus.workstation.reports.handing_out import view_report
from acinus.workstation.reports.signing import MEANING
from acinus.workstation.reports.wording import worded
from acinus.workstation.store.database import settings_of
from acinus.workstation.store.trail import TrailQuery
from acinus.workstation.web.api import imports, oversight
from acinus.workstation.web.decision_form import decision_form
from acinus.workstation.web.rendering import render
from acinus.workstation.web.site import Key, Person, TheSite, TheStation

router = APIRouter()


class _WorklistPage(WorklistQuery):
    status: Literal["unsigned", "waiting", "signed", "all"] = "unsigned"


class _TrailPage(TrailQuery):
    verify: bool = False


@router.get("/")
def worklist(
    request: Request, site: TheSite, me: Person, query: Annotated[_WorklistPage, Query()]
) -> Response:
    station = site.station
    site.readers.warm_up()
    with station.reading() as db:
        people, blind, workers = list_users(db), settings_of(db).second_read, live_workers(db)
    if blind:
        query = query.model_copy(update={"suggested": "", "review": False})
    found = list_cases(station, me, query)
    shown = {"people": people, "pathologists": _pathologists(people), "workers": workers}
    return render(request, "worklist.html", me, found=found, query=query, blind=blind, **shown)


@router.get("/cases/{case_id}")
def case(
    request: Request,
    station: TheStation,
    me: Person,
    case_id: Key,
    slide: Id | None = None,
    specimen: Id | None = None,
) -> Response:
    view = view_case(station, me, case_id)
    places = [(own, one) for own in view.specimens for one in own.slides]
    asked = (place for place in places if slide == place[1].id or specimen == place[0].id)
    to_read = sorted(places, key=lambda p: (p[0].decided and not p[0].withheld, not p[1].counted))
    chosen, shown = next(asked, next(iter(to_read), (None, None)))
    with station.reading() as db:
        people = list_users(db)
    return render(
        request,
        "case.html",
        me,
        case=view,
        specimen=chosen,
        slide=shown,
        draft=chosen and decision_form(view, chosen, me.username),
        people=people,
        pathologists=_pathologists(people),
    )


@router.get("/cases/{case_id}/report")
def report(
    request: Request, station: TheStation, me: Person, case_id: Key, version: Id | None = None
) -> Response:
    case = view_case(station, me, case_id)
    hidden = any(specimen.withheld for specimen in case.specimens)
    view = None if hidden else view_report(station, me, case_id, version or "draft")
    words = view and worded(view.issue)
    return render(request, "report.html", me, case=case, view=view, words=words, meaning=MEANING)


@router.get("/import")
def import_page(request: Request, site: TheSite, me: Person) -> Response:
    folders, queue = offered_folders(site.import_from), imports.queue(site.station, me)
    return render(request, "import.html", me, folders=folders, queue=queue)


@router.get("/quality")
def quality(request: Request, station: TheStation, me: Person) -> Response:
    return render(request, "quality.html", me, quality=quality_of(station, me))


@router.get("/audit")
def audit(
    request: Request, station: TheStation, me: Person, query: Annotated[_TrailPage, Query()]
) -> Response:
    entries = oversight.trail(station, me, query)
    verdict = oversight.verify(station, me) if query.verify else None
    return render(request, "audit.html", me, entries=entries, query=query, verdict=verdict)


@router.get("/administration")
def administration(request: Request, station: TheStation, me: Person) -> Response:
    me.require(Role.ADMINISTRATOR)
    with station.reading() as db:
        shown = {"people": list_users(db), "settings": preferences_of(db)}
        model = settings_of(db).model
    return render(request, "administration.html", me, model=model, **shown)


@router.get("/account")
def account(request: Request, station: TheStation, me: Person) -> Response:
    with station.reading() as db:
        return render(request, "account.html", me, tokens=tokens_of(db, me.id))


def _pathologists(people: list[Account]) -> list[Account]:
    return [one for one in people if Role.PATHOLOGIST in one.roles and not one.disabled]
