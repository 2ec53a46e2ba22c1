"""Uploads, imports and the queue of analyses."""

from contextlib import suppress
from typing import Any

from fastapi import APIRouter, Request
from starlette.concurrency import run_in_threadpool

from acinus.workstation.cases import queueing
from acinus.workstation.cases.state import find_slide
from acinus.workstation.imports import folders, uploaded_slides, uploads
from acinus.workstation.imports.register import Outcome
from acinus.workstation.jobs.queue import Queue, queue_state
from acinus.workstation.refusals import RefusalError
from acinus.workstation.web.site import Caller, TheSite, TheStation

router = APIRouter(tags=["Import"])
_WRITTEN_AT_ONCE = 2**22
_RAW = {"requestBody": {"content": {"application/octet-stream": {}}, "required": True}}


@router.post("/uploads", openapi_extra=_RAW)
async def upload(request: Request, station: TheStation, me: Caller) -> dict[str, str]:
    uploads.check_room(station, int(request.headers.get("content-length", 0)))
    with uploads.receiving(station) as (key, file):
        waiting = bytearray()
        async for chunk in request.stream():
            waiting += chunk
            if len(waiting) >= _WRITTEN_AT_ONCE or not chunk:  # the stream ends with an empty one
                await run_in_threadpool(uploads.append, station, file, waiting)
                waiting.clear()
    return {"upload": key}


@router.post("/slides")
def file_upload(station: TheStation, me: Caller, new: uploaded_slides.UploadedSlide) -> Outcome:
    return uploaded_slides.file_upload(station, me, new)


@router.post("/imports")
def import_folder(site: TheSite, me: Caller, wanted: folders.FolderImport) -> folders.Imported:
    return folders.import_folder(site.station, me, site.import_from, wanted)


@router.get("/queue")
def queue(station: TheStation, me: Caller) -> Queue:
    with station.reading() as db:
        return queue_state(db)


@router.post("/queue/cancel")
def cancel_all(station: TheStation, me: Caller) -> dict[str, Any]:
    with station.reading() as db:
        slides = queueing.slides_in(db, stopped=False)
    for slide in reversed(slides):
        with suppress(RefusalError), station.writing() as db:  # it may have finished since
            queueing.cancel(db, me, find_slide(db, slide))
    return {}


@router.post("/queue/retry")
def retry_all(station: TheStation, me: Caller) -> dict[str, Any]:
    with station.reading() as db:
        slides = queueing.slides_in(db, stopped=True)
    for slide in slides:
        with suppress(RefusalError), station.writing() as db:
            queueing.analyse_again(db, me, find_slide(db, slide), urgent=False)
    return {}
