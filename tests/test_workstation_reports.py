"""Signing, amending, and the report as JSON, PDF and FHIR."""

import hashlib
import json
from xml.etree import ElementTree

import pypdfium2
from fhir.resources.R4B.bundle import Bundle
from lab import BENIGN, HOSTILE, cancer

SQUARE = [[1000, 700], [1500, 700], [1500, 1200], [1000, 1200]]


def pdf_pages(client, case, **query):
    data = client.send("GET", f"/api/cases/{case}/report.pdf", params=query).content
    pages = [page.get_textpage().get_text_bounded() for page in pypdfium2.PdfDocument(data)]
    return [" ".join(page.split()) for page in pages]


def fhir(client, case, **query):
    """Checked by an independent model of the standard. Gives the report, and all by address."""
    bundle = client.get(f"/cases/{case}/report.fhir", **query)
    Bundle.model_validate(bundle)
    return bundle["entry"][0]["resource"], {e["fullUrl"]: e["resource"] for e in bundle["entry"]}


def test_signing_needs_identity_every_decision_no_wait_and_the_password(lab):
    case, reader = lab.case("cancer", "benign", birth_date=None), lab.reader

    def blockers():
        return " ".join(reader.get(f"/cases/{case}/report")["blockers"])

    reader.decide(case, "accept")
    reader.change(case, "PUT", f"/cases/{case}/wait", waiting_for="stains", note="p63")
    refusal = reader.sign(case, 409)
    assert all(cause in refusal for cause in ("birth date", "stains", "Specimen B is not decided"))
    reader.change(case, "PATCH", f"/cases/{case}", record_number="007", accession="")
    assert "accession" in blockers()
    reader.change(case, "PATCH", f"/cases/{case}", accession="S-1")
    reader.change(case, "PUT", f"/cases/{case}/wait", waiting_for="")
    reader.decide(case, "accept", index=1)
    assert blockers() == ""
    assert "cores of A, B are not confirmed" in reader.get(f"/cases/{case}/report")["gaps"][0]

    lab.add("benign", specimen="B", stain="p63", birth_date=None)
    assert "slides have changed" in blockers()
    reader.decide(case, "accept", index=1)
    region = reader.post("/slides/2/regions", kind="gleason4", points=SQUARE)["id"]
    assert "drawn" in blockers()
    reader.call("DELETE", f"/regions/{region}")

    assert "wrong" in reader.sign(case, 403, password="not the password")
    lab.technician.sign(case, 403)
    assert fhir(reader, case)[0]["status"] == "partial"
    assert "Draft" in pdf_pages(reader, case)[0]
    reader.sign(case)
    assert reader.get("/cases", status="signed")["cases"][0]["signed_as"] == "3+4"


def test_one_target_gets_one_grade(lab):
    case = lab.case("cancer", "cancer", site="Lesion 1", sampling="targeted")
    assert lab.reader.sign(case, 409) == "Specimens A, B are not decided."
    lab.reader.decide(case, "accept")
    lab.reader.decide(case, "edit", cancer("4+4"), index=1, justification="All fused")
    assert "'Lesion 1' has two grades (3+4 in A, 4+4 in B)" in lab.reader.sign(case, 409)


def test_a_signed_case_is_locked_and_an_amendment_is_a_new_version(lab):
    case, reader = lab.case("cancer"), lab.reader
    other = lab.case("benign", accession="S-2")
    reader.decide(case, "accept")
    reader.sign(case)
    first = reader.get(f"/cases/{case}/report.json")
    canonical = json.dumps(
        first["content"], sort_keys=True, separators=(",", ":"), ensure_ascii=False
    )
    assert hashlib.sha256(canonical.encode()).hexdigest() == first["sha256"]
    assert first["audit_hash"] in [entry["hash"] for entry in lab.admin.get("/audit")]

    for method, path, body in (
        ("PATCH", f"/cases/{case}", {"patient_name": "Other"}),
        ("PATCH", f"/cases/{case}/report", {"comment": "More"}),
        ("PATCH", "/specimens/1", {"site": "Apex"}),
        ("PATCH", "/slides/1", {"mpp": 0.5}),
        ("POST", "/slides/1/remove", {"reason": "No"}),
        ("POST", "/slides/1/move", {"reason": "No", "specimen": "B"}),
    ):
        assert "is signed" in reader.change(case, method, path, 409, **body)
    reader.decide(case, "reject", BENIGN, 409, justification="No")
    reader.post("/slides/1/regions", 409, kind="benign", points=SQUARE)
    reader.change(other, "POST", "/slides/2/move", 409, reason="No", accession="S-1", specimen="A")
    lab.add("benign", 409)
    reader.sign(case, 409)

    reader.change(case, "POST", f"/cases/{case}/reopen", 422, reason=" ")
    reader.change(case, "POST", f"/cases/{case}/reopen", reason="By mistake")
    reader.change(case, "POST", f"/cases/{case}/withdraw")
    reader.change(case, "POST", f"/cases/{case}/reopen", reason="Regraded at the meeting")
    reader.decide(case, "edit", cancer("4+3"), justification="More pattern 4")
    reader.change(case, "POST", f"/cases/{case}/withdraw", 409)
    assert reader.get(f"/cases/{case}/report.json") == first
    assert fhir(reader, case, version="draft")[0]["status"] == "partial"
    assert "superseded" not in pdf_pages(reader, case)[0]
    lab.colleague.sign(case)

    assert reader.get(f"/cases/{case}/report.json", version=1) == first
    old, new = fhir(reader, case, version=1)[0], fhir(reader, case)[0]
    assert (old["status"], new["status"], old["id"]) == ("final", "amended", new["id"])
    assert all("superseded by version 2" in page for page in pdf_pages(reader, case, version=1))
    assert "superseded" in old["text"]["div"]
    assert "superseded" not in (text := " ".join(pdf_pages(reader, case)))
    assert all(part in text for part in ("Regraded at the meeting", "4+3 = 7", "The colleague"))
    assert "Specimen A was: Adenocarcinoma, Gleason 3+4" in text
    assert "The highest grade is 4+3, and was 3+4." in text
    reader.get(f"/cases/{case}/report.json", 404, version=3)


def test_an_amendment_that_drew_or_rescaled_cannot_be_withdrawn(lab):
    for case in (lab.case("benign", accession=number) for number in ("S-1", "S-2")):
        lab.reader.decide(case, "accept")
        lab.reader.sign(case)
        lab.reader.change(case, "POST", f"/cases/{case}/reopen", reason="Another look")
    lab.reader.post("/slides/1/regions", kind="gleason5", points=SQUARE)
    lab.reader.change(2, "PATCH", "/slides/2", mpp=0.5)
    for case in (1, 2):
        assert "has changed" in lab.reader.change(case, "POST", f"/cases/{case}/withdraw", 409)


def test_an_addendum_only_adds_and_each_version_lists_what_changed(lab):
    case, reader = lab.case("cancer"), lab.reader

    def changes():
        return reader.get(f"/cases/{case}/report.json", version="draft")["content"]["changes"]

    reader.decide(case, "accept")
    reader.sign(case)
    reader.change(case, "POST", f"/cases/{case}/reopen", kind="addendum", reason="Stains are back")
    lab.add("benign", stain="p63", name="p63.tiff")
    assert "open an amendment" in lab.add("cancer", 409, name="deeper.tiff")
    assert "only adds" in reader.decide(case, "reject", BENIGN, 409, justification="No")
    reader.change(case, "PATCH", f"/cases/{case}/report", 409, comment="Changed")
    assert "no text" in reader.sign(case, 409)
    reader.change(case, "PATCH", f"/cases/{case}/report", addendum="No basal cells.")
    assert changes() == ["Added to specimen A: p63.tiff (p63)."]
    reader.sign(case)
    reader.change(case, "POST", f"/cases/{case}/reopen", reason="Name misspelt")
    reader.decide(case, "accept")
    assert changes() == ["Specimen A was decided again, with the same findings."]
    diagnosis = reader.specimen(case)["decision"]["diagnosis"]
    diagnosis["findings"]["perineural"] = "present"
    reader.decide(case, "accept", diagnosis | {"positive_cores": 1, "total_cores": 2})
    reader.change(case, "PATCH", "/specimens/1", site="Left apex")
    assert changes() == [
        "Specimen A, site: Left apex (was: Not given).",
        "Specimen A, positive cores: 1 of 2 (was: Not given).",
        "Specimen A, perineural invasion: Present (was: Not assessed).",
    ]
    reader.sign(case)
    assert "No basal cells." in " ".join(pdf_pages(reader, case, version=3))


def test_tumour_found_on_review_leaves_the_tissues_length_unchanged(lab):
    case, reader, core = lab.case("benign"), lab.reader, {"slide": 1, "core": "1", "length_mm": 8}
    reader.decide(case, "edit", BENIGN | {"pieces": [core]}, justification="Measured")
    reader.sign(case)
    reader.change(case, "POST", f"/cases/{case}/reopen", reason="Review")
    found = cancer("3+3", pieces=[core | {"tumour_mm": 2}])
    reader.decide(case, "reject", found, justification="A small focus")
    changes = reader.get(f"/cases/{case}/report.json", version="draft")["content"]["changes"]
    assert [line for line in changes if "length" in line] == [
        "Specimen A, tumour length: 2 mm of 8 mm (25%) (was: Not given)."
    ]


def test_the_pdf_and_the_bundle_say_what_was_signed(lab):
    name = "Łukasz Ñandú-Иванов"
    case, reader = (
        lab.case("cancer", "benign", patient_name=name, record_number="00123"),
        lab.reader,
    )
    pieces = [{"slide": 1, "core": "1", "length_mm": 12, "tumour_mm": 3, "end_to_end_mm": 5}]
    findings = {"perineural": "present", "intraductal": "present", "cribriform": "not identified"}
    diagnosis = cancer("4+3", percent_pattern4=70, pieces=pieces, findings=findings)
    diagnosis |= {"intraductal_in_grade": False, "text": HOSTILE}
    reader.decide(case, "edit", diagnosis, justification="Poorly formed glands")
    benign = {
        "categories": ["high_grade_pin", "benign"],
        "pieces": [{"slide": 2, "core": "1", "length_mm": 8}],
    }
    reader.decide(case, "edit", benign, index=1, justification="Measured by hand")
    lab.colleague.post(f"/cases/{case}/opinions", text="Agreed.")
    reader.change(case, "PATCH", f"/cases/{case}/report", comment="A long comment.\n" * 90)
    reader.sign(case)
    signed = reader.get(f"/cases/{case}/report.json")

    pages = pdf_pages(reader, case)
    assert len(pages) >= 3
    overview = "A Adenocarcinoma, Gleason 4+3 = 7, grade group 3; 1 of 1 core, 3 mm B High-grade"
    assert f"Specimens {overview}" in pages[0]
    assert "(the worst specimen: A)" in pages[0]
    for page in pages:
        assert all(
            part in page for part in ("S-1", name, "1950-03-28", "00123", "not a medical device")
        )
    for part in (
        *(
            HOSTILE,
            signed["sha256"],
            signed["audit_hash"],
            "The reader (reader)",
            "author of this report",
        ),
        *("1 of 2", "3 mm of 20 mm (15%)", "5 mm end to end", "Present; not included in the grade"),
        *("Opinion of The colleague", "Poorly formed glands", "Highest grade", "Global grade"),
    ):
        assert part in " ".join(pages)

    report, resources = fhir(reader, case)
    patient = resources[report["subject"]["reference"]]
    assert (patient["name"], patient["birthDate"]) == ([{"text": name}], "1950-03-28")
    assert report["code"]["coding"][0]["code"] == "66117-3"
    assert HOSTILE in "".join(ElementTree.fromstring(report["text"]["div"]).itertext())

    def values(specimen):
        found = [resources[own["reference"]] for own in report["result"]]
        return {o["code"]["coding"][0]["code"]: o for o in found if o.get("specimen") == specimen}

    first, second, whole = map(values, (*report["specimen"], None))
    integers = {"44641-9": 4, "44642-7": 3, "35266-6": 7, "94734-1": 3, "44651-8": 1, "44652-6": 1}
    assert {code: first[code]["valueInteger"] for code in integers} == integers
    amounts = {"44618-7": 3, "44619-5": 12, "44654-2": 25, "percent-pattern-4": 70}
    assert {code: first[code]["valueQuantity"]["value"] for code in amounts} == amounts
    assert first["92837-4"]["valueCodeableConcept"]["text"] == "present"
    assert "dataAbsentReason" in second["92837-4"]
    assert "94666-5" in second
    assert whole["44652-6"]["valueInteger"] == 2
    assert whole["global-grade-group"]["valueInteger"] == 3


def test_a_letter_without_a_font_is_named_and_never_a_blank(lab):
    case = lab.add(b"no slide", patient_name="A \U00013000 \U0010fffd", accession='"\r;ü')[
        "case_id"
    ]
    assert "No font" in lab.reader.get(f"/cases/{case}/report.pdf", 409)
    answer = lab.reader.send("GET", f"/api/cases/{case}/report.json")
    assert answer.headers["content-disposition"] == 'attachment; filename="case-1-v1-draft.json"'
