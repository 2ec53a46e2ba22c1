"""Every figure against scikit-learn, SciPy or a count by hand."""

import warnings
from itertools import permutations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from made_data import scored
from sklearn import metrics as sk
from sklearn.calibration import calibration_curve

from acinus.evaluation.chance import against_chance
from acinus.evaluation.intervals import estimates
from acinus.evaluation.metrics import Metrics
from acinus.evaluation.report.charts import curve
from acinus.evaluation.scales import CLINICAL, Scale

ODDS = st.lists(st.integers(0, 4), min_size=4, max_size=4).filter(any)  # few values, so many ties
ROWS = st.lists(st.tuples(st.integers(0, 3), ODDS, st.integers(0, 5)), min_size=1, max_size=40)


def by_scikit_learn(truth, found):
    called, present, labels = found.argmax(axis=1), np.unique(truth), [0, 1, 2, 3]
    cancer, score = truth > 0, found[:, 1:].sum(axis=1)
    macro = {"labels": present, "average": "macro", "zero_division": 0}
    expected = {
        "accuracy": sk.accuracy_score(truth, called),
        "balanced_accuracy": sk.balanced_accuracy_score(truth, called),
        "macro_precision": sk.precision_score(truth, called, **macro),
        "macro_recall": sk.recall_score(truth, called, **macro),
        "macro_f1": sk.f1_score(truth, called, **macro),
        "kappa": sk.cohen_kappa_score(truth, called, labels=labels),
        "qwk": sk.cohen_kappa_score(truth, called, labels=labels, weights="quadratic"),
        "coarse_accuracy": sk.accuracy_score(cancer, called > 0),
        "sensitivity": sk.recall_score(cancer, called > 0, zero_division=np.nan),
        "specificity": sk.recall_score(~cancer, called == 0, zero_division=np.nan),
        "brier_score": sk.brier_score_loss(truth, found, labels=labels),
    }
    rankings = {("cancer_auc", "average_precision"): (cancer, score)}
    for index, name in enumerate(CLINICAL["patterns"].classes):
        own, said = truth == index, called == index
        rankings[f"auc[{name}]", f"average_precision[{name}]"] = own, found[:, index]
        measures = {"recall": sk.recall_score, "precision": sk.precision_score, "f1": sk.f1_score}
        for kind, measure in measures.items():
            value = measure(own, said, zero_division=np.nan)
            expected[f"{kind}[{name}]"] = value if own.any() else np.nan
    for (auc, precision), pair in rankings.items():
        both = 0 < pair[0].sum() < len(truth)
        expected[auc] = sk.roc_auc_score(*pair) if both else np.nan
        expected[precision] = sk.average_precision_score(*pair) if both else np.nan
    if 0 < cancer.sum() < len(truth):
        alarms, hits, _ = sk.roc_curve(cancer, score, drop_intermediate=False)
        expected["sensitivity_at_90"] = hits[alarms <= 0.1 + 1e-12].max()
    if len(present) == 4:
        expected["macro_auc"] = sk.roc_auc_score(truth, found, multi_class="ovr")
        expected["macro_average_precision"] = sk.average_precision_score(truth, found)
    return expected


@given(ROWS, st.integers(0, 99))
def test_metrics_equal_scikit_learns_on_the_data_and_on_any_resample(rows, seed):
    truth, odds, groups = map(np.array, zip(*rows, strict=True))
    found = odds / odds.sum(axis=1, keepdims=True)
    own = scored(truth, probabilities=found, groups=groups)
    times = np.random.default_rng(seed).integers(1, 4, own.group_count)
    measured = Metrics(own)(np.column_stack([np.ones(len(times)), times]))
    for column, drawn in enumerate(
        [np.arange(len(truth)), np.repeat(range(len(truth)), times[own.groups])]
    ):
        with warnings.catch_warnings(action="ignore"):
            expected = by_scikit_learn(truth[drawn], found[drawn])
        assert {n: measured[n][column] for n in expected} == pytest.approx(expected, nan_ok=True)


@given(st.lists(st.tuples(st.integers(0, 5), st.integers(0, 5)), min_size=1))
def test_grade_groups_are_also_scored_from_group_1_and_from_group_2(pairs):
    truth, called = np.array(pairs).T
    found = estimates(scored(truth, called, scale=CLINICAL["groups"]), draws=0)
    for suffix, least in (("", 1), ("_group2", 2)):
        for name, side in (("sensitivity", True), ("specificity", False)):
            own = (truth >= least) == side
            expected = ((called >= least) == side)[own].mean() if own.any() else None
            assert found[name + suffix].value == pytest.approx(expected, abs=1e-6)


def test_kappa_keeps_the_distance_over_a_class_that_is_absent():
    truth, called = [0, 0, 1, 3, 3], [0, 1, 3, 3, 0]
    found = estimates(scored(truth, called), draws=0)
    fixed = sk.cohen_kappa_score(truth, called, labels=range(4), weights="quadratic")
    assert found["qwk"].value == pytest.approx(fixed, abs=1e-6)
    assert fixed != pytest.approx(sk.cohen_kappa_score(truth, called, weights="quadratic"))
    assert found["recall[gleason4]"].value is None


def test_classes_without_an_order_have_no_weighted_kappa_and_no_cancer():
    found = estimates(scored([0, 1, 2], [0, 1, 1], scale=Scale("unordered", ("benign", "b", "c"))))
    assert not {"qwk", "sensitivity", "cancer_auc"} & set(found)


def test_calibration_error_and_curves_equal_scikit_learns():
    rng = np.random.default_rng(0)
    found, truth = rng.dirichlet(np.full(4, 0.3), 500), rng.integers(4, size=500)
    sure = found.max(axis=1)
    right, given = calibration_curve(
        found.argmax(axis=1) == truth, sure, n_bins=10, strategy="uniform"
    )
    sizes = np.histogram(sure, 10, (0, 1))[0]
    error = estimates(scored(truth, probabilities=found), draws=0)["calibration_error"].value
    assert error == pytest.approx(np.abs(right - given) @ sizes[sizes > 0] / 500, abs=1e-6)
    hits, alarms = curve(truth > 0, sure.round(1))
    across, up, _ = sk.roc_curve(truth > 0, sure.round(1), drop_intermediate=False)
    assert np.allclose([alarms / alarms[-1], hits / hits[-1]], [across[1:], up[1:]])


def test_intervals_resample_groups_and_not_tiles():
    right = np.random.default_rng(0).random(100) < 0.6
    own = scored([0] * 5000, 1 - right.repeat(50), groups=np.arange(100).repeat(50))
    found = estimates(own)["accuracy"]
    assert found.high - found.low == pytest.approx(2 * 1.96 * right.std() / 10, rel=0.1)
    assert estimates(own) == estimates(own) != estimates(own, seed=1)


def test_a_figure_that_rests_on_one_patient_has_no_interval():
    found = estimates(scored([0] * 30 + [2, 2], [0] * 31 + [2], groups=[*range(30), 30, 30]))
    assert (found["recall[gleason4]"].value, found["recall[gleason4]"].low) == (0.5, None)
    assert found["recall[benign]"].low == 1


def test_shuffling_tiles_gives_the_exact_permutation_test():
    truth, called = np.array([0, 0, 0, 1, 1, 2, 3]), np.array([0, 0, 1, 1, 2, 2, 0])
    null = np.array([(np.array(order) == called).sum() for order in permutations(truth)])
    found = against_chance(scored(truth, called, groups=[0] * 7), "tiles")
    assert found.p_value == pytest.approx((null >= 4).mean(), abs=0.01)
    assert found.expected == pytest.approx(null.mean() / 7, abs=0.01)
    assert against_chance(scored([0, 1] * 50, [0, 1] * 50)).p_value == 1 / 10_001


def test_a_model_that_knows_only_slides_beats_shuffled_tiles_and_not_shuffled_groups():
    by_groups, by_tiles = [], []
    for seed in range(40):
        rng = np.random.default_rng(seed)
        sizes = rng.integers(5, 80, 16)
        truth, called = (rng.integers(2, size=16).repeat(sizes) for _ in range(2))
        own = scored(truth, called, groups=np.arange(16).repeat(sizes))
        by_groups.append(against_chance(own).p_value)
        by_tiles.append(against_chance(own, "tiles").p_value)
    assert np.mean(np.array(by_groups) < 0.05) <= 0.1
    assert np.mean(np.array(by_tiles) < 0.05) > 0.25


def test_shuffling_groups_still_sees_skill_within_each_slide():
    truth = np.tile([0] * 40 + [1] * 40, 10)  # every slide alike, and sorted by label
    called = np.where(np.random.default_rng(0).random(800) < 0.85, truth, 1 - truth)
    assert against_chance(scored(truth, called, groups=np.arange(10).repeat(80))).p_value < 0.01
