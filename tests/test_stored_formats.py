"""Files as each released format wrote them. They are never regenerated: they must keep opening."""

import errno
import json
import os
from pathlib import Path

import numpy as np
import pytest
from made_data import sample
from made_sets import small_phantom

import acinus
from acinus.datasets.feature_files import describe, read_bag
from acinus.datasets.manifest import Manifest
from acinus.datasets.seen import Seen
from acinus.models.card import Card

STORED = Path(__file__).with_name("stored")


@pytest.mark.parametrize(("version", "score"), [(1, "3+3"), (2, "3+4"), (3, "4+4")])
def test_an_analysis_of_each_format_opens_whole(version, score):
    analysis = acinus.Analysis.load(STORED / f"analysis-{version}.json")
    stored = json.loads((STORED / f"analysis-{version}.json").read_bytes())
    del stored["format_version"]
    assert stored.items() <= analysis.model_dump(mode="json").items()
    assert analysis.gleason_score == score


@pytest.mark.parametrize("version", [1, 2, 3])
def test_a_model_of_each_format_still_grades(cancer_slide, version):
    model = acinus.load_model(STORED / f"model-{version}")
    assert model.card.format_version == version
    assert acinus.analyse(cancer_slide, model).gleason_score == "3+4"


def test_a_model_of_format_1_knows_the_tiles_without_ids_in_its_own_tables():
    card, samples = acinus.load_model(STORED / "model-1").card, (sample(digest="ab"),)
    for hashes, known in ((card.training.table_hashes, True), (("another",), False)):
        assert Seen.by_model(card, Manifest(samples, hashes)).among(samples) == [known]


def test_an_evaluation_of_format_1_opens_whole_and_can_be_compared():
    folder = STORED / "evaluation-1"
    stored = json.loads((folder / "metrics.json").read_bytes())
    assert acinus.Evaluation.load(folder).model_dump(mode="json") == stored
    assert acinus.compare([folder, folder]).runs[1].metrics["cancer_auc"].value == 0.75


def test_a_workstation_of_format_1_opens_whole(lab, tmp_path, request):
    """Restoring migrates the database, as opening a data folder does."""
    url = lab.database and request.getfixturevalue("new_postgres")()
    backup = acinus.restore(STORED / "backup-1", tmp_path / "old/data", url)
    with acinus.open_workstation(tmp_path / "old/data", url) as station:
        assert acinus.verify_audit(station, [backup.audit_head]).faults == ()
        reader = lab.moved_to(station).reader
        for version, score in ((1, "3+3"), (2, "4+4")):
            report = reader.get("/cases/1/report.json", version=version)
            assert report["content"]["summary"]["highest_score"] == score
            reader.send("GET", f"/api/cases/1/report.pdf?version={version}")
        specimen = reader.specimen(1)
        assert specimen["suggestion"] == specimen["decision"]["suggestion"]
        assert [region["kind"] for region in reader.get("/slides/1/overlays")["drawn"]] == [
            "gleason4"
        ]
        reader.send("GET", "/api/slides/1/tiles/0/0/0")
        reader.change(1, "POST", "/cases/1/reopen", reason="Nothing")
        reader.change(1, "POST", "/cases/1/withdraw")


def test_a_macenko_model_of_format_2_keeps_the_stain_fit_that_it_learnt_with():
    fields = json.loads((STORED / "model-2/model.json").read_bytes())
    fields["patterns"]["network"]["stain"] = "macenko"
    assert Card.model_validate(fields).patterns.network.stain == "macenko-dense"
    assert Card.model_validate(fields | {"format_version": 3}).patterns.network.stain == "macenko"


def test_features_of_format_1_are_graded_by_a_model_of_format_3():
    scored = acinus.evaluate(STORED / "model-3", STORED / "features-1")
    assert scored.confusion[2][2] == scored.samples == 1


def test_a_model_of_format_5_gives_the_analysis_of_format_3_again(tmp_path):
    slide = acinus.write_phantom(small_phantom(101), tmp_path / "slide.tiff")
    old = acinus.Analysis.load(STORED / "analysis-3.json")
    new = acinus.analyse(slide, STORED / "model-5")
    assert (new.gleason_score, new.unfamiliar) == (old.gleason_score, old.unfamiliar)
    assert np.allclose(new.cells.scored, old.cells.scored, atol=0.02)


@pytest.mark.parametrize(("model", "features"), [(4, 2), (5, 3)])
def test_a_stored_encoder_makes_its_stored_features_again(train_extra, tmp_path, model, features):
    slide = acinus.write_phantom(small_phantom(101), tmp_path / "slide.tiff")
    acinus.embed(slide, tmp_path / "features", STORED / f"model-{model}")
    old, new = STORED / f"features-{features}/slide.h5", tmp_path / "features/slide.h5"
    assert describe(old).kind == describe(new).kind
    assert np.allclose(read_bag(old).features, read_bag(new).features, atol=0.02)


def test_probes_of_format_1_open_whole():
    stored = (STORED / "probe-1/probe.json").read_bytes()
    assert acinus.Probes.model_validate_json(stored).model_dump(mode="json") == json.loads(stored)


@pytest.mark.parametrize("opener", [acinus.load_model, acinus.open_workstation])
def test_a_folder_that_cannot_be_entered_is_not_called_empty(tmp_path, monkeypatch, opener):
    def forbidden(path, **_):
        raise PermissionError(errno.EACCES, "Permission denied", str(path))

    with monkeypatch.context() as patch, pytest.raises(PermissionError):
        patch.setattr(os, "stat", forbidden)
        opener(tmp_path)
