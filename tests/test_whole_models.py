"""Models of several parts. The phantom's figures prove plumbing, and never accuracy."""

import json
import shutil
from collections import Counter

import numpy as np
import pytest
import shapely
from lab import cancer
from made_data import noise, table
from made_slides import write_tiff

import acinus as api
from acinus.analysis.outlines import shape_of
from acinus.datasets.phantom.geometry import Core, Phantom, Stretch
from acinus.errors import DataError, LeakError, ModelError, UsageError
from acinus.models.folder import SHIPPED
from acinus.models.licences import strictest
from acinus.workstation.store.database import settings_of


@pytest.fixture(scope="module")
def sieved_slide(tmp_path_factory):
    """Level, with cribriform glands from x = 2475 to 3475, between patterns 5 and 4."""
    growths = ["gleason3", "gleason5", "cribriform", "gleason4"]
    edges = [0.2, 0.9, 1.5, 2.5, 3.5]
    core = Core(4, tumour=[Stretch(*edges[i : i + 2], own) for i, own in enumerate(growths)])
    return api.write_phantom(Phantom([core], 21), tmp_path_factory.mktemp("sieved") / "a.tiff")


def altered(tmp_path, change, name="phantom"):
    folder = shutil.copytree(SHIPPED / name, tmp_path / f"model-{len(list(tmp_path.iterdir()))}")
    card = json.loads((folder / "model.json").read_text())
    change(card)
    (folder / "model.json").write_text(json.dumps(card))
    return folder


def regions(analysis, kind):
    return shapely.union_all([shape_of(r.polygons) for r in analysis.regions if r.kind == kind])


def test_each_part_has_learnt_on_unseen_phantoms(unseen_phantoms, tmp_path):
    by_rule = api.evaluate("phantom", unseen_phantoms, tmp_path)
    assert by_rule.metrics["qwk"].value >= 0.9
    assert api.Evaluation.load(tmp_path / "grader").metrics["qwk"].value >= 0.9
    masks = api.evaluate("phantom", unseen_phantoms, tmp_path, on="masks")
    assert masks.metrics["mean_dice"].value >= 0.8
    assert not (tmp_path / "grader/metrics.json").exists()
    assert api.evaluate("phantom", unseen_phantoms, on="cribriform").metrics["auc"].value >= 0.95


def test_all_parts_show_in_one_analysis_and_both_runners_agree(train_extra, sieved_slide):
    found, other = (
        api.analyse(sieved_slide, api.load_model("phantom", r)) for r in ("onnx", "torch")
    )
    assert (found.grade_group, found.grader_group, found.cribriform) == (5, 5, "present")
    sieves = regions(found, "cribriform")
    assert sieves.intersection(shapely.box(2400, 0, 3550, 9999)).area > 0.9 * sieves.area
    assert found.cribriform_mm2 == pytest.approx(0.75, rel=0.25)
    assert sum(weight for *_, weight in found.attention.cells) == pytest.approx(1, abs=1e-4)
    assert found.grader.probabilities == pytest.approx(other.grader.probabilities, abs=2e-3)
    assert np.allclose(found.attention.cells, other.attention.cells, atol=1e-4)
    assert np.allclose(found.cribriform_map.cells, other.cribriform_map.cells, atol=5e-3)


def test_cribriform_is_never_reported_outside_pattern_4(tmp_path, sieved_slide, benign_slide):
    eager = altered(tmp_path, lambda card: card["cribriform"].update(threshold=1e-30))
    found = api.analyse(sieved_slide, eager)
    sieves, pattern4 = regions(found, "cribriform"), regions(found, "gleason4")
    assert sieves.area > 0.9 * pattern4.area
    assert sieves.difference(pattern4).area < 1e-3
    assert found.cribriform_mm2 <= found.tumour.pattern_mm2[4]
    strict = altered(tmp_path, lambda card: card["cribriform"].update(min_focus_mm2=1))
    assert api.analyse(sieved_slide, strict).cribriform == "cannot be determined"
    benign = api.analyse(benign_slide, eager)
    assert (benign.cribriform, benign.cribriform_mm2) == ("not identified", 0)
    assert api.analyse(benign_slide, "phantom-tiles").cribriform == "not assessed"


def test_cribriform_cannot_be_ruled_out_in_tissue_that_was_not_scored(tmp_path):
    api.write_phantom(Phantom([Core(3, blur_mm=(0, 1.5))], 3), tmp_path / "a.tiff")
    assert api.analyse(tmp_path / "a.tiff", "phantom").cribriform == "cannot be determined"


def test_the_pattern_map_and_the_grader_share_each_decoded_tile(benign_slide):
    with api.open_slide(benign_slide) as slide:
        decoded, decode = Counter(), slide.source.decode
        slide.source.decode = lambda *place: (decoded.update([place]), decode(*place))[1]
        stages = []

        def forget_the_overview(stage, done, total):
            if stage == "Finding tissue" and done == total:
                decoded.clear()
            stages.append(stage)

        assert api.analyse(slide, "phantom", progress=forget_the_overview).grader_group == 0
    assert set(decoded.values()) == {1}


def test_two_grades_that_disagree_ask_for_review(tmp_path, cancer_slide):
    def blind_to_pattern_4(card):
        card["patterns"]["classes"][1:3] = ["gleason4", "gleason3"]

    found = api.analyse(cancer_slide, altered(tmp_path, blind_to_pattern_4))
    assert (found.grade_group, found.grader_group) == (3, 2)
    assert "grades_disagree" in [reason.code for reason in found.reasons]
    assert "grades_disagree" not in [r.code for r in api.analyse(cancer_slide, "phantom").reasons]


def test_a_grader_alone_invents_no_score_and_no_length(tmp_path, sieved_slide, cancer_slide):
    model = api.build_model(out=tmp_path / "model", grader="phantom")
    blank = write_tiff(tmp_path / "blank.tiff", np.full((600, 600, 3), 245, np.uint8))
    high, low, empty = api.grade([sieved_slide, cancer_slide, blank], tmp_path / "r", model).rows
    assert (high["status"], high["grade_group"], high["gleason_score"]) == ("graded", 5, None)
    assert (low["gleason_score"], low["tumour_mm"], low["highest_piece_group"]) == (
        "3+4",
        None,
        None,
    )
    assert (empty["status"], empty["grader_group"]) == ("no_tissue", None)


def test_a_grader_gives_no_opinion_of_a_blurred_slide(tmp_path):
    api.write_phantom(Phantom([Core(2, blur_mm=(0, 2))], 3), tmp_path / "a.tiff")
    found = api.analyse(tmp_path / "a.tiff", api.build_model(out=tmp_path / "m", grader="phantom"))
    assert (found.status, found.grader_group) == ("incomplete", None)


def test_only_pattern_4_is_scored_for_cribriform_whatever_its_labels_are_called(tmp_path):
    labels = ["Cribriform", "G4C", "non-cribriform", "G4", "benign", "G3"]
    rows = [{"path": noise(tmp_path / f"{n}.png", (64, 64)).name, "label": n} for n in labels]
    found = api.evaluate("phantom", table(tmp_path / "t.csv", rows), on="cribriform", mpp=2)
    assert found.counts == [2, 2]
    rows[-1]["cribriform"] = True
    with pytest.raises(DataError, match="cribriform, and labelled gleason3"):
        api.evaluate("phantom", table(tmp_path / "t.csv", rows), on="cribriform", mpp=2)


def test_building_checks_the_parts_and_carries_the_strictest_licence(tmp_path, tile_set):
    model = api.build_model("starter", out=tmp_path / "a", grader="phantom", cribriform="phantom")
    assert (model.card.about.licence, model.card.about.synthetic) == (
        api.load_model().card.about.licence,
        True,
    )
    assert model.patterns == api.load_model().patterns
    alone = api.build_model(out=tmp_path / "alone", grader=model).card
    assert (alone.about.licence, alone.about.credits) == ("Apache-2.0", ())
    rows = tile_set.read_text().replace("phantom-1,", "phantom-3000,")
    (seen := tile_set.with_name("seen.csv")).write_text(rows)
    with pytest.raises(LeakError):
        api.evaluate(model, seen)
    no_4 = altered(tmp_path, lambda card: card["patterns"]["classes"].remove("gleason4"))
    for options, error, message in (
        ({"sources": ["starter", "phantom"]}, UsageError, "both have a patterns part"),
        ({"grader": "starter"}, ModelError, "has no grader part"),
        ({"cribriform": "phantom"}, ModelError, "needs a pattern part"),
        ({"patterns": no_4, "cribriform": "phantom"}, ModelError, "knows pattern 4"),
        ({"sources": "starter", "out": model.folder}, UsageError, "already holds"),
    ):
        with pytest.raises(error, match=message):
            api.build_model(**{"out": tmp_path / "b"} | options)
    assert not (tmp_path / "b").exists()


def test_licences_rank_from_free_to_forbidding():
    ranked = ["CC0", "MIT", "Apache-2.0", "CC BY 4.0", "CC BY-SA 4.0", "not stated"]
    ranked += ["CC BY-NC 4.0", "CC BY-NC-SA 4.0", "non-commercial (own terms)", "cc-by-nc-nd-4.0"]
    for count in range(1, len(ranked) + 1):
        assert strictest(ranked[:count]) == strictest(ranked[:count][::-1]) == ranked[count - 1]


@pytest.mark.parametrize("database", [None])
def test_the_workstation_shows_every_part(lab, sieved_slide):
    case = lab.add(sieved_slide.read_bytes())["case_id"]
    suggestion = lab.reader.specimen(case)["suggestion"]
    assert (suggestion["grader_group"], suggestion["cribriform"]) == (5, "present")
    overlays = lab.reader.get("/slides/1/overlays")
    layers = {layer["key"]: layer["paints"] for layer in overlays["layers"]}
    assert layers["cribriform"][0]["polygons"]
    assert max(value for *_, value in layers["attention"][0]["cells"]) == 1
    assert "Cribriform" in [place["title"] for place in overlays["places"]]
    left_out = cancer(suggestion["gleason_score"])
    assert "Cribriform: not assessed, not present" in lab.reader.decide(
        case, "accept", left_out, 422
    )
    lab.reader.decide(case, "accept")
    lab.reader.decide(lab.case("benign", accession="S-2"), "accept")


@pytest.mark.parametrize("database", [None])
def test_the_workstation_takes_a_graders_group_and_leaves_the_score_to_the_reader(
    lab, sieved_slide, tmp_path
):
    with lab.station.writing() as db:
        settings_of(db).model = str(api.build_model(out=tmp_path / "m", grader="phantom").folder)
    case = lab.add(sieved_slide.read_bytes())["case_id"]
    page = lab.browsing("reader").send("GET", f"/cases/{case}").text
    assert "Grade group 5" in page
    assert "<dt>Tumour</dt>" not in page
    assert lab.reader.get("/cases")["cases"][0]["suggested"] == "group 5"
    assert "score" in lab.reader.decide(case, "accept", status=422)
    assert "Grade group: 4, not 5" in lab.reader.decide(case, "accept", cancer("4+4"), 422)
    lab.reader.decide(case, "accept", cancer("5+4"))
