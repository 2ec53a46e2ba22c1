"""The workstation's pages as its database grows: `python benchmarks/worklist.py`.

One real case is copied in the database, with varied names, states and grades.
"""

import random
import shutil
import statistics
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from types import SimpleNamespace

from changes import time_changes
from served import PASSWORD, Client, databases, workstation
from sqlalchemy import insert, select
from timing import afresh, command, in_turns, row, table, time_once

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
    "Account page": "/account",
    "Administration page": "/administration",
    **{
        f"`{path}`": f"/api{path}"
        for path in (
            *("/cases/1", "/cases/1/report", "/cases/1/report.fhir", "/cases/1/report.json"),
            *("/slides/1/thumbnail", "/slides/1/picture/1500/1000/512", "/slides/1/analysis"),
            *("/queue", "/users", "/quality", "/audit"),
        )
    },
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
                        standing=True,
                        suggested_group=group,
                        decided_group=decided,
                    )
        with station.writing() as db:
            for kind in kinds:
                db.execute(insert(kind.__table__), rows[kind])
            last = audit.head(db)
            entry, entries = SimpleNamespace(**vars(last) | {"action": "case.viewed"}), []
            for _ in range(10_000):
                entry.number += 1
                entry.hash = audit.hash_of(entry, entry.hash)
                entries.append(vars(entry).copy())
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


def time_upkeep(client: Client, data: Path, database: str | None, scratch: Path) -> dict[str, str]:
    """`verify` and `restore` go through the whole trail, and then miss the copies' decisions."""
    station, backup = (
        ("--data", data, *["--database", database] * bool(database)),
        scratch / "backup",
    )
    shutil.rmtree(restored := scratch / "restored", ignore_errors=True)
    times = {
        "`/audit/verify`": in_turns(lambda: client.send("GET", "/api/audit/verify"), repeats=1)[0],
        "`acinus users list`": time_once(command("users", "list", *station))[0],
        "`acinus backup`": afresh(backup, "backup", *station)[0],
        "`acinus restore`": in_turns(
            lambda: command("restore", backup, "--data", restored).wait(), repeats=1
        )[0],
    }
    return {name: f"{1000 * taken:,.0f}" for name, taken in times.items()}


def main(scratch: Path) -> None:
    (inbox := scratch / "inbox").mkdir()
    for number in range(SPECIMENS):
        acinus.write_phantom(random_phantom(number), inbox / f"{number}.tiff")
    columns = {}
    for name, database in databases():
        with workstation(scratch / name, inbox, database) as (station, client, _):
            first_case(client, inbox)
            for done, size in zip((0, *SIZES), SIZES, strict=False):
                first = FIRST_COPY + 2 * done  # past the ids that the changes have taken
                copy_cases(station, range(first, first + size - done))
                client = client.another()
                asks = (
                    partial(client.send, "GET", path.format(last=size // 50))
                    for path in PAGES.values()
                )
                column = columns[f"{name}, {size:,}"] = dict(
                    zip(PAGES, map(milliseconds, asks), strict=True)
                )
                column |= {route: f"{ms:.0f}" for route, ms in time_changes(client).items()}
                column |= time_upkeep(client, station.folder, database, scratch)
    print("Median ms, and in brackets the first request's.")
    table("Request", *columns)
    for title in column:
        row(title, *(own[title] for own in columns.values()))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
