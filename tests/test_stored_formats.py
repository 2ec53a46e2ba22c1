"""Files as each released format wrote them. They are never regenerated: they must keep opening."""

import json
from pathlib import Path

import pytest
from made_data import sample

import acinus
from acinus.datasets.manifest import Manifest
from acinus.datasets.seen import Seen

STORED = Path(__file__).with_name("stored")


def test_an_analysis_of_format_1_opens_whole():
    analysis = acinus.Analysis.load(STORED / "analysis-1.json")
    stored = json.loads((STORED / "analysis-1.json").read_bytes())
    del stored["format_version"]
    assert stored.items() <= analysis.model_dump(mode="json").items()
    assert analysis.gleason_score == "3+3"


@pytest.mark.parametrize("version", [1, 2])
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
