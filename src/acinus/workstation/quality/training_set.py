"""Signed grades and corrected regions, as a folder that `acinus train` takes as it is.

The slides are copied, since a file's name, header and label can all identify the patient.
"""

import hmac
import json
import logging
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from scipy.cluster.hierarchy import DisjointSet
from sqlalchemy import select
from sqlalchemy.orm import Session, selectinload

from acinus.datasets.read import SLIDE_TABLE
from acinus.errors import SlideError, UsageError
from acinus.files import write_text
from acinus.progress import Progress, silent
from acinus.tables import write_table
from acinus.workstation.accounts.actor import OPERATOR, Actor, Role
from acinus.workstation.cases.decisions import stored_decision
from acinus.workstation.cases.filing import name_key
from acinus.workstation.store import audit
from acinus.workstation.store.database import settings_of
from acinus.workstation.store.schema import Case, DrawnRegion, Slide, Specimen
from acinus.workstation.store.station import Station
from acinus.workstation.viewer.pixels import Readers

COLUMNS = (
    *("path", "slide", "specimen", "patient", "gleason_score", "grade_group", "cribriform"),
    *("annotations", "exhaustive", "basis"),
)
COARSEST_COPY_MPP = 0.55
"""A finer scan is shrunk by a whole factor, up to this."""
LEFT_OUT_FILE = "left-out.txt"
log = logging.getLogger("acinus")


@dataclass(frozen=True)
class Item:
    slide: Slide
    row: dict[str, Any]
    regions: list[DrawnRegion]


def export_training_set(station: Station, out: str | Path, progress: Progress = silent) -> int:
    """Returns how many slides were left out because they cannot be read. A rerun resumes."""
    out = Path(out)
    strangers = out.is_dir() and any(out.iterdir()) and not (out / ".export").exists()
    if strangers:
        raise UsageError(f"{out} holds other files: choose a new folder.")
    items = plan_export(station, OPERATOR)
    write_text(out / ".export", "")
    (out / SLIDE_TABLE).unlink(missing_ok=True)
    written = set(write_export(station, items, out, progress))
    for old in {*out.glob("slides/s-*"), out / LEFT_OUT_FILE} - written:  # since amended or removed
        old.unlink(missing_ok=True)
    return len(items) - sum(file.suffix == ".tiff" for file in written)


def plan_export(station: Station, actor: Actor) -> list[Item]:
    actor.require(Role.PATHOLOGIST, Role.ADMINISTRATOR)
    with station.reading() as db:
        items = sorted(_items(db), key=lambda item: item.row["path"])
    if not items:
        raise UsageError(
            "There is nothing to export: no signed case has an analysed slide with a grade or a "
            "drawn region. Synthetic cases are never exported."
        )
    with station.writing() as db:
        slides = sorted(item.slide.id for item in items)
        audit.record(db, actor.username, "training_set.exported", "workstation", slides=slides)
    return items


def write_export(
    station: Station, items: list[Item], out: Path, progress: Progress = silent
) -> Iterator[Path]:
    """Yields each file once it is whole, and the manifest last."""
    rows, left_out = [], []
    with closing(Readers()) as reader:
        for done, item in enumerate(items):
            progress("Copying slides", done, len(items))
            slide, copy, mpp = item.slide, out / item.row["path"], item.slide.mpp or 1
            scale = max(1, int(COARSEST_COPY_MPP / mpp))
            try:
                if not copy.exists():
                    file = station.locate(slide.location)
                    reader.ask("copy", file, slide.digest, out=str(copy), scale=scale, mpp=mpp)
            except SlideError as error:
                log.warning(f"Slide {slide.id} is left out: {error}")
                left_out.append(f"{item.row['slide']}: its file is missing, changed or damaged.\n")
                continue
            yield copy
            if item.regions:
                write_text(out / item.row["annotations"], _geojson(item.regions, scale))
                yield out / item.row["annotations"]
            rows.append(item.row)
    if left_out:
        write_text(out / LEFT_OUT_FILE, "".join(left_out))
        yield out / LEFT_OUT_FILE
    write_table(out / SLIDE_TABLE, COLUMNS, rows)
    yield out / SLIDE_TABLE


def _items(db: Session) -> Iterator[Item]:
    secret = settings_of(db).secret.encode()

    def pseudonym(kind: str, key: object) -> str:
        return f"{kind}-{hmac.digest(secret, f'{kind} {key}'.encode(), 'sha256').hex()[:16]}"

    regions: dict[int, list[DrawnRegion]] = {}
    for region in db.scalars(select(DrawnRegion).order_by(DrawnRegion.id)):
        regions.setdefault(region.slide_id, []).append(region)
    patients = _patients(db)
    signed = select(Specimen).join(Case).where(Case.status == "signed", ~Case.synthetic)
    for specimen in db.scalars(signed.options(selectinload(Specimen.decisions))):
        if not (decision := specimen.decision):
            continue
        diagnosis = stored_decision(decision).diagnosis
        # High-grade PIN is no cancer, but nor may its glands be learnt as benign.
        score = diagnosis.gleason_score or "benign" * (diagnosis.categories == ("benign",))
        read = {slide_id for slide_id, *_ in json.loads(decision.slides)}
        slides = [slide for slide in specimen.slides if slide.counted and slide.id in read]
        for slide in slides:
            drawn = regions.get(slide.id, [])
            # Only an analysis has checked the stain, the scale and that the file can be read.
            if not (slide.analysis and (score or drawn)):
                continue
            name = pseudonym("s", f"{slide.digest} {slide.id} {slide.mpp}")
            row = {
                "path": f"slides/{name}.tiff",
                "slide": name,
                "specimen": pseudonym("b", specimen.id),
                "patient": pseudonym("p", patients[specimen.case_id]),
                "gleason_score": score,
                "grade_group": diagnosis.group if score else None,
                "cribriform": diagnosis.findings.cribriform.as_flag,
                "annotations": f"slides/{name}.geojson" if drawn else None,
                "exhaustive": False,
                "basis": "signed" if len(slides) == 1 else "signed for the whole specimen",
            }
            yield Item(slide, row, drawn)


def _patients(db: Session) -> dict[int, int]:
    """Each case's earliest case of the same record number, or the same name and birth date."""
    joined = DisjointSet()
    first: dict[object, int] = {}
    facts = select(Case.id, Case.record_number, Case.patient_name, Case.birth_date)
    for case, number, name, born in db.execute(facts.order_by(Case.id)):
        joined.add(case)
        for key in filter(None, [number.casefold(), name and born and (name_key(name), born)]):
            joined.merge(first.setdefault(key, case), case)
    return {case: min(cases) for cases in joined.subsets() for case in cases}


def _geojson(regions: list[DrawnRegion], scale: int) -> str:
    features = [
        {
            "type": "Feature",
            "geometry": {
                "type": "Polygon",
                "coordinates": [[[x / scale, y / scale] for x, y in (*r.points, r.points[0])]],
            },
            "properties": {
                "objectType": "annotation",
                "name": r.kind,
                "classification": {"name": "gleason4" if r.kind == "cribriform" else r.kind},
            },
        }
        for r in regions
    ]
    return json.dumps({"type": "FeatureCollection", "features": features})
