"""Giving a slide's analysis to someone, which the audit trail records."""

from acinus.export.choices import Format
from acinus.export.formats import exported
from acinus.workstation.accounts.actor import Actor
from acinus.workstation.cases.blinding import is_withheld, note_sightings
from acinus.workstation.cases.state import find_slide
from acinus.workstation.refusals import ForbiddenError, NotFoundError
from acinus.workstation.store import audit
from acinus.workstation.store.station import Station
from acinus.workstation.viewer.files import check_unchanged
from acinus.workstation.viewer.layers import analysis_of


def export_analysis(
    station: Station, actor: Actor, slide_id: int, format: Format | None = None
) -> tuple[str, bytes]:
    """The slide's name, and its analysis in that format or else as `analysis.json`."""
    with station.reading() as db:
        specimen = (slide := find_slide(db, slide_id)).specimen
        if is_withheld(db, actor, specimen):
            raise ForbiddenError("Second-read mode withholds this until you have committed a read.")
        if (analysis := analysis_of(slide)) is None:
            raise NotFoundError("The slide has no analysis.")
    file = station.locate(slide.location)
    if format == "dicom":  # it takes the patient's identity from the file
        check_unchanged(file, slide.digest)
    data = exported(analysis, format, file) if format else analysis.model_dump_json().encode()
    with station.writing() as db:
        details = {"form": format} if format else {}
        what = f"slide {slide_id}"
        audit.record(db, actor.username, "analysis.exported", what, specimen.case_id, **details)
    note_sightings(station, actor, specimens=[specimen.id])
    return slide.name, data
