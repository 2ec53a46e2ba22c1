"""The workstation in real Chromium, against a real server."""

import re
import shutil

import pypdfium2
import pytest
from lab import BENIGN, HOSTILE, PASSWORD, cancer
from playwright.sync_api import expect

from acinus.workstation.store.database import settings_of

expect.set_options(timeout=30_000)


@pytest.fixture
def page(browser, start):
    """Fails on a script's error, a breach of the content policy, or a request to another host.

    It takes `start` so that it closes before the servers do, with its tiles still on their way.
    """
    page, trouble = browser.new_page(viewport={"width": 1366, "height": 768}), []
    refusal = re.compile(r"status of 4\d\d|^\[DOM\]|^Tile .* failed|willReadFrequently")
    page.on("console", lambda line: refusal.search(line.text) or trouble.append(line.text))
    page.on("pageerror", lambda error: trouble.append(str(error)))
    page.on("request", lambda asked: "//127.0.0.1:" in asked.url or trouble.append(asked.url))
    page.on("dialog", lambda dialog: dialog.accept())
    yield page
    page.close()
    assert trouble == []


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def fill(page, values):
    for label, value in values.items():
        page.get_by_label(label).filter(visible=True).first.fill(value)


def drag(page, *points):
    """Points are shares of the viewer's width and height."""
    box = page.locator("#viewer").bounding_box()
    for number, (x, y) in enumerate(points):
        page.mouse.move(box["x"] + x * box["width"], box["y"] + y * box["height"], steps=3)
        if not number:
            page.mouse.down()
    page.mouse.up()


def open_first_case(page, server, legend="Gleason 4"):
    page.goto(f"{server.address}/cases/1")
    fill(page, {"Username": "reader", "Password": PASSWORD})
    press(page, "Log in")
    expect(page.locator("#legend")).to_contain_text(legend)


def sign(page, password=PASSWORD):
    press(page, "Sign the report")
    page.locator("#sign [name=password]").fill(password)
    press(page, "Sign")


def pdf_text(page):
    with page.expect_download() as download:
        page.get_by_role("link", name="PDF").click()
    return " ".join(pages_of(download.value.path().read_bytes()))


def pages_of(pdf):
    pages = pypdfium2.PdfDocument(pdf)
    return [" ".join(own.get_textpage().get_text_bounded().split()) for own in pages]


def test_from_import_to_an_amended_report(
    page, start, database, tmp_path, cancer_slide, benign_slide, acinus
):
    env = {"ACINUS_DATABASE_URL": database or ""}
    server = start("serve", "--port", 0, "--model", "phantom", env=env)
    page.goto(server.printed(r"(http\S+/setup\S+)"))
    fill(
        page,
        {"Full name": "First Reader", "Username": "first", "Password": PASSWORD, "again": PASSWORD},
    )
    press(page, "Start")
    expect(page.get_by_text("No cases yet")).to_be_visible()

    page.get_by_role("link", name="Import", exact=True).click()
    fill(page, {"Accession": "S27-001", "Patient's name": HOSTILE, "Birth date": "1950-03-28"})
    files = [
        shutil.copy(cancer_slide, tmp_path / "1.tiff"),
        shutil.copy(benign_slide, tmp_path / "2.tiff"),
    ]
    page.locator("#files").set_input_files([*files, shutil.copy(cancer_slide, tmp_path / "3.tiff")])
    for row, name in enumerate("AB"):
        page.locator("[data-field=specimen]").nth(row).fill(name)
    page.get_by_label("Sampling").nth(1).select_option("targeted")
    page.get_by_label("Sampling").first.select_option("systematic")
    expect(page.get_by_label("Sampling").last).to_have_value("targeted")
    page.get_by_label("Sampling").last.select_option("")
    press(page, "Upload")
    expect(page.locator(".outcome").last).to_contain_text("already in case S27-001, specimen A")
    page.get_by_role("link", name="Worklist").click()
    expect(page.locator("tbody tr")).to_contain_text(["3+4 · Group 2"])  # without a reload
    expect(page.locator("tbody tr")).to_contain_text(["To read"])
    with page.expect_response(lambda answer: "/tiles/" in answer.url and answer.ok):
        page.get_by_text(HOSTILE).click()

    expect(page.locator(".suggestion .verdict")).to_have_text("Gleason 3+4, grade group 2")
    expect(page.locator("#legend")).to_contain_text("Gleason 4")
    page.keyboard.press("l")
    expect(page.locator("#layer-list label", has_text="Cribriform")).not_to_contain_text("not")
    expect(page.locator("#other-parts")).to_contain_text("group 2")
    page.get_by_role("checkbox", name="Attention").check()
    expect(page.locator("#legend")).to_contain_text("not a probability of cancer")
    page.get_by_role("checkbox", name="Attention").uncheck()
    page.keyboard.press("l")
    for key in "j3]]":  # to the worst focus, at 10×, turned by 30°
        page.keyboard.press(key)
        page.wait_for_timeout(500)
    expect(page.locator("#scale")).to_contain_text("about 10×")
    expect(page.locator("#angle")).to_have_text("30°")
    centre = "c => [...c.getContext('2d').getImageData(c.width / 2, c.height / 2, 1, 1).data]"
    assert page.locator("canvas.overlay").evaluate(centre)[:3] == pytest.approx([222, 96, 0], abs=4)
    page.keyboard.press("m")
    drag(page, (0.25, 0.5), (0.75, 0.5))
    measured = re.search(r"(\d+) µm", page.locator("#viewer").get_attribute("aria-label"))
    assert int(measured[1]) == pytest.approx(
        page.locator("#viewer").bounding_box()["width"] / 2, abs=3
    )
    page.keyboard.press("d")
    drag(page, (0.4, 0.4), (0.6, 0.4), (0.6, 0.6), (0.4, 0.6))
    expect(page.locator("#legend")).to_contain_text("Drawn: Gleason 4")

    page.keyboard.press("a")
    page.get_by_label("Gleason score").select_option("4+3")
    expect(page.get_by_role("radio", name="Edit")).to_be_checked()
    fill(
        page,
        {
            "Percent pattern 4": "20",
            "Justification": "Most glands are fused.",
            "Tumour in mm": "1,5",
        },
    )
    press(page, "Save decision")
    expect(page.locator("#confirmed:invalid")).to_be_focused()  # the typed length would be dropped
    page.keyboard.press("c")
    press(page, "Save decision")
    expect(page.locator("#decide .problem")).to_contain_text("the score is 3+4")
    fill(page, {"Percent pattern 4": "60"})
    fill(page, {"Histological type": "Acinar adenocarcinoma"})
    page.get_by_label("Perineural").select_option("present")
    page.get_by_role("radio", name="Edit").press("f")
    page.keyboard.press("Control+Enter")
    expect(page.locator(".panel h2")).to_have_text("Specimen B")
    expect(page.get_by_label("Histological type")).to_have_value("Acinar adenocarcinoma")
    page.keyboard.press("a")
    expect(page.get_by_label("Perineural")).to_be_hidden()
    page.get_by_label("I confirm").check()
    press(page, "Save decision")
    expect(page.locator("#case-bar")).to_contain_text("Decided, not signed")

    page.get_by_role("link", name="Report").click()
    fill(page, {"Comment on the case": "Discussed."})
    press(page, "Save text")
    expect(page.locator("#sheet")).to_contain_text("Discussed.")
    sign(page, "the wrong password")
    expect(page.locator("#sign .problem")).to_have_text("The password is wrong.")
    press(page, "Cancel")
    sign(page)
    expect(page.locator("#sheet")).to_contain_text("Final, version 1")
    first = pdf_text(page)
    for part in (
        "S27-001",
        "4+3 = 7",
        "Most glands are fused.",
        "1.5 mm of 7 mm",
        "1 of 2",
        "First Reader",
        "Perineural invasion Present Extraprostatic extension Not identified",
    ):
        assert part in first
    assert first.count("Acinar") == 1

    press(page, "Amend or add")
    fill(page, {"Reason": "Second look at B."})
    press(page, "Open")
    expect(page.locator("#sheet")).to_contain_text("Draft, version 2")
    page.get_by_role("link", name="Slides").click()
    page.locator(".slide").last.click()
    expect(page.locator(".panel h2")).to_have_text("Specimen B")
    page.keyboard.press("r")
    expect(page.locator(".categories :checked")).to_have_count(0)
    page.get_by_label("Atypical small").check()
    fill(page, {"Justification": "Three atypical glands."})
    press(page, "Save decision")
    expect(page.locator(".decided")).to_contain_text("ASAP")
    page.get_by_role("link", name="Report").click()
    sign(page)
    expect(page.locator("#sheet")).to_contain_text("Amended, version 2")
    assert all(part in pdf_text(page) for part in ("Second look at B.", "ASAP"))
    page.get_by_role("link", name="Version 1").click()
    expect(page.locator("#sheet")).to_contain_text("superseded")
    again = pdf_text(page)
    assert "superseded by version 2" in again
    assert re.findall("[0-9a-f]{64}", again) == re.findall("[0-9a-f]{64}", first) != []
    printed = pages_of(page.pdf())
    assert len(printed) > 1
    for number, text in enumerate(printed, 1):
        assert all(part in text for part in ("S27-001", "1950-03-28", "version 1, superseded"))
        assert f"Page {number} of {len(printed)}" in text

    page.get_by_role("link", name="Quality").click()
    expect(page.locator("tr[data-link]")).to_contain_text(["S27-001 / B"])
    page.get_by_role("link", name="Audit trail").click()
    page.get_by_role("link", name="Verify the chain").click()
    expect(page.locator(".notice.good")).to_contain_text("intact")
    assert page.title() == "Audit trail · Acinus"
    assert acinus("audit", "verify", env=env).returncode == 0


def test_a_conflict_or_an_ended_login_loses_nothing_that_was_typed(page, lab, start):
    lab.case("cancer")
    (lab.inbox / "a.svs").write_bytes(b"a")
    server = start(
        "serve",
        "--data",
        "data",
        "--port",
        0,
        "--no-worker",
        "--import-from",
        lab.inbox,
        env=lab.env,
    )
    open_first_case(page, server)
    page.keyboard.press("e")
    fill(page, {"Justification": "Mine", "Remarks": "Typed with care"})

    lab.colleague.decide(1, "reject", BENIGN, justification="Theirs")
    press(page, "Save decision")
    expect(page.locator("#stale")).to_contain_text("by The colleague")
    page.keyboard.press("Escape")
    expect(page.locator(".decided")).to_contain_text("Rejected by The colleague")
    expect(page.locator("#decide.dirty")).to_be_visible()

    lab.sql("DELETE FROM credentials WHERE kind = 'login'")
    press(page, "Save decision")
    expect(page.locator("#lock")).to_be_visible()
    page.keyboard.press("Escape")
    expect(page.locator(".who")).to_be_hidden()
    fill(page, {"Password of": PASSWORD})
    press(page, "Unlock")
    press(page, "Save decision")
    expect(page.locator(".decided")).to_contain_text("Edited by The reader")
    expect(page.locator("#slides")).to_contain_text("Cores not confirmed")
    diagnosis = lab.reader.specimen(1)["decision"]["diagnosis"]
    assert (diagnosis["gleason_score"], diagnosis["text"]) == ("3+4", "Typed with care")

    page.get_by_role("link", name="Report").click()
    expect(page.locator("#sheet")).to_contain_text("3+4")
    lab.colleague.decide(1, "edit", cancer("5+5"), justification="Sheets")
    sign(page)
    expect(page.locator("#sheet")).to_contain_text("5+5")
    assert lab.reader.get("/cases/1")["version"] == 0

    page.get_by_role("link", name="Import", exact=True).click()
    table = {"name": "t.csv", "mimeType": "text/csv", "buffer": b"path;case\na.svs;S-9\n"}
    page.locator("#table").set_input_files(table)
    press(page, "Import folder")
    expect(page.locator("#queue")).to_contain_text("No worker is running")
    press(page, "Cancel")
    expect(page.locator("#queue")).to_contain_text("Cancelled by The reader.")
    page.get_by_role("link", name="Worklist").click()
    page.wait_for_load_state()  # the list shows before its scripts have run
    with page.expect_response("**/assignee"):
        page.get_by_label("Assign S-9").select_option(label="The colleague")
    page.get_by_label("Search").fill("s-9")
    expect(page.locator("tbody tr")).to_have_count(1)
    assert lab.colleague.get("/cases", assignee="me")["total"] == 1


@pytest.mark.parametrize("database", [None])
def test_entries_outlast_a_stain_and_never_reach_another_specimen(page, lab, start):
    lab.case("cancer", "benign")
    lab.add("cancer", name="level2.tiff")
    server = start("serve", "--data", "data", "--port", 0, "--no-worker")
    open_first_case(page, server)
    page.locator("#downloads summary").click()
    expect(page.locator("#downloads a")).to_have_count(4)
    with page.expect_download() as download:
        page.get_by_role("link", name="Outlines for ASAP").click()
    assert download.value.suggested_filename == "level2.asap.xml"
    assert b'PartOfGroup="Gleason 4"' in download.value.path().read_bytes()
    page.keyboard.press("e")
    fill(page, {"Justification": "Longer", "Tumour in mm": "2"})
    press(page, "Each slide is a level")
    for _ in range(2):
        page.get_by_label("Adenocarcinoma", exact=True).click()
    page.get_by_role("radio", name="Edit").press("ArrowLeft")
    press(page, "Save decision")
    expect(page.locator(".panel h2")).to_have_text("Specimen B")

    lab.add("benign", name="p63.tiff", stain="p63")
    page.goto(f"{server.address}/cases/1?specimen=1")
    page.get_by_role("radio", name="Edit").click()
    press(page, "Save decision")
    expect(page.locator(".panel h2")).to_have_text("Specimen B")
    extent = lab.reader.get("/cases/1/report.json")["content"]["specimens"][0]["extent"]
    assert (extent["total_cores"], extent["tumour_mm"]) == (1, 2)

    page.keyboard.press("e")
    fill(page, {"Justification": "About B"})
    lab.technician.change(1, "POST", "/slides/2/remove", reason="Another patient's")
    press(page, "Save decision")
    press(page, "Show it, and keep my entries")
    expect(page.locator("#secret-value")).to_have_value("About B")
    expect(page.locator("#decide.dirty")).to_have_count(0)


@pytest.mark.parametrize("database", [None])
def test_skin_is_marked_unfamiliar_a_dozen_specimens_fit_and_a_lost_file_is_named(
    page, lab, start, data
):
    with lab.station.writing() as db:
        settings_of(db).model = "starter"
    lab.add((data / "formats/cmu-1-small-region.svs").read_bytes())
    for name in "BCDEFGHIJKL":
        lab.add("benign", specimen=name, stain="p63")
    server = start("serve", "--data", "data", "--port", 0, "--no-worker")
    open_first_case(page, server, "Unlike what the model learnt from")  # without being asked for
    expect(page.locator(".reasons")).to_contain_text("Unfamiliar tissue")
    expect(page.locator(".slide").last).to_be_in_viewport()
    # The overview shows where the slide is cut off, as the gallery's arrival could do.
    expect(page.locator("#scale")).to_be_visible()
    expect(page.locator("#loading")).to_be_hidden()
    expect(page.locator("#navigator-frame")).to_be_hidden()
    dotted = """canvas => {
        const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
        const own = (red, at) => at % 4 == 0 && red < 9 && data[at + 2] > 99 && data[at + 3] > 99;
        return data.filter(own).length / (canvas.width * canvas.height);
    }"""
    assert 0.003 < page.locator("canvas.overlay").evaluate(dotted) < 0.05
    page.keyboard.press("l")
    page.get_by_role("checkbox", name="Unfamiliar tissue").uncheck()
    assert page.locator("canvas.overlay").evaluate(dotted) == 0
    page.keyboard.press("4")
    expect(page.locator("#navigator-frame")).to_be_visible()

    [(location,)] = lab.sql("SELECT location FROM slides WHERE id = 12")
    lab.children[0].close()  # Windows deletes no file that is open
    lab.station.locate(location).unlink()
    page.set_viewport_size({"width": 1366, "height": 500})
    page.locator(".slides h2").last.click()
    expect(page.locator("#tile-trouble")).to_contain_text(
        re.compile("^The slide is not shown.*moved, import it again")
    )
    expect(page.locator(".slide").last).to_be_in_viewport()
    lab.colleague.decide(1, "own", BENIGN)
    page.evaluate("import('/static/js/live.js').then((live) => live.refresh())")
    expect(page.locator(".slides section").first).to_contain_text("Benign")
    expect(page.locator(".slide").last).to_be_in_viewport(ratio=0.7)
