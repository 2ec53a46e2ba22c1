"""A slide's pixels, overlays, details and analysis."""

import re
from pathlib import PurePath
from typing import Annotated, Any, Literal

from anyio import to_thread
from fastapi import APIRouter, Path, Response
from sqlalchemy import bindparam, select

from acinus.errors import SlideError
from acinus.export.choices import Format
from acinus.result_files import EXPORT_FILES
from acinus.workstation.cases import filing, queueing, regions
from acinus.workstation.cases.blinding import is_withheld, note_sightings
from acinus.workstation.cases.state import find_slide
from acinus.workstation.refusals import NotFoundError
from acinus.workstation.store.schema import Slide, Specimen
from acinus.workstation.viewer.exports import export_analysis
from acinus.workstation.viewer.layers import Overlays, overlays_of
from acinus.workstation.viewer.pixels import jpeg_in
from acinus.workstation.web.api.changing import Changed, change
from acinus.workstation.web.site import Caller, Identify, Key, Site, TheSite, TheStation

router = APIRouter(tags=["Slides"])
Pixels = Annotated[int, Path(ge=0, le=10**8)]
_FILE = (
    select(Slide.location, Slide.digest, Slide.width, Specimen.case_id)
    .join(Specimen)
    .where(Slide.id == bindparam("id"), ~Slide.removed)
)
_MEDIA_TYPES = {
    "qupath": "application/geo+json",
    "imagescope": "application/xml",
    "asap": "application/xml",
    "ome-tiff": "image/tiff",
    "dicom": "application/dicom",
}


class Jpeg(Response):
    media_type = "image/jpeg"


@router.get("/slides/{id}/tiles/{level}/{column}/{row}", response_class=Jpeg)
async def tile(
    site: TheSite,
    who: Identify,
    id: Key,
    level: Annotated[int, Path(ge=0, le=24)],
    column: Key,
    row: Key,
) -> Jpeg:
    return await _read(site, who, id, "slide.viewed", "tile", level=level, column=column, row=row)


@router.get("/slides/{id}/picture/{x}/{y}/{side}", response_class=Jpeg)
async def picture(
    site: TheSite,
    who: Identify,
    id: Key,
    x: Pixels,
    y: Pixels,
    side: Annotated[int, Path(ge=1, le=8192)],
) -> Jpeg:
    return await _read(site, who, id, "slide.viewed", "picture", x=x, y=y, side=side)


@router.get("/slides/{id}/labels/{name}", response_class=Jpeg)
async def label(site: TheSite, who: Identify, id: Key, name: Literal["label", "macro"]) -> Jpeg:
    return await _read(site, who, id, "slide.label_viewed", "label", name=name)


@router.get("/slides/{id}/thumbnail", response_class=Jpeg)
def thumbnail(station: TheStation, me: Caller, id: Key) -> Jpeg:
    with station.reading() as db:
        slide = find_slide(db, id)
        picture, case_id = slide.thumbnail, slide.specimen.case_id
    if picture is None:
        raise NotFoundError("The slide has not been opened.")
    station.note_view(me.username, "case.viewed", f"case {case_id}", case_id)
    return Jpeg(picture)


@router.get("/slides/{id}/overlays")
def overlays(station: TheStation, me: Caller, id: Key) -> Overlays:
    with station.reading() as db:
        specimen = (slide := find_slide(db, id)).specimen
        found, hidden = overlays_of(db, me, slide), is_withheld(db, me, specimen)
    station.note_view(me.username, "slide.viewed", f"slide {id}", specimen.case_id)
    note_sightings(station, me, specimens=[] if hidden else [specimen.id])
    return found


@router.get("/slides/{id}/analysis")
def analysis(station: TheStation, me: Caller, id: Key) -> Response:
    return Response(export_analysis(station, me, id)[1], media_type="application/json")


@router.get("/slides/{id}/exports/{format}")
def export(station: TheStation, me: Caller, id: Key, format: Format) -> Response:
    slide, data = export_analysis(station, me, id, format)
    stem = re.sub(r"[^A-Za-z0-9-]+", "_", PurePath(slide).stem).strip("_-")[:80] or f"slide-{id}"
    headers = {"content-disposition": f'attachment; filename="{stem}.{EXPORT_FILES[format]}"'}
    return Response(data, 200, headers, _MEDIA_TYPES[format])


@router.post("/slides/{id}/analysis")
def analyse_again(station: TheStation, me: Caller, id: Key) -> dict[str, Any]:
    with station.writing() as db:
        queueing.analyse_again(db, me, find_slide(db, id))
    return {}


@router.post("/slides/{id}/cancel")
def cancel(station: TheStation, me: Caller, id: Key) -> dict[str, Any]:
    with station.writing() as db:
        queueing.cancel(db, me, find_slide(db, id))
    return {}


@router.patch("/slides/{id}")
def change_slide(station: TheStation, me: Caller, id: Key, wanted: filing.SlideChange) -> Changed:
    return change(station, me, Slide, id, filing.change_slide, wanted)


@router.post("/slides/{id}/move")
def move(station: TheStation, me: Caller, id: Key, wanted: filing.Move) -> Changed:
    return change(station, me, Slide, id, filing.move_slide, wanted)


@router.post("/slides/{id}/remove")
def remove(station: TheStation, me: Caller, id: Key, wanted: filing.Removal) -> Changed:
    return change(station, me, Slide, id, filing.remove_slide, wanted)


@router.post("/slides/{id}/regions")
def draw(station: TheStation, me: Caller, id: Key, wanted: regions.NewRegion) -> dict[str, int]:
    with station.writing() as db:
        return {"id": regions.draw(db, me, find_slide(db, id), wanted)}


@router.delete("/regions/{id}")
def erase(station: TheStation, me: Caller, id: Key) -> dict[str, Any]:
    with station.writing() as db:
        regions.erase(db, me, id)
    return {}


async def _read(
    site: Site, who: Identify, slide_id: int, action: str, task: str, **settings: Any
) -> Jpeg:
    station = site.station

    def read() -> Jpeg:
        me, slide = who(), station.row(_FILE, id=slide_id)
        if slide is None:
            raise NotFoundError(f"There is no slide {slide_id}.")
        if slide.width is None:
            raise SlideError("The slide has not been opened.")
        station.note_view(me.username, action, f"slide {slide_id}", slide.case_id)
        file = station.locate(slide.location)
        return Jpeg(jpeg_in(site.readers.ask(task, file, slide.digest, **settings)))

    return await to_thread.run_sync(read, limiter=site.reading)
