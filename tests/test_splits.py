from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from made_data import sample

from acinus.datasets.seen import Seen
from acinus.datasets.split_settings import SplitSettings, named_split
from acinus.datasets.splits import design_splits
from acinus.errors import LeakError, TableError, UsageError


def design(samples, name=None, seed=0, seen=None, **settings):
    named = named_split(name) if name else {}
    return design_splits(samples, SplitSettings(**named | settings), seed, seen)


def cohort(seed):
    rng, samples = np.random.default_rng(seed), []
    for patient in range(60):
        label = "gleason4" if patient < 15 else "benign"
        for tile in range(rng.integers(2, 12)):
            named = str(patient) if tile else None  # known only through its slide
            samples.append(sample(label, slide=f"{patient}-{tile % 2}", patient=named))
        samples.append(sample(label, slide=f"{patient}-0", patient=str(patient)))
    return samples


def patients(samples):
    return {s.slide.split("-")[0] for s in samples}


@given(st.integers(0, 999), st.sampled_from([(None, 0.15), ("80:20", 0.2), ("70:30", 0.3)]))
def test_a_split_keeps_patients_whole_and_classes_in_proportion(seed, named):
    sides = design(cohort(seed), named[0], seed).final.sides.values()
    assert sum(len(patients(side)) for side in sides) == 60
    for label in ("benign", "gleason4"):
        counts = np.array([sum(s.label == label for s in side) for side in sides])
        assert counts / counts.sum() == pytest.approx([0.85 - named[1], 0.15, named[1]], abs=0.06)


@given(st.integers(0, 999))
def test_folds_score_each_tile_once_by_a_model_that_never_met_its_patient(seed):
    samples = cohort(seed)
    found = design(samples, "5-fold", seed)
    scored = Counter(s.path for split in found.folds.values() for s in split.test)
    assert scored == Counter(s.path for s in samples)
    for split in found.folds.values():
        assert sum(len(patients(side)) for side in split.sides.values()) == 60
        assert split.validation
        assert len(split.test) == pytest.approx(len(samples) / 5, rel=0.2)
    assert found.final.train == samples


def test_as_many_folds_as_patients_leave_one_out():
    sizes = {"a": ("x", 30), "b": ("y", 2), "c": ("z", 9), "d": ("x", 1)}
    samples = [sample(label, patient=name) for name, (label, n) in sizes.items() for _ in range(n)]
    folds = design(samples, "4-fold").folds.values()
    assert sorted("".join({s.patient for s in split.test}) for split in folds) == list("abcd")
    assert not any(split.validation for split in folds)
    with pytest.raises(TableError, match="too few patients or slides to fill 5 folds: 4 groups"):
        design(samples, "5-fold")


def test_a_class_of_two_large_slides_reaches_the_test_side():
    samples = [sample(slide=f"b{n % 2}") for n in range(80)]
    samples += [sample("gleason3", slide=f"c{n % 10}") for n in range(100)]
    split = design(samples).final
    assert {s.label for s in split.test} == {s.label for s in split.train} == {"benign", "gleason3"}


@pytest.mark.parametrize(
    ("first", "second", "settings", "message"),
    [
        ({"split": "train"}, {"split": "test"}, {}, "patient 7 is in both train and test"),
        ({"fold": 0}, {"fold": 1}, {"validation_fold": 1}, "in both train and validation"),
        ({"fold": 0}, {"fold": 1}, {"folds": 2}, "in both folds 0 and 1"),
    ],
)
def test_a_patient_on_two_sides_is_refused(first, second, settings, message):
    with pytest.raises(LeakError, match=message):
        design([sample(patient="7", **first), sample(patient="7", **second)], **settings)


def test_near_duplicates_count_as_one_slide():
    twins = [sample(slide=side, duplicate_group="1", split=side) for side in ("train", "test")]
    with pytest.raises(LeakError):
        design(twins)


def test_a_stated_test_side_is_kept_and_validation_comes_from_training():
    samples = [sample(patient=str(n), split="train" if n < 20 else "test") for n in range(25)]
    split = design(samples, "official").final
    assert (len(split.train), len(split.validation), split.test) == (17, 3, samples[20:])
    assert design(samples, "80:20").final.test != samples[20:]
    crossed = design(samples, "4-fold")
    assert crossed.final.test == samples[20:]
    used = {s.patient for f in crossed.folds.values() for side in f.sides.values() for s in side}
    assert used == set(map(str, range(20)))
    with pytest.raises(TableError, match="no official split"):
        design(cohort(0), "official")


def test_the_datas_own_folds_are_used_when_they_are_as_many():
    samples = [sample(patient=str(n), fold=n % 3 + 1) for n in range(30)]
    folds = design(samples, "3-fold").folds
    assert [s.patient for s in folds[2].test] == [str(n) for n in range(1, 30, 3)]
    assert "in place of the data's own 3" in design(samples, "5-fold").final.method


def test_tiles_without_ids_are_only_trained_on_or_the_split_says_it_may_leak():
    loose = [sample() for _ in range(30)]
    mixed = [*loose, *(sample(slide=str(n)) for n in range(20))]
    for split in (design(mixed).final, *design(mixed, "2-fold").folds.values()):
        assert set(loose) < set(split.train)
    assert "slides may leak" in design(loose).final.method
    with pytest.raises(TableError, match="too few"):
        design([sample(patient="1"), sample(patient="1")])


def test_a_split_by_tile_is_only_made_on_request_and_says_that_it_leaks():
    split = design(cohort(0), by_tile=True).final
    assert patients(split.test) & patients(split.train)
    assert "LEAK" in split.method


def test_what_the_starting_model_knows_is_never_scored():
    samples = cohort(1)
    seen = Seen.in_samples([s for s in samples if s.patient in ("0", "20", "21", "22")])
    for split in (
        design(samples, seen=seen).final,
        *design(samples, "3-fold", seen=seen).folds.values(),
    ):
        assert patients(split.train) >= {"0", "20", "21", "22"}
    stated = [sample(patient=str(n), split="test" if n else "train") for n in (0, 20)]
    with pytest.raises(LeakError, match="starting model learnt from it"):
        design(stated, seen=seen)


@pytest.mark.parametrize("name", ["80:30", "folds", "random", ""])
def test_an_unknown_split_is_named(name):
    with pytest.raises(UsageError, match="official, shares such as 80:20, 5-fold, or a run"):
        named_split(name)
