"""The default model on the real files in ACINUS_TEST_DATA."""

import numpy as np
import pytest
from made_slides import read_csv
from sklearn.metrics import roc_auc_score

import acinus
from acinus.datasets.seen import Seen
from acinus.evaluation.predict import classify_samples


def test_each_format_sample_gives_its_listed_outcome(data, tmp_path):
    rows = acinus.grade(data / "formats", tmp_path).rows
    found = {row["folder"].split("-")[0]: (row["status"], row["message"]) for row in rows}
    status, message = found.pop("cmu")
    assert status in ("graded", "suspicious")
    assert "Unfamiliar tissue" in message
    assert found.pop("dicom")[0] == "no_tissue"
    causes = {"TCGA": "--mpp", "test3": "not brightfield H&E", "valid_tiff.tif": "--mpp"}
    assert found.keys() == causes.keys()
    for name, (status, message) in found.items():
        assert status == "failed"
        assert causes[name] in message


def test_the_panda_folder_holds_one_slide_and_its_masks(data, tmp_path):
    batch = acinus.grade(data / "panda", tmp_path)
    [analysis] = batch
    assert len(batch.masks) == 5
    assert analysis.slide.mpp == pytest.approx(0.486, abs=0.001)
    assert analysis.status in ("graded", "suspicious")
    assert "Unfamiliar" not in analysis.message


def test_a_real_biopsy_fragment_with_cancer_is_not_called_benign(data):
    analysis = acinus.analyse(data / "biopsies/17B0031061.png", mpp=1)
    assert analysis.tumour or analysis.status == "suspicious"
    assert sum(analysis.excluded_mm2.values()) < 0.05 * analysis.tissue_mm2
    assert "Unfamiliar" not in analysis.message


def test_most_tiles_of_bone_tumour_are_unfamiliar_and_most_of_another_centres_prostate_are_not(
    data,
):
    bone = acinus.predict(data / "osteosarcoma/Viable", mpp=2)
    prostate = acinus.predict(data / "sicapv2/images", mpp=1)
    assert prostate.unfamiliar.mean() < 0.5 < bone.unfamiliar.mean()
    assert "of 20 images" in bone.cautions[0]


def test_sharp_real_tissue_is_all_scored(mosaics):
    for truth in read_csv(mosaics / "slides.csv"):
        analysis = acinus.analyse(mosaics / truth["path"])
        assert sum(analysis.excluded_mm2.values()) < 0.01 * analysis.tissue_mm2
        assert analysis.tumour or truth["isup_grade"] == "0"


def test_the_starters_card_reports_what_it_scores_on_slides_it_never_saw(data):
    model = acinus.load_model("starter")
    samples = [s for s in acinus.read_manifest(data / "panda-tiles").samples if s.fold == 2]
    assert not Seen.in_samples(samples).ids & set(model.card.training.seen_ids)
    benign = classify_samples(samples, model.classifier).probabilities[:, 0]
    measured = roc_auc_score(np.array([s.label != "benign" for s in samples]), 1 - benign)
    [stated] = (own for own in model.card.measurements if own.protocol.startswith("Test side"))
    assert measured == pytest.approx(stated.figures[0].value, abs=0.002)
    assert measured >= 0.88
