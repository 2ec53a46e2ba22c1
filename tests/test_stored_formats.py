"""Files as each released format wrote them. They are never regenerated: they must keep opening."""

import json
from pathlib import Path

import acinus

STORED = Path(__file__).with_name("stored")


def test_an_analysis_of_format_1_opens_whole():
    analysis = acinus.Analysis.load(STORED / "analysis-1.json")
    stored = json.loads((STORED / "analysis-1.json").read_bytes())
    del stored["format_version"]
    assert stored.items() <= analysis.model_dump(mode="json").items()
    assert analysis.gleason_score == "3+3"


def test_a_model_of_format_1_still_grades(cancer_slide):
    assert acinus.analyse(cancer_slide, STORED / "model-1").gleason_score == "3+4"
