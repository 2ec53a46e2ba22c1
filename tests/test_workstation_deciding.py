"""Decisions: what the server demands of them, second-read mode, and conflicts."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given
from hypothesis import strategies as st
from lab import BENIGN, PASSWORD, cancer

import acinus
from acinus.analysis.result import Tumour
from acinus.clinical.gleason import grade_tumour
from acinus.errors import UsageError
from acinus.workstation.cases.diagnosis import Diagnosis
from acinus.workstation.cases.rules import check_diagnosis
from acinus.workstation.cases.suggestion import _percentages
from acinus.workstation.cases.totals import extent_of, summarise
from acinus.workstation.store.schema import Slide, Specimen

SPECIMEN = Specimen(all_slides=[Slide(id=1, name="a", stain="", file_mpp=0.5)])


def piece(length, tumour=0, core="1", **more):
    return {"slide": 1, "core": core, "length_mm": length, "tumour_mm": tumour, **more}


def confirmed(specimen):
    kept = ("slide", "piece", "length_mm", "tumour_mm", "end_to_end_mm")
    return [{key: p[key] for key in kept} | {"core": "1"} for p in specimen["suggestion"]["pieces"]]


def test_the_suggestion_is_the_analysis_that_python_gives(lab, cancer_slide):
    specimen = lab.reader.specimen(lab.case("cancer"))
    direct, suggestion = acinus.analyse(cancer_slide, "phantom"), specimen["suggestion"]
    assert (suggestion["gleason_score"], direct.gleason_score) == ("3+4", "3+4")
    assert suggestion["percent_pattern4"] == round(direct.tumour.percent(4))
    assert suggestion["pieces"][0]["tumour_mm"] == pytest.approx(1.2, abs=0.15)
    assert suggestion["models"][0]["sha256"] == direct.model.sha256
    stored = acinus.Analysis.model_validate(lab.reader.get("/slides/1/analysis"))
    assert stored.regions == direct.regions


def test_any_deviation_needs_an_edit_and_a_justification(lab):
    case, reader = lab.case("cancer"), lab.reader
    pieces = confirmed(reader.specimen(case))
    same = cancer("3+4", pieces=pieces)
    for deviating in (
        cancer("4+3"),
        BENIGN,
        same | {"percent_pattern4": 10},
        same | {"categories": ["adenocarcinoma", "asap"]},
        same | {"pieces": [pieces[0] | {"tumour_mm": "0,5"}]},
        same | {"pieces": [*pieces, piece(3, 1, "2")]},
    ):
        assert "differs from the suggestion" in reader.decide(case, "accept", deviating, 422)
        for action, blank in (("edit", ""), ("reject", " \n\u200b."), ("edit", None)):
            assert "justification" in reader.decide(
                case, action, deviating, 422, justification=blank
            )
        assert "accept, edit or reject" in reader.decide(case, "own", deviating, 422)
    assert "enter your own" in reader.decide(case, "reject", same, 422, justification="Not cancer")
    assert reader.specimen(case)["decision"] is None

    unassessed = {
        "categories": ["adenocarcinoma", "high_grade_pin"],
        "findings": {"perineural": "present"},
    }
    reader.decide(case, "accept", same | unassessed)
    reader.decide(case, "edit", cancer("4+3"), justification="Fused glands dominate.")
    specimen = reader.specimen(case)
    assert specimen["decision"]["deviations"] == ["Score: 4+3, not 3+4."]
    assert specimen["decision"]["suggestion"] == specimen["suggestion"]
    assert [earlier["action"] for earlier in specimen["other_decisions"]] == ["accept"]
    for other in (lab.technician, lab.admin):
        assert "pathologist" in other.decide(case, "accept", status=403)


def test_a_specimen_is_never_suggested_benign_with_a_slide_unread(lab):
    case = lab.case("benign")
    assert lab.reader.specimen(case)["suggestion"]["gleason_score"] == "benign"
    lab.add("cancer", name="p63.tiff", stain="p63")
    assert lab.reader.specimen(case)["suggestion"]["gleason_score"] == "benign"
    lab.add(b"II*\0 cut short", name="broken.tiff", work=False)
    assert lab.reader.specimen(case)["suggestion"]["status"] == "pending"
    lab.work()
    suggestion = lab.reader.specimen(case)["suggestion"]
    assert (suggestion["status"], suggestion["gleason_score"]) == ("incomplete", None)
    assert "broken.tiff was not analysed." in suggestion["reasons"]
    assert "own" in lab.reader.decide(case, "accept", status=422)


def test_every_diagnosis_can_be_entered_where_the_analysis_failed(lab):
    case = lab.add(b"not a slide")["case_id"]
    assert lab.reader.specimen(case)["slides"][0]["state"] == "failed"
    findings = dict.fromkeys(("cribriform", "intraductal", "perineural"), "present")
    findings |= {"extraprostatic": "cannot be determined", "seminal_vesicle": "not identified"}
    for diagnosis in (
        {"categories": ["asap", "high_grade_pin", "benign"], "total_cores": 2},
        {"categories": ["atypical_intraductal_proliferation"]},
        {"categories": ["intraductal_carcinoma"], "findings": {"intraductal": "present"}},
        {"categories": ["ungraded_carcinoma"], "ungraded_reason": "Treatment effect"},
        {"categories": ["inadequate"]},
        cancer("4 + 5 = 9", findings=findings, intraductal_in_grade=False, immunostains="p63 lost"),
    ):
        lab.reader.decide(case, "own", diagnosis)
        assert (
            lab.reader.specimen(case)["decision"]["diagnosis"]["categories"]
            == diagnosis["categories"]
        )
    assert "no pixel size" in lab.reader.decide(case, "own", BENIGN | {"pieces": [piece(9)]}, 422)
    lab.reader.sign(case)


@pytest.mark.parametrize(
    ("diagnosis", "cause"),
    [
        ({}, "at least one"),
        ({"categories": ["adenocarcinoma"]}, "needs a Gleason score"),
        (BENIGN | {"gleason_score": "3+3"}, "nothing else has one"),
        (cancer("3+3", categories=["adenocarcinoma", "benign"]), "not benign"),
        ({"categories": ["ungraded_carcinoma"]}, "needs the reason"),
        (cancer("3+4", percent_pattern4=70), "is 4+3"),
        (cancer("3+4", percent_pattern4=38, percent_pattern5=2), "is 3+5"),
        (cancer("4+3", percent_pattern4=98, percent_pattern5=0), "is 4+4"),
        (cancer("3+4", percent_pattern4=0), "and not 3+4"),
        (cancer("4+5", percent_pattern4=80, percent_pattern5=30), "more than 100"),
        (cancer("3+3", findings={"cribriform": "present"}), "cannot be 3+3"),
        (cancer("4+4", findings={"intraductal": "present"}), "included in the grade"),
        (BENIGN | {"findings": {"perineural": "present"}}, "only in an invasive"),
        (BENIGN | {"pieces": [piece(9, 1)]}, "has no carcinoma"),
        (cancer("3+3", pieces=[piece(9)]), "no core has tumour"),
        (cancer("3+3", pieces=[piece(9, 10)]), "longer than"),
        (cancer("3+3", pieces=[piece(9, 4, end_to_end_mm=3)]), "end to end"),
        (cancer("3+3", pieces=[piece(9, 4)], total_cores=2), "unlike the counts"),
        (cancer("3+3", positive_cores=3, total_cores=2), "more positive"),
        (cancer("3+3", total_cores=2), "both"),
        (BENIGN | {"pieces": [piece(9) | {"slide": 2}]}, "not in this specimen"),
    ],
)
def test_a_diagnosis_that_contradicts_itself_is_refused(diagnosis, cause):
    with pytest.raises(UsageError, match=cause.replace("+", r"\+")):
        check_diagnosis(Diagnosis(**diagnosis), SPECIMEN)


@given(st.tuples(*[st.just(0.0) | st.floats(1e-4, 50)] * 3).filter(any))
def test_the_suggested_percentages_can_always_be_accepted(areas):
    areas = dict(zip((3, 4, 5), areas, strict=True))
    score = grade_tumour(areas).score
    rest = {"tie": False, "borderline": False, "summed_mm": 1, "end_to_end_mm": 1}
    shown = _percentages(Tumour(gleason_score=str(score), grade_group=0, pattern_mm2=areas, **rest))
    assert shown[4] == pytest.approx(100 * areas[4] / sum(areas.values()), abs=0.5)
    diagnosis = Diagnosis(
        **cancer(str(score), percent_pattern4=shown[4], percent_pattern5=shown[5])
    )
    check_diagnosis(diagnosis, SPECIMEN)
    assert grade_tumour(diagnosis.percentages).score == score


def test_the_case_has_a_highest_and_a_global_grade():
    def summary(*diagnoses):
        return summarise([diagnosis and Diagnosis(**diagnosis) for diagnosis in diagnoses])

    small, large = cancer("4+4", pieces=[piece(12, 1)]), cancer("3+3", pieces=[piece(25, 20)])
    case = summary(small, large, BENIGN | {"pieces": [piece(13)]}, {"categories": ["inadequate"]})
    assert (case.highest_score, case.global_score) == ("4+4", "3+4")
    assert (case.extent.positive_cores, case.extent.total_cores) == (2, 3)
    assert (case.extent.tumour_mm, case.extent.tissue_mm) == (21, 50)

    mixed = cancer("3+5", percent_pattern5=25, pieces=[piece(12, 2)])
    case = summary(mixed, cancer("4+4", pieces=[piece(12, 10)]))
    assert (case.global_score, case.global_exceeds_highest) == ("4+5", True)

    counted = summary(small, cancer("3+3", positive_cores=1, total_cores=2))
    assert (counted.global_score, counted.extent.total_cores, counted.extent.tumour_mm) == (
        None,
        3,
        None,
    )
    assert summary(small, cancer("3+4", pieces=[piece(9, 9)])).global_score is None
    assert summary(small, BENIGN).extent is None
    assert summary(small, None).global_score is None


def test_levels_count_once_and_fragments_add_up():
    levels = [piece(12), piece(7, 2, level=2), piece(4, 1, level=2), piece(12, 2.5, level=3)]
    extent = extent_of(Diagnosis(**cancer("3+3", pieces=[*levels, piece(9, core="2")])))
    assert (extent.positive_cores, extent.total_cores, extent.tumour_mm, extent.tissue_mm) == (
        1,
        2,
        3,
        20,
    )


def test_second_read_mode_withholds_everything_until_the_reader_commits(lab):
    lab.prefer(second_read=True)
    benign, case = lab.case("benign", accession="S-0"), lab.case("cancer", "cancer")
    reader, browser = lab.reader, lab.browsing("reader")

    def leaks(client):
        texts = [
            client.send("GET", path).text for path in ("/api/cases", f"/api/audit?case={case}")
        ]
        view = client.get(f"/cases/{case}")
        texts += [json.dumps(view), json.dumps(client.get("/slides/2/overlays"))]
        return [word for word in ("3+4", "Gleason 4", "accept", "Fused") if word in "".join(texts)]

    assert leaks(reader) == leaks(lab.admin) == []
    assert [line["id"] for line in reader.get("/cases", sort="triage")["cases"]] == [benign, case]
    for path in ("/slides/2/analysis", f"/cases/{case}/report", f"/cases/{case}/report.pdf"):
        reader.get(path, 403)
    reader.get("/cases", 403, suggested="cancer")
    reader.get("/cases", 403, review=True)
    for path in ("/?suggested=cancer", f"/cases/{case}", f"/cases/{case}/report", "/quality"):
        page = browser.send("GET", path).text.replace("3+4 (group", "").replace('"3+4" >', "")
        assert "3+4" not in page
        assert "data-suggested" not in page
    assert "own" in reader.decide(case, "accept", status=422)

    reader.decide(case, "own", cancer("4+3", text="Fused glands"))
    first, second = reader.get(f"/cases/{case}")["specimens"]
    assert (first["suggestion"]["gleason_score"], first["decision"]["blinded"]) == ("3+4", True)
    assert second["suggestion"] is None
    assert reader.get("/cases")["cases"][1]["suggested"] is None
    reader.post(f"/cases/{case}/opinions", text="Fused")
    assert leaks(lab.colleague) == []
    assert lab.colleague.get("/quality")["agreements"] == []

    reader.decide(case, "own", cancer("3+4"), index=1)
    assert "differs from the suggestion" in reader.sign(case, 409)
    reader.decide(case, "edit", cancer("4+3"), justification="Fused glands dominate.")
    lab.colleague.sign(case, 403)
    lab.colleague.decide(case, "own", BENIGN)
    assert reader.specimen(case)["decision"]["diagnosis"]["gleason_score"] == "4+3"
    assert "blind read of The colleague differs" in lab.colleague.specimen(case)["unsettled"]
    assert [
        (d["reader"], d["reviewed"]) for d in lab.colleague.get("/quality")["discrepancies"]
    ] == [("The colleague", False)]
    reader.sign(case, 409)
    reader.decide(case, "edit", cancer("4+3"), justification="Agreed at the microscope.")
    reader.sign(case)
    assert "3+4" in leaks(lab.technician)


@pytest.mark.parametrize("look", ["/cases", "/slides/1/overlays"])
def test_a_read_is_not_blinded_if_the_suggestion_was_ever_shown(lab, look):
    case = lab.case("cancer")
    lab.reader.get(look)
    lab.prefer(second_read=True)
    for person in (lab.reader, lab.colleague):
        person.decide(case, "own", cancer("3+4"))
    specimen = lab.reader.specimen(case)
    assert [d["blinded"] for d in (specimen["decision"], *specimen["other_decisions"])] == [
        False,
        True,
    ]


def test_a_decision_ahead_of_the_model_is_set_against_it_before_signing(lab):
    case = lab.add("cancer", work=False)["case_id"]
    lab.reader.decide(case, "own", BENIGN)
    assert "has not finished" in lab.reader.sign(case, 409)
    lab.work()
    assert "differs from the suggestion" in lab.reader.sign(case, 409)
    lab.reader.decide(case, "reject", BENIGN, justification="Adenosis")
    lab.reader.sign(case)


def test_cancer_on_a_slide_that_was_unread_at_the_decision_stops_the_signing(lab):
    case = lab.case("benign")
    lab.add("cancer", name="deeper.tiff", work=False)
    lab.technician.post("/slides/2/cancel")
    lab.reader.decide(case, "own", BENIGN)
    assert lab.reader.specimen(case)["unsettled"] is None
    lab.technician.post("/slides/2/analysis")
    lab.work()
    assert "differs from the suggestion" in lab.reader.sign(case, 409)


def at_once(*calls):
    with ThreadPoolExecutor(len(calls)) as pool:
        return [future.result() for future in [pool.submit(call) for call in calls]]


def test_of_two_people_who_edit_or_sign_at_once_one_gets_a_conflict(lab):
    case, people = lab.case("cancer"), ("reader", "colleague")

    def race(path, bodies):
        revision = {"revision": lab.reader.get(f"/cases/{case}")["revision"]}
        answers = at_once(
            *(
                lambda name=name, body=body: lab.http.post(
                    path, json=revision | body, headers=lab.bearer(name)
                )
                for name, body in zip(people, bodies, strict=True)
            )
        )
        statuses = [answer.status_code for answer in answers]
        assert sorted(statuses) == [200, 409]
        winner = people[statuses.index(200)]
        assert f"by The {winner}" in answers[statuses.index(409)].json()["error"]
        return winner

    edit = {
        "action": "edit",
        "justification": "Mine",
        "suggestion": lab.reader.specimen(case)["suggestion"]["stamp"],
    }
    for _ in range(8):
        bodies = [edit | {"diagnosis": cancer("4+4", text=name)} for name in people]
        winner = race("/api/specimens/1/decisions", bodies)
        assert lab.reader.specimen(case)["decision"]["diagnosis"]["text"] == winner
    winner = race(f"/api/cases/{case}/sign", [{"password": PASSWORD}] * 2)
    [version] = lab.reader.get(f"/cases/{case}/report")["versions"]
    assert version["signature"]["username"] == winner
    assert acinus.verify_audit(lab.station).faults == ()


def test_a_reanalysis_changes_nothing_that_was_decided_or_signed(lab):
    signed, decided = lab.case("cancer"), lab.case("cancer", accession="S-2")
    for case in (signed, decided):
        lab.reader.decide(case, "accept")
    lab.reader.sign(signed)

    def stored():
        files = [
            lab.reader.send("GET", f"/api/cases/{signed}/report.{form}").content
            for form in ("json", "pdf", "fhir")
        ]
        return (
            files,
            lab.reader.get(f"/cases/{decided}/report"),
            lab.reader.specimen(decided)["decision"],
        )

    before, seen = stored(), lab.reader.specimen(decided)["suggestion"]
    lab.sql("UPDATE settings SET model = 'starter'")
    for slide in (1, 2):
        lab.technician.post(f"/slides/{slide}/analysis")
    assert lab.reader.specimen(decided)["suggestion"] == seen
    lab.work()
    assert lab.reader.specimen(decided)["suggestion"]["models"][0]["name"] == "starter"
    assert stored() == before
    assert lab.reader.get(f"/cases/{signed}")["status"] == "signed"
    assert "no longer" in lab.reader.decide(decided, "accept", status=409, suggestion=seen["stamp"])
