"""The workstation's pages as its database grows: `python benchmarks/worklist.py`.

One real case is copied in the database, with varied names, states and grades.
"""

import random
import statistics
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from served import PASSWORD, Client, databases, workstation
from sqlalchemy import insert, select

import acinus
from acinus.datasets.phantom.cases import random_phantom
from acinus.workstation.store import audit
from acinus.workstation.store.schema import (
    AuditEntry,
    Base,
    Case,
    Slide,
    Specimen,
    StoredAnalysis,
    StoredDecision,
)
from acinus.workstation.store.station import Station

SPECIMENS, SIZES, FIRST_COPY = 6, (5_000, 50_000), 1000
PAGES = {
    "Worklist page, triage": "/",
    "Worklist page, all cases": "/?status=all",
    "Worklist page, last of all": "/?status=all&page={last}",
    "Worklist page, search": "/?status=all&q=patient+4242",
    "Worklist page, search with many hits": "/?status=all&q=patient+42",
    "Worklist page, filters": "/?status=all&suggested=group2&review=true&assignee=me&sort=changed",
    "`/api/cases`": "/api/cases",
    "Case page": "/cases/1",
    "Overlays": "/api/slides/1/overlays",
    "Report page": "/cases/1/report",
    "PDF": "/api/cases/1/report.pdf",
    "Import page": "/import",
    "Quality page": "/quality",
    "Audit page": "/audit",
}


def first_case(client: Client, inbox: Path) -> None:
    table = "path,case,patient,record_number,specimen\n"
    table += "".join(f"{n}.tiff,S-0,Patient,0,{n}\n" for n in range(SPECIMENS))
    upload = client.send("POST", "/api/uploads", table).decode().split('"')[3]
    client.post("/api/imports", folder=str(inbox), table=upload)
    client.wait_for_analyses()
    for specimen in client.get("/api/cases/1")["specimens"]:
        suggestion, revision = specimen["suggestion"], client.get("/api/cases/1")["revision"]
        own = {"action": "own", "diagnosis": {"categories": ["benign"]}}
        decision = {"action": "accept"} if suggestion["status"] == "graded" else own
        path = f"/api/specimens/{specimen['id']}/decisions"
        client.post(path, revision=revision, suggestion=suggestion["stamp"], **decision)
    client.post("/api/cases/1/sign", revision=revision + 1, password=PASSWORD)


def copy_cases(station: Station, numbers: range) -> None:
    """Half are signed. The copies have no thumbnails or outlines, which no list reads."""
    rng, kinds = (
        random.Random(numbers.start),
        (Case, Specimen, Slide, StoredAnalysis, StoredDecision),
    )
    with station.reading() as db:
        like = {
            kind: dict(db.execute(select(kind.__table__).limit(1)).mappings().one())
            for kind in kinds
        }
    for start in range(numbers.start, numbers.stop, 500):
        rows: dict[type[Base], list[dict[str, object]]] = {kind: [] for kind in kinds}

        def add(kind: type[Base], rows: dict = rows, **values: object) -> None:
            rows[kind].append(like[kind] | values)

        for case in range(start, start + 500):
            name, signed = f"S-{case}", rng.random() < 0.5
            add(
                Case,
                **dict.fromkeys(("accession", "accession_key", "title"), name),
                id=case,
                search=f"s-{case} patient {case} " + f"slide-of-{case}.svs " * SPECIMENS,
                status="signed" if signed else "open",
                version=int(signed),
                triage=rng.randrange(18),
                needs_review=rng.random() < 0.5,
                assignee_id=rng.choice([1, None]),
            )
            for own in range(case * SPECIMENS, (case + 1) * SPECIMENS):
                add(Specimen, id=own, case_id=case)
                add(Slide, id=own, specimen_id=own, job=str(own), digest=str(own), thumbnail=None)
                add(StoredAnalysis, id=own, slide_id=own, job=str(own), whole=b"", summary="")
                if signed:
                    group = rng.randrange(6)
                    decided = group if rng.random() < 0.8 else rng.randrange(6)
                    add(
                        StoredDecision,
                        id=own,
                        specimen_id=own,
                        suggested_group=group,
                        decided_group=decided,
                    )
        with station.writing() as db:
            for kind in kinds:
                db.execute(insert(kind.__table__), rows[kind])
            last = audit.head(db)
            entries = [
                vars(last) | {"number": last.number + n, "action": "case.viewed"}
                for n in range(1, 10_001)
            ]
            db.execute(insert(AuditEntry.__table__), entries)
    with station.writing() as db:
        if not station.is_sqlite:  # as autovacuum soon would
            db.connection().exec_driver_sql("ANALYZE")


def milliseconds(work: Callable[[], object]) -> str:
    times = []
    for _ in range(11):
        start = time.perf_counter()
        work()
        times.append(1000 * (time.perf_counter() - start))
    return f"{statistics.median(times[1:]):.0f} ({times[0]:.0f})"


def main(scratch: Path) -> None:
    (inbox := scratch / "inbox").mkdir()
    for number in range(SPECIMENS):
        acinus.write_phantom(random_phantom(number), inbox / f"{number}.tiff")
    columns = {}
    for name, database in databases():
        with workstation(scratch / name, inbox, database) as (station, client, _):
            first_case(client, inbox)
            for done, size in zip((0, *SIZES), SIZES, strict=False):
                copy_cases(station, range(FIRST_COPY + done, FIRST_COPY + size))
                client = client.another()
                asks = (
                    partial(client.send, "GET", path.format(last=size // 50))
                    for path in PAGES.values()
                )
                columns[f"{name}, {size:,}"] = list(map(milliseconds, asks))
    print("Median ms, and in brackets the first request's.\n")
    print(f"| Request | {' | '.join(columns)} |\n" + "|---" * (1 + len(columns)) + "|")
    for title, *times in zip(PAGES, *columns.values(), strict=True):
        print(f"| {title} | {' | '.join(times)} |")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
