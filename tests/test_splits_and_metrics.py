from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score

from acinus.datasets.manifest import Sample, read_manifest
from acinus.datasets.splits import SplitSettings, hashed_ids, split_samples
from acinus.errors import LeakError, TableError
from acinus.evaluation.intervals import with_interval
from acinus.evaluation.metrics import auc


def sample(label="benign", **fields):
    sample.count = getattr(sample, "count", 0) + 1
    return Sample(f"{sample.count}.png", Path(f"{sample.count}.png"), label=label, **fields)


@given(st.lists(st.tuples(st.booleans(), st.integers(0, 6)), min_size=1))
def test_auc_equals_scikit_learns_ties_included(pairs):
    truth, scores = np.array(pairs).T
    expected = pytest.approx(roc_auc_score(truth, scores)) if len(set(truth)) == 2 else None
    assert auc(truth, scores) == expected


def test_intervals_resample_groups_and_not_tiles():
    values = np.random.default_rng(0).normal(size=40).repeat(50)
    figure = with_interval("mean", lambda rows: values[rows].mean(), list(map(str, values)))
    assert figure.high - figure.low == pytest.approx(2 * 1.96 * values.std() / 40**0.5, rel=0.12)


@given(st.integers(0, 999))
def test_a_split_keeps_patients_whole_and_classes_in_proportion(seed):
    rng, samples = np.random.default_rng(seed), []
    for patient in range(60):
        label = "gleason4" if patient < 15 else "benign"
        for tile in range(rng.integers(2, 12)):
            named = str(patient) if tile else None  # known only through its slide
            samples.append(sample(label, slide=f"{patient}-{tile % 2}", patient=named))
        samples.append(sample(label, slide=f"{patient}-0", patient=str(patient)))
    split = split_samples(samples, SplitSettings(), seed)
    patients = [{s.slide.split("-")[0] for s in side} for side in split.sides.values()]
    assert sum(map(len, patients)) == 60
    for label in ("benign", "gleason4"):
        counts = np.array([sum(s.label == label for s in side) for side in split.sides.values()])
        assert counts / counts.sum() == pytest.approx([0.7, 0.15, 0.15], abs=0.06)


def test_a_patient_on_two_sides_is_refused():
    samples = [sample(patient="7", split="train"), sample(patient="7", split="test")]
    with pytest.raises(LeakError, match="patient 7 is in both train and test"):
        split_samples(samples, SplitSettings())
    samples = [sample(slide="a", fold=0), sample(slide="a", fold=1)]
    with pytest.raises(LeakError):
        split_samples(samples, SplitSettings(validation_fold=1))


def test_a_stated_test_side_is_kept_and_validation_comes_from_training():
    samples = [sample(patient=str(n), split="train" if n < 20 else "test") for n in range(25)]
    split = split_samples(samples, SplitSettings())
    assert (len(split.train), len(split.validation), split.test) == (17, 3, samples[20:])


def test_tiles_without_ids_are_only_trained_on_or_the_split_says_it_may_leak():
    loose = [sample() for _ in range(30)]
    split = split_samples([*loose, *(sample(slide=str(n)) for n in range(20))], SplitSettings())
    assert set(loose) < set(split.train)
    assert "slides may leak" in split_samples(loose, SplitSettings()).method
    with pytest.raises(TableError, match="too few"):
        split_samples([sample(patient="1"), sample(patient="1")], SplitSettings())


def test_an_image_or_a_bare_folder_is_not_a_manifest(tmp_path, cancer_slide):
    for source in (tmp_path, cancer_slide):
        with pytest.raises(TableError, match="list the images in a table"):
            read_manifest(source)


def test_a_manifest_keeps_ids_as_text_and_names_a_wrong_row(tmp_path):
    (tmp_path / "tiles.csv").write_text("path,label,patient,center\na.png,G3,007,x\nb.png,PIN,7,y")
    first, second = read_manifest(tmp_path, mpp=0.5).samples
    assert (first.label, first.patient, first.centre, first.mpp) == ("gleason3", "007", "x", 0.5)
    assert second.label == "PIN"
    assert hashed_ids([first]) != hashed_ids([second])
    (tmp_path / "tiles.csv").write_text("path,split\na.png,train\nb.png,holdout")
    with pytest.raises(TableError, match="row 3: split is 'holdout'"):
        read_manifest(tmp_path)
