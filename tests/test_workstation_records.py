"""The audit trail, backups, migrations, agreement and the training export."""

import errno
import io
import json
import shutil
import zipfile

import numpy as np
import openslide
import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from lab import BENIGN, cancer
from made_slides import read_csv, shrunk, write_svs
from sklearn.metrics import cohen_kappa_score, confusion_matrix, recall_score
from sqlalchemy import Engine, event, select

import acinus as api
from acinus.datasets.phantom.geometry import Core, Phantom, Stretch
from acinus.errors import AcinusError, UsageError
from acinus.workstation.store import audit
from acinus.workstation.store.schema import AuditEntry, Base


@pytest.fixture
def signed(lab):
    case = lab.case("cancer")
    lab.reader.decide(case, "accept")
    lab.reader.sign(case)
    return lab.reader.get(f"/cases/{case}/report.json")


def everything(station, but=("audit", "credentials", "attempts")):
    with station.reading() as db:
        tables = [table for table in Base.metadata.sorted_tables if table.name not in but]
        return {t.name: db.execute(select(t).order_by(*t.primary_key)).all() for t in tables}


def test_any_change_to_the_trail_or_to_what_it_vouches_for_is_detected(lab, signed, acinus):
    assert api.verify_audit(lab.station, [signed["audit_hash"][:16].upper()]).faults == ()
    for table, column, where, cause in (
        *(
            ("audit", name, "number = 3", "Entry 3 was changed")
            for name in ("at", "actor", "action", "record", "details", "hash")
        ),
        ("decisions", "content", "id = 1", "Decision 1 was changed"),
        ("decisions", "model", "id = 1", "Decision 1 was changed"),
        ("reports", "sha256", "id = 1", "Report 1 was changed"),
        ("reports", "content", "id = 1", "Report 1 was changed"),
    ):
        lab.sql(f"UPDATE {table} SET {column} = {column} || ' ' WHERE {where}")
        assert cause in lab.admin.get("/audit/verify")["faults"][0]
        if table == "reports":
            assert "no longer matches" in lab.reader.get("/cases/1/report.pdf", 409)
        lab.sql(f"UPDATE {table} SET {column} = rtrim({column}) WHERE {where}")
    assert api.verify_audit(lab.station).faults == ()

    lab.add("benign", accession="S-2", work=False)
    for change, cause in (
        ("decisions SET standing = NOT standing", "Decision 1"),
        ("decisions SET specimen_id = 3 - specimen_id", "Decision 1"),
        ("reports SET case_id = 3 - case_id", "Report 1"),
        ("cases SET version = 1 - version", "latest report"),
    ):
        lab.sql(f"UPDATE {change}")
        assert cause in api.verify_audit(lab.station).faults[0]
        lab.sql(f"UPDATE {change}")
    lab.sql("DELETE FROM audit WHERE number = 2")
    done = acinus("audit", "verify", "--data", "data", env=lab.env)
    assert (done.returncode, "Entries 2 to 2 are missing" in done.stdout) == (1, True)


def test_a_cut_or_rewritten_trail_shows_against_a_head_kept_elsewhere(lab, signed):
    head = api.verify_audit(lab.station).head
    lab.sql(f"DELETE FROM audit WHERE number > {signed['audit_number']}")
    assert api.verify_audit(lab.station).faults == ()
    assert "cut or rewritten" in api.verify_audit(lab.station, [head]).faults[0]
    with lab.station.writing() as db:
        previous = ""
        for entry in db.scalars(select(AuditEntry).order_by(AuditEntry.number)):
            entry.actor = "somebody else"
            previous = entry.hash = audit.hash_of(entry, previous)
    assert api.verify_audit(lab.station).faults == ("The trail up to report 1 was rewritten.",)


def test_changes_views_and_exports_are_recorded_and_a_change_needs_its_entry(
    lab, signed, monkeypatch
):
    actions = {entry["action"] for entry in lab.reader.get("/audit", case=1)}
    assert actions >= {"slide.imported", "analysis.finished", "case.viewed", "decision.made"}
    assert actions >= {"report.signed", "report.viewed", "report.exported"}
    before = lab.reader.get("/cases/1")

    def full(*_, **__):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(audit, "record", full)
    assert "disk is full" in lab.reader.change(1, "POST", "/cases/1/reopen", 507, reason="Regraded")
    assert lab.reader.get("/cases/1") == before


@pytest.mark.parametrize("onto", ["sqlite", "postgresql"])
def test_a_backup_restores_whole_on_either_database(lab, signed, tmp_path, request, onto):
    lab.add("benign", accession="S-2")
    lab.reader.post("/slides/2/regions", kind="benign", points=[[0, 0], [90, 0], [0, 90]])
    lab.add("benign", accession="S-3", work=False)
    backup, stored = api.back_up(lab.station, tmp_path / "backup"), everything(lab.station)
    target = request.getfixturevalue("new_postgres")() if onto == "postgresql" else None
    api.restore(tmp_path / "backup", tmp_path / "again/data", target)
    (tmp_path / "data/slides").rename(tmp_path / "lost")

    with api.open_workstation(tmp_path / "again/data", target) as station:
        assert everything(station) == stored
        assert api.verify_audit(station, [backup.audit_head, signed["audit_hash"]]).faults == ()
        again = lab.moved_to(station)
        lab.nobody.send("GET", "/api/cases", 401, headers=lab.bearer("reader"))
        again.work()
        assert again.reader.get("/cases/1/report.json") == signed
        again.reader.send("GET", "/api/slides/1/tiles/0/0/0")
        assert again.reader.specimen(3)["suggestion"]["gleason_score"] == "benign"
        assert again.case("cancer", accession="S-4") == 4
    with pytest.raises(UsageError, match="overwrites nothing"):
        api.restore(tmp_path / "backup", tmp_path / "again/data")


def test_backup_and_restore_from_the_command_line(lab, signed, acinus, tmp_path):
    assert "Audit entry" in acinus("backup", "--data", "data", "--out", "b", env=lab.env).stdout
    assert "is intact" in acinus("restore", "b", "--data", "new").stdout
    with pytest.raises(UsageError, match="new folder"):
        api.back_up(lab.station, tmp_path / "b")
    with pytest.raises(UsageError, match="is a backup"):
        api.open_workstation(tmp_path / "b", create=True)
    next((tmp_path / "data/slides").rglob("*.tiff")).write_bytes(b"rot")
    assert len(api.back_up(lab.station, tmp_path / "c").damaged) == 1
    next((tmp_path / "b/slides").rglob("*.tiff")).write_bytes(b"rot")
    with pytest.raises(UsageError, match="damaged"):
        api.restore(tmp_path / "b", tmp_path / "third")


@pytest.mark.parametrize("database", [None])
def test_a_full_disk_is_named_and_leaves_half_of_nothing(lab, tmp_path, monkeypatch):
    def no_room(source, target):
        target.write_bytes(b"half")
        raise OSError(errno.ENOSPC, "No space left on device", str(source))

    def no_pages(connection):
        connection.exec_driver_sql("PRAGMA max_page_count = 1")  # or as many as it has

    def refused(attempt, folder):
        with pytest.raises(AcinusError, match=f"disk of .*{folder} is full"):
            attempt()
        assert [path.name for path in disk.rglob("*")] == ["mounted"]

    lab.add(b"a slide", work=False)
    (disk := tmp_path / "disk").joinpath("mounted").mkdir(parents=True)
    api.back_up(lab.station, backup := tmp_path / "backup")
    assert (backup / "acinus.db").read_bytes()[18] == 1  # no WAL, which would be a second file
    attempts = {
        "b": lambda: api.back_up(lab.station, disk / "b"),
        "new": lambda: api.restore(backup, disk / "new"),
        "mounted": lambda: api.restore(backup, disk / "mounted"),
    }
    with monkeypatch.context() as patched:
        patched.setattr(shutil, "copyfile", no_room)
        for folder, attempt in attempts.items():
            refused(attempt, folder)
    event.listen(Engine, "begin", no_pages)
    try:
        for folder, attempt in attempts.items():
            refused(attempt, folder)
        answers = [
            lab.reader.http.post(
                "/api/cases/1/opinions", json={"text": "x" * 4000}, headers=lab.reader.headers
            )
            for _ in range(5)
        ]
    finally:
        event.remove(Engine, "begin", no_pages)
    assert (answers[-1].status_code, "disk is full" in answers[-1].text) == (507, True)
    attempts["mounted"]()
    assert api.verify_audit(lab.station).faults == ()


def test_a_folder_opens_only_with_its_own_database(tmp_path, new_postgres):
    url, other = new_postgres(), new_postgres()
    for name, database in (("lite", None), ("big", url)):
        api.open_workstation(tmp_path / name, database, create=True).close()
    for name, database, cause in (
        ("lite", other, "acinus restore"),
        ("big", None, "ACINUS_DATABASE_URL"),
        ("big", other, "not the one"),
        ("elsewhere", url, "another data folder"),
        ("big", "mysql://x", "must look like"),
    ):
        with pytest.raises(UsageError, match=cause):
            api.open_workstation(tmp_path / name, database, create=True)


def test_the_migrations_give_the_schema_and_a_later_format_is_refused(lab):
    with lab.station.reading() as db:
        assert compare_metadata(MigrationContext.configure(db.connection()), Base.metadata) == []
    lab.sql("UPDATE alembic_version SET version_num = '999'")
    with pytest.raises(UsageError, match="upgrade Acinus"):
        api.open_workstation(lab.station.folder, lab.database)


def test_agreement_equals_scikit_learns_with_blinded_and_assisted_reads_apart(lab):
    reads = [
        ("cancer", "3+4"),
        ("cancer", "3+3"),
        ("cancer", "4+5"),
        ("benign", None),
        ("benign", "3+3"),
    ]
    lab.prefer(second_read=True)
    for number, (kind, score) in enumerate(reads):
        case = lab.case(kind, accession=f"S-{number}")
        lab.reader.decide(case, "own", cancer(score) if score else BENIGN)
    lab.prefer(second_read=False)
    lab.reader.decide(2, "accept")
    lab.colleague.decide(4, "reject", {"categories": ["asap"]}, justification="Atypical")
    lab.colleague.post("/cases/3/opinions", text="Agreed")
    lab.reader.post("/cases/5/opinions", text="I agree with myself", colleague="the Reader")

    quality = lab.admin.get("/quality")
    blinded, assisted = quality["agreements"]
    reader, model = np.array([2, 1, 5, 0, 1]), np.array([2, 2, 2, 0, 0])
    kappa = cohen_kappa_score(reader, model, labels=range(6), weights="quadratic")
    assert blinded["figures"]["qwk"]["value"] == pytest.approx(kappa, abs=1e-5)
    assert blinded["figures"]["sensitivity"]["value"] == recall_score(reader > 0, model > 0)
    assert blinded["confusion"] == confusion_matrix(reader, model, labels=range(6)).tolist()
    assert (assisted["blinded"], assisted["reads"], assisted["reader_ungraded"]) == (False, 1, 1)
    assert [(d["title"], d["reviewed"]) for d in quality["discrepancies"]] == [
        ("S-3", False),
        ("S-4", False),
        ("S-2", True),
    ]
    assert "Not defined" in lab.browsing("reader").send("GET", "/quality").text


def test_the_export_is_a_manifest_without_identifiers(lab, tmp_path, cancer_pixels):
    label = np.zeros((40, 60, 3), np.uint8)
    fine = write_svs(tmp_path / "a.svs", cancer_pixels.repeat(2, 0).repeat(2, 1), label, mpp="0.25")
    first = lab.add(fine.read_bytes(), name="Patient.svs", record_number="MRN77")["case_id"]
    lab.reader.post(
        "/slides/1/regions",
        kind="cribriform",
        points=[[3000, 1400], [5000, 1400], [5000, 2400], [3000, 2400]],
    )
    graded = lab.reader.specimen(first)["suggestion"]["status"] == "graded"
    lab.reader.decide(
        first,
        "edit" if graded else "own",
        cancer("4+4", findings={"cribriform": "present"}),
        justification="Sieve",
    )
    second, unsigned = (
        lab.case("benign", "benign", accession="S-2"),
        lab.case("benign", accession="S-3"),
    )
    lab.reader.decide(second, "accept")
    lab.reader.decide(second, "edit", {"categories": ["asap"]}, index=1, justification="Atypical")
    lab.reader.decide(unsigned, "accept")
    assert "nothing to export" in lab.reader.get("/training-set.zip", 422)
    for case in (first, second):
        lab.reader.sign(case)

    lab.technician.get("/training-set.zip", 403)
    archive = lab.reader.send("GET", "/api/training-set.zip").content
    assert [
        word for word in (b"Patient", b"MRN77", b"Doe|", b"1950-03", b"Aperio") if word in archive
    ] == []
    zipfile.ZipFile(io.BytesIO(archive)).extractall(out := tmp_path / "set")
    tumour, benign = sorted(read_csv(out / "slides.csv"), key=lambda row: row["gleason_score"])
    assert (tumour["grade_group"], tumour["cribriform"], tumour["exhaustive"]) == (
        "4",
        "true",
        "false",
    )
    assert (benign["gleason_score"], benign["patient"]) == ("benign", tumour["patient"])
    with openslide.OpenSlide(out / tumour["path"]) as copy:
        assert not copy.associated_images
        pixels = np.asarray(copy.read_region((1500, 700), 0, (400, 400)))[..., :3]
    assert (
        np.abs(shrunk(pixels, 2).astype(int) - shrunk(cancer_pixels[700:1100, 1500:1900], 2)).mean()
        < 4
    )
    assert json.loads((out / tumour["annotations"]).read_text())["features"][0]["geometry"][
        "coordinates"
    ][0][0] == [1500, 700]
    with api.open_slide(out / tumour["path"]) as copy:
        assert copy.mpp == pytest.approx(0.5)

    assert api.export_training_set(lab.station, tmp_path / "same") == 0
    assert (tmp_path / "same/slides.csv").read_bytes() == (out / "slides.csv").read_bytes()
    lab.reader.change(first, "POST", f"/cases/{first}/reopen", reason="In doubt")
    api.export_training_set(lab.station, tmp_path / "same")
    assert len(list((tmp_path / "same/slides").iterdir())) == 1
    with pytest.raises(UsageError, match="other files"):
        api.export_training_set(lab.station, out)


@pytest.mark.parametrize("database", [None])
def test_acinus_train_takes_the_export_as_it_is(lab, acinus, tmp_path, train_extra):
    tumour = [Stretch(0.2, 1.0, "gleason3"), Stretch(1.0, 1.5, "gleason4")]
    for number in range(4):
        cores = [Phantom([Core(1.8, tumour=own)], number) for own in (tumour, [])]
        slides = [api.write_phantom(core, tmp_path / "a.tiff").read_bytes() for core in cores]
        case = lab.case(*slides, accession=f"S-{number}", patient_name=f"Patient {number}")
        slide = lab.reader.specimen(case)["slides"][0]["id"]
        paints = lab.reader.get(f"/slides/{slide}/overlays")["layers"][0]["paints"]
        for kind, paint in zip(("gleason3", "gleason4"), paints, strict=False):
            lab.reader.post(
                f"/slides/{slide}/regions",
                kind=kind,
                points=max(paint["polygons"], key=lambda p: len(p[0]))[0],
            )
        for index in (0, 1):
            lab.reader.decide(case, "accept", index=index)
        lab.reader.sign(case)
    assert acinus("export", "--data", "data", "--out", "set").returncode == 0
    done = acinus(
        "train", "tiles", "set", "--out", "run", "--from", "phantom-tiles", "--epochs", "1"
    )
    assert done.returncode == 0, done.stderr
    assert "not used" not in done.stderr
    assert "patient" in api.load_model(tmp_path / "run").card.training.split
