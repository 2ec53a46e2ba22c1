"""Uploads, folders and tables; filing; and the worklist."""

import errno
import io
import os
import shutil
import zipfile
from datetime import date, datetime

import numpy as np
import openpyxl
import pytest
from lab import PATIENT
from made_slides import write_dicom_series, write_mrxs, write_tiff
from typer import Typer
from typer.testing import CliRunner

from acinus.cli.relink import relink
from acinus.errors import TableError
from acinus.workstation.cases.details import Placement
from acinus.workstation.imports import uploads
from acinus.workstation.imports.table import read_placements
from acinus.workstation.store import audit


def slide_of(lab, outcome):
    specimens = lab.reader.get(f"/cases/{outcome['case_id']}")["specimens"]
    return next(s for own in specimens for s in own["slides"] if s["id"] == outcome["slide_id"])


def import_folder(lab, table=None, status=200, folder=None):
    table = table and lab.technician.upload(table.encode())
    return lab.technician.post("/imports", status, folder=str(folder or lab.inbox), table=table)


def test_the_same_slide_twice_is_noticed_and_a_near_twin_is_kept(lab):
    content = b"II*\0" + bytes(8 * 2**20)
    first = lab.add(content, work=False)
    again = lab.add(content, work=False, name="renamed.svs", accession="S-2")
    assert (again["outcome"], again["slide_id"]) == ("duplicate", first["slide_id"])
    assert "case S-1, specimen A, as slide.tiff" in again["message"]
    twin = content[: 2 * 2**20] + b"\1" + content[2 * 2**20 + 1 :]  # where the digest does not look
    assert lab.add(twin, work=False)["outcome"] == "imported"
    assert lab.reader.get("/cases")["total"] == 1
    assert len(list((lab.station.folder / "slides").iterdir())) == 2
    assert list(lab.station.incoming.iterdir()) == []


def test_a_slide_never_joins_another_patients_case(lab):
    lab.add("benign", work=False)
    upload = lab.technician.upload(lab.distinct("benign"))
    details = PATIENT | {"upload": upload, "name": "../../b.tiff"}
    assert "Test Patient, not Other" in lab.technician.post(
        "/slides", 409, **details | {"patient_name": "Other"}
    )
    assert "birth date" in lab.technician.post(
        "/slides", 409, **details | {"birth_date": "1950-03-29"}
    )
    assert "Birth date" in lab.technician.post(
        "/slides", 422, **details | {"birth_date": "2950-03-28"}
    )
    lab.technician.post("/slides", 422, **details | {"birth_date": 0})
    respelt = {"accession": " s-1", "patient_name": "PATIENT, test"}
    assert lab.technician.post("/slides", **details | respelt)["case_id"] == 1
    assert lab.reader.get("/cases/1")["specimen_count"] == 2
    lab.technician.post("/slides", 404, **details)


def test_uploads_are_refused_early_and_leave_nothing(lab, monkeypatch):
    assert "empty" in lab.add(b"", 422)
    assert "label mask" in lab.add(b"x", 422, name="a_mask.tiff")
    before = set(lab.station.incoming.iterdir())
    monkeypatch.setattr(uploads, "MAX_BYTES", 1000)
    lab.technician.send("POST", "/api/uploads", 413, content=bytes(1001))
    lab.technician.send("POST", "/api/uploads", 413, content=iter([bytes(600)] * 2))
    monkeypatch.setattr(uploads, "SPARE_BYTES", 2**60)
    assert "no room" in lab.technician.send("POST", "/api/uploads", 507, content=b"x").text
    assert set(lab.station.incoming.iterdir()) == before


@pytest.mark.parametrize("database", [None])
def test_an_upload_can_be_filed_again_after_the_disk_was_full(lab, monkeypatch):
    def full(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    with zipfile.ZipFile(zipped := io.BytesIO(), "w") as archive:
        archive.writestr("a.svs", "zipped")
    waiting = [lab.technician.upload(content) for content in (b"single", zipped.getvalue())]
    before = set(lab.station.folder.glob("*/**/*"))
    with monkeypatch.context() as patched:
        patched.setattr(audit, "record", full)
        for upload in waiting:
            assert "disk is full" in lab.technician.post("/slides", 507, upload=upload, name="a")
    assert set(lab.station.folder.glob("*/**/*")) == before
    for upload in waiting:
        assert lab.technician.post("/slides", upload=upload, name="a")["outcome"] == "imported"


def test_a_slide_of_several_files_is_uploaded_as_a_zip(lab, tmp_path, cancer_pixels):
    write_mrxs(tmp_path / "mirax/a.mrxs", cancer_pixels)
    write_dicom_series(tmp_path / "dicom/series", cancer_pixels)
    assert "one zip" in lab.add((tmp_path / "dicom/series/level1").read_bytes(), 422)
    for name in ("mirax", "dicom"):
        shutil.make_archive(tmp_path / name, "zip", tmp_path / name)
        outcome = lab.add((tmp_path / f"{name}.zip").read_bytes(), accession=name)
        assert lab.reader.specimen(outcome["case_id"])["suggestion"]["gleason_score"] == "3+4"
    with zipfile.ZipFile(two := io.BytesIO(), "w") as archive:
        for name in ("a.svs", "../../b.svs"):
            archive.writestr(name, "x")
    assert "2 slides" in lab.add(two.getvalue(), 422)
    assert "cut short" in lab.add(two.getvalue()[:-30], 422, name="a.zip")
    assert not list(lab.station.incoming.glob("b.svs"))


def test_each_failure_has_a_plain_reason_and_can_be_put_right(lab, tmp_path, cancer_pixels):
    unscaled = lab.add(write_tiff(tmp_path / "a.tiff", cancer_pixels, mpp=None).read_bytes())
    slide = slide_of(lab, unscaled)
    assert (slide["state"], slide["mpp"]) == ("failed", None)
    assert slide["message"] == "The file records no pixel size: enter it in the slide's details."
    lab.reader.send("GET", "/api/slides/1/tiles/0/0/0")
    lab.technician.change(1, "PATCH", "/slides/1", mpp="1,0")
    lab.work()
    assert lab.reader.specimen(1)["suggestion"]["gleason_score"] == "3+4"

    grey = write_tiff(tmp_path / "b.tiff", np.ascontiguousarray(cancer_pixels[..., 1])).read_bytes()
    other = lab.add(grey)
    assert slide_of(lab, other)["state"] == "not_he"
    lab.technician.post("/slides/2/analysis")
    assert not slide_of(lab, other)["counted"]
    lab.work()
    assert slide_of(lab, lab.add(grey + b"1", stain="H&E"))["state"] == "failed"
    cut = lab.add(lab.distinct("cancer")[:99_999])
    assert "cut short" in slide_of(lab, cut)["message"]
    assert lab.reader.get("/queue")["stopped"] == lab.reader.get("/cases/1")["failed_count"] == 2


def test_a_cancelled_or_repeated_job_stores_nothing(lab):
    outcome = lab.add("cancer", work=False)
    [job] = lab.jobs()
    lab.steps.prepare(job)
    lab.technician.post("/queue/cancel")
    lab.steps.analyse(job)
    assert slide_of(lab, outcome)["message"] == "Cancelled by The technician."
    lab.technician.post("/slides/1/cancel", 409)
    lab.technician.post("/queue/retry")
    [retry] = lab.jobs()
    for step, own in [(lab.steps.prepare, retry), (lab.steps.analyse, job)]:
        step(own)
    assert slide_of(lab, outcome)["state"] == "queued"
    for step in (lab.steps.analyse, lab.steps.analyse, lab.steps.prepare):
        step(retry)
    assert (slide_of(lab, outcome)["state"], lab.sql("SELECT job FROM analyses")) == (
        "analysed",
        [(retry,)],
    )


def test_a_folder_is_imported_by_its_table(lab):
    names = ["x/a.svs", "y/a.svs", "biopsía 前列腺.TIFF", "extra.svs", "a_mask.tiff"]
    for name in names:
        (lab.inbox / name).parent.mkdir(exist_ok=True)
        (lab.inbox / name).write_bytes(name.encode())
    table = (
        "\ufeffMonday's slides\r\nPath;Patient;Case;Specimen;Site;Stain;Birth date;Box\r\n"
        "x\\a.svs;Müller, Jörg;00123;10;Left apex;HE;28.03.1950;1\r\n"
        "y/a.svs;Jörg Müller;00123;2;Right base;p63;;1\r\n"
        f"{names[2]};Other;1E5;A;;;;\r\ngone.svs;Other;1E5;B;;;;\r\n"
    )
    assert "row 4" in import_folder(lab, table.replace("Jörg Müller", "Jan Müller"), 422)
    assert lab.reader.get("/cases")["total"] == 0
    done = import_folder(lab, table)
    assert [slide["outcome"] for slide in done["slides"]] == ["imported"] * 3 + ["refused"]
    assert done["slides"][3]["message"] == "The file does not exist."
    assert done["notes"] == [
        "Columns that were not used: box.",
        "Not in the table, so not imported: extra.svs.",
        "These cases lack a listed slide, and wait: 1E5.",
    ]
    case = lab.reader.get("/cases/1")
    assert (case["accession"], case["birth_date"]) == ("00123", "1950-03-28")
    assert [(s["name"], s["slides"][0]["counted"]) for s in case["specimens"]] == [
        ("2", False),
        ("10", True),
    ]
    outcomes = [slide["outcome"] for slide in import_folder(lab)["slides"]]
    assert sorted(outcomes) == ["duplicate"] * 3 + ["imported"]


def test_a_case_that_lacks_a_listed_slide_is_not_signed_unawares(lab):
    for name in "abc":
        (lab.inbox / f"{name}.tiff").write_bytes(lab.distinct("benign"))
    (lab.inbox / "copy.tiff").write_bytes((lab.inbox / "a.tiff").read_bytes())
    rows = {"a": "S-1", "gone": "S-2", "b": "S-2", "c": "S-3", "copy": "s-3"}
    table = "path,case,patient,mrn\n" + "\n".join(f"{f}.tiff,{c},P,1" for f, c in rows.items())
    for _ in range(2):
        import_folder(lab, table)
    lab.work()
    whole, absent, copied = (lab.reader.get(f"/cases/{number}") for number in (1, 2, 3))
    assert [case["waiting_for"] for case in (whole, absent, copied)] == ["", "slides", "slides"]
    assert absent["waiting_note"].count("gone.tiff") == copied["waiting_note"].count("copy.") == 1
    lab.reader.decide(2, "accept")
    assert "waiting for slides" in lab.reader.sign(2, 409)
    lab.reader.change(2, "PUT", "/cases/2/wait", waiting_for="")
    lab.reader.sign(2)
    import_folder(lab, table)
    assert lab.reader.get("/cases/2")["status"] == "signed"


def test_nothing_outside_the_permitted_folders_is_imported(lab, tmp_path):
    (outside := tmp_path / "inbox-private").mkdir()
    (outside / "a.svs").write_bytes(b"secret")
    (lab.inbox / "link.svs").symlink_to(outside / "a.svs")
    (lab.inbox / "folder").symlink_to(outside)
    (lab.inbox / "b.vms").write_text("ImageFile=../inbox-private/a.svs")
    for folder in (outside, lab.inbox / "..", lab.inbox / "folder", "inbox"):
        import_folder(lab, status=403, folder=folder)
    for path in ("../inbox-private/a.svs", outside / "a.svs", "folder/a.svs"):
        import_folder(lab, f"path\n{path}\n", 403)
    assert [slide["outcome"] for slide in import_folder(lab)["slides"]] == ["refused"] * 2


@pytest.mark.skipif(os.name == "nt", reason="moves a file that is open")
def test_a_moved_file_is_named_and_found_again_and_a_replaced_one_is_not_shown(lab):
    (file := lab.inbox / "a.tiff").write_bytes(lab.distinct("cancer"))
    import_folder(lab)
    lab.work()
    lab.reader.send("GET", "/api/slides/1/tiles/0/0/0")
    (lab.inbox / "archive").mkdir()
    file = file.rename(lab.inbox / "archive/a.tiff")
    assert "moved" in lab.reader.get("/slides/1/tiles/0/0/0", 422)
    (lab.inbox / "a.tiff").write_bytes(b"the scanner's next slide")
    assert [own["outcome"] for own in import_folder(lab)["slides"]] == ["imported", "relinked"]
    lab.reader.send("GET", "/api/slides/1/tiles/0/0/0")
    file.write_bytes(lab.distinct("benign"))
    assert "has changed" in lab.reader.get("/slides/1/tiles/0/0/0", 422)
    assert "still counts until it is removed" in import_folder(lab)["notes"][0]


@pytest.mark.parametrize("database", [None])
def test_a_renamed_file_returns_only_to_the_case_that_is_named(lab):
    (lab.inbox / "a.svs").write_bytes(b"II*\0 a scan")
    import_folder(lab, "path,case\na.svs,S-1")
    (lab.inbox / "a.svs").rename(lab.inbox / "b.svs")
    assert "missing from case S-1" in import_folder(lab)["slides"][0]["message"]
    [found] = import_folder(lab, "path,case\nb.svs,s-1")["slides"]
    assert (found["outcome"], found["slide_id"]) == ("relinked", 1)


def test_a_moved_share_is_relinked_with_its_decisions_and_adds_nothing(lab, tmp_path):
    def run(*folders):
        (command := Typer()).command()(relink)
        arguments = [*map(str, folders), "--data", str(lab.station.folder)]
        done = CliRunner().invoke(command, arguments, env=lab.env)
        return done.exit_code, done.output.splitlines()

    twin = bytes(8 * 2**20)
    files = {"a.tiff": lab.distinct("cancer"), "b.svs": b"one scan", "x/c.svs": twin}
    files["y/c.svs"] = twin[: 2 * 2**20] + b"\1" + twin[2 * 2**20 + 1 :]  # with the same digest
    for name, content in files.items():
        (lab.inbox / name).parent.mkdir(exist_ok=True)
        (lab.inbox / name).write_bytes(content)
    rows = (f"{name},S-{number},Test Patient,7" for number, name in enumerate(files, 1))
    import_folder(lab, "\n".join(["path,case,patient,mrn", *rows]))
    lab.work()
    lab.reader.decide(1, "accept")
    lab.reader.sign(1)
    before = lab.reader.get("/cases/1")
    assert run() == (0, ["Every slide is in its place."])

    share = lab.inbox.rename(tmp_path / "mounted elsewhere")
    (share / "b.svs").write_bytes(b"two scan")
    (share / "new.svs").write_bytes(b"never imported")
    assert run()[1][-1] == "Missing: 4 slides."
    code, lines = run(share)
    assert (code, lines[-1]) == (1, "Relinked 1 slide. Missing: 3 slides.")
    assert lines[0] == f"Case S-2: {lab.inbox / 'b.svs'} is gone, or has changed."
    lab.reader.send("GET", "/api/slides/1/tiles/0/0/0")
    assert (lab.reader.get("/cases/1"), lab.sql("SELECT count(*) FROM slides")) == (before, [(4,)])
    [entry] = lab.admin.get("/audit", action="slide.relinked")
    assert all(place in entry["details"] for place in ("inbox/a.tiff", "elsewhere/a.tiff"))


@pytest.mark.parametrize("database", [None])
@pytest.mark.parametrize("broken", [b"", b"<html>403 Forbidden</html>"])
def test_failed_slides_are_mended_by_importing_them_again(lab, cancer_pixels, broken):
    def outcomes(table):
        done = import_folder(lab, "path,case,mpp\n" + table)
        lab.work()
        return [(slide["outcome"], slide["slide_id"]) for slide in done["slides"]]

    write_tiff(lab.inbox / "a.tiff", cancer_pixels[:600, :600], mpp=None)
    for name in "bcd":
        (lab.inbox / f"{name}.tiff").write_bytes(broken)
    table = "a.tiff,S-1,\nb.tiff,S-2,\nc.tiff,S-3,\nd.tiff,S-4,"
    assert outcomes(table) == [("imported", slide) for slide in (1, 2, 3, 4)]
    assert outcomes(table) == [("duplicate", slide) for slide in (1, 2, 3, 4)]
    lab.reader.decide(4, "own", {"categories": ["inadequate"]})
    for name in "bcd":
        (lab.inbox / f"{name}.tiff").write_bytes(lab.distinct("cancer"))
    # The third is now another patient's scan, and the fourth has a decision on what it was.
    assert outcomes(table.replace("S-1,", "S-1,1").replace("S-3", "S-5")) == [
        ("mended", 1),
        ("mended", 2),
        ("imported", 5),
        ("imported", 6),
    ]
    assert [slide["id"] for slide in lab.reader.get("/queue")["slides"]] == [4, 3]
    assert lab.reader.specimen(2)["suggestion"]["gleason_score"] == "3+4"
    assert len(lab.admin.get("/audit", action="slide.mended")) == 2


@pytest.mark.parametrize(
    "born",
    [
        "1950-03-28",
        "28.3.1950",
        "28/03/1950",
        "3/28/1950",
        "19500328",
        "28-Mar-1950",
        "1950-03-28 00:00:00",
    ],
)
def test_a_birth_date_is_read_where_it_has_one_meaning(tmp_path, born):
    (tmp_path / "t.csv").write_text(f"file,dob\na.svs,{born}\n")
    placed, _ = read_placements(tmp_path / "t.csv", tmp_path)
    assert placed == {tmp_path / "a.svs": Placement(birth_date=date(1950, 3, 28))}


def test_a_workbook_keeps_its_dates_and_ids(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Slide", "Accession", "MRN", "Date of birth", "MPP", "Sampling"])
    book.active.append(["a.svs", 7, "00123", datetime(1950, 3, 4), 0.25, "Targeted"])
    book.save(tmp_path / "upload")
    [place] = read_placements(tmp_path / "upload", tmp_path)[0].values()
    expected = {"accession": "7", "record_number": "00123", "mpp": 0.25, "sampling": "targeted"}
    assert place == Placement(birth_date=date(1950, 3, 4), **expected)


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ("path,dob\na,03/04/1950", "two ways"),
        ("path,dob\na,28.03.50", "four-digit"),
        ("path,case\na,S-1\nb,", "row 3: case is empty"),
        ("path,mrn\na,1.23457E+11", "cut short"),
        ("path,case,patient\na,1,\nb,1,Al\nc,1,Bo", "row 4"),
        ("path,case\na,#N/A", "case is empty"),
        ("path,case\na,S-1\n./a,S-2", "listed twice"),
        ("path,case,accession\na,1,2", "keep one"),
        ("path,case\na,2.70101E+11", "cut short"),
        ("name\na", "^The table has no 'path' column"),
    ],
)
def test_a_doubtful_table_is_refused(tmp_path, table, cause):
    (tmp_path / "t.csv").write_text(table)
    with pytest.raises(TableError, match=cause):
        read_placements(tmp_path / "t.csv", tmp_path)


def test_a_misfiled_slide_is_moved_with_its_analysis_and_an_entry(lab):
    source, target = lab.case("cancer"), lab.case("benign", accession="S-2", patient_name="Other")
    lab.reader.decide(target, "accept")
    typo = {"accession": "S-22", "specimen": "A", "reason": "Label"}
    assert "no case S-22" in lab.technician.change(source, "POST", "/slides/1/move", 404, **typo)
    lab.technician.change(
        source, "POST", "/slides/1/move", accession="s-2", specimen="a", reason="Label"
    )
    [case] = lab.reader.get("/cases")["cases"]
    assert (case["id"], case["suggested"], case["decided_count"]) == (target, "3+4", 0)
    for own in (source, target):
        [entry] = lab.technician.get("/audit", case=own, action="slide.moved")
        assert '"from":"S-1 / A"' in entry["details"]
    assert lab.add("benign", patient_name="A third")["case_id"] not in (source, target)
    lab.technician.change(target, "POST", "/slides/1/remove", reason="Wrong scan")
    assert lab.reader.specimen(target)["decided"]
    lab.reader.get("/slides/1/tiles/0/0/0", 404)


def test_the_worklist_searches_filters_triages_and_pages(lab):
    lab.case("benign", accession="B", patient_name="Jörg Müller")
    lab.add(b"broken", accession="F", patient_name="100%_sure")
    lab.case("benign", "cancer", accession="C")
    lab.add("cancer", accession="P", work=False)

    def listed(**query):
        return "".join(case["accession"] for case in lab.reader.get("/cases", **query)["cases"])

    assert (listed(), listed(sort="oldest"), listed(sort="newest")) == ("CFPB", "BFCP", "PCFB")
    assert (listed(size=3), listed(size=3, page=2), listed(page=9)) == ("CFP", "B", "")
    assert (listed(q="MULLER, jorg"), listed(q="%_"), listed(q="'"), listed(accession="c")) == (
        "B",
        "F",
        "",
        "C",
    )
    assert [listed(suggested=s) for s in ("benign", "ungraded", "group2", "group4")] == [
        "B",
        "FP",
        "C",
        "",
    ]
    assert (listed(failed=True), listed(review=True)) == ("F", "CFB")
    lab.technician.change(3, "PUT", "/cases/3/assignee", assignee=2)
    assert "not an active pathologist" in lab.technician.change(
        1, "PUT", "/cases/1/assignee", 422, assignee=4
    )
    assert (listed(assignee="me"), listed(assignee="nobody"), listed(assignee=3)) == (
        "C",
        "FPB",
        "",
    )
    lab.reader.change(1, "PUT", "/cases/1/wait", waiting_for="opinion")
    assert lab.reader.get("/cases")["counts"] == {
        "unsigned": 4,
        "waiting": 1,
        "signed": 0,
        "all": 4,
    }
    assert "control character" in lab.reader.get("/cases", 422, q="\0")
    lab.reader.get(f"/cases/{2**40}", 422)
