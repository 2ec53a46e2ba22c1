"""Graders on made-up features, which prove plumbing and never accuracy."""

import shutil

import made_sets
import numpy as np
import pytest
from made_data import table
from made_slides import read_csv
from sklearn.metrics import cohen_kappa_score

import acinus as api
from acinus.datasets.bag_tables import read_bag_manifest
from acinus.datasets.graded_slides import specimens, with_grades
from acinus.errors import DataError, LeakError, ModelError, TableError, UsageError

pytestmark = pytest.mark.usefixtures("train_extra")
SMALL = {
    "aggregator.width": 16,
    "aggregator.heads": 2,
    "aggregator.attention_width": 8,
    "schedule.learning_rate": 0.01,
    "dropout": 0,
    "coverage": 0.8,
}


def train(data, out, epochs=1, settings=SMALL, **options):
    options = {"seeds": 1, "aggregator": "abmil", "recipe": "default"} | options
    return api.train_grader(data, out, epochs=epochs, settings=settings, **options)


@pytest.fixture(scope="module")
def trained(train_extra, tmp_path_factory):
    folder = tmp_path_factory.mktemp("grader")
    grades = made_sets.write_cohort(folder / "features")
    return train(grades, folder / "run", 12, features=folder / "features", seeds=2)


def test_an_ensemble_learns_and_its_figures_are_those_of_its_predictions(trained):
    rows, found = read_csv(trained.folder / "predictions.csv"), api.Evaluation.load(trained.folder)
    truth, called = ([int(row[name]) for row in rows] for name in ("grade_group", "prediction"))
    kappa = cohen_kappa_score(truth, called, weights="quadratic", labels=range(6))
    assert found.metrics["qwk"].value == pytest.approx(kappa, abs=1e-5)
    assert kappa > 0.9
    held = [int(r["set_lowest"]) <= int(r["grade_group"]) <= int(r["set_highest"]) for r in rows]
    assert found.metrics["coverage"].value == pytest.approx(np.mean(held), abs=1e-5)
    assert api.evaluate(trained.folder).metrics == found.metrics
    assert len(set(trained.card.grader.weights_sha256)) == 2
    assert "validation side" in trained.card.grader.calibration.fitted_on
    assert "training tiles" in trained.card.grader.familiarity.fitted_on
    assert "grouped by patient" in found.protocol.split


@pytest.mark.parametrize(
    ("tool", "options"),
    [("TRIDENT", {"aggregator": "transmil"}), ("STAMP", {"loss": "cross-entropy"})],
)
def test_other_tools_features_train_as_they_are(tmp_path, tool, options):
    grades = made_sets.write_cohort(tmp_path / "f", 48, tool)
    made_sets.write_foreign(tmp_path / "f/0-000.h5", np.zeros(0, "f4"), np.zeros((0, 2)), tool)
    model = train([tmp_path / "f", grades], tmp_path / "run", 10, **options)
    assert api.Evaluation.load(model.folder).metrics["qwk"].value > 0.8
    assert (model.card.grader.features.tool, model.card.grader.features.tile_um) == (tool, 128)
    assert "No tissue, so not used: 1 sample." in model.card.training.cautions
    with pytest.raises(UsageError, match="--no-gate"):
        train([tmp_path / "f", grades], tmp_path / "gated", gate=True)


def test_a_grader_refuses_other_features_seen_patients_and_slides(trained, tmp_path, cancer_slide):
    wider = made_sets.write_cohort(tmp_path / "w", 3, seed=1, width=20)
    with pytest.raises(ModelError, match="width was 12, and is now 20"):
        api.evaluate(trained, wider, features=[tmp_path / "w"])
    with pytest.raises(ModelError, match="cannot make from a slide"):
        api.analyse(cancer_slide, trained)
    seen = next(r for r in read_csv(trained.folder / "split.csv") if r["split"] == "train")
    shutil.copy(trained.folder / seen["features"], tmp_path / "renamed.h5")
    copy = table(tmp_path / "t.csv", [{"slide_id": "renamed", "grade_group": 1}])
    with pytest.raises(LeakError):
        api.evaluate(trained, copy, features=[tmp_path])


def test_every_fault_of_the_bags_is_named_before_training(tmp_path):
    grades = made_sets.write_cohort(tmp_path / "f", 12)
    (tmp_path / "f/0-000.h5").unlink()
    (tmp_path / "f/0-001.h5").write_bytes(b"not HDF5")
    made_sets.write_foreign(tmp_path / "f/0-002.h5", np.full((3, 12), np.nan), np.zeros((3, 2)))
    shutil.copy(tmp_path / "f/0-003.h5", tmp_path / "f/0-004.h5")
    with pytest.raises(DataError) as raised:
        train([grades, tmp_path / "f"], tmp_path / "run")
    for cause in ("no feature file", "damaged", "not numbers", "is group 3 and not group 4"):
        assert cause in str(raised.value)
    made_sets.write_cohort(tmp_path / "f", 12)
    made_sets.write_cohort(tmp_path / "f", 1, width=13)
    with pytest.raises(DataError, match="features differ"):
        train(
            [tmp_path / "f", table(grades, [{"slide": f"0-00{n}", "label": n} for n in range(3)])],
            tmp_path / "run",
        )


def test_a_specimens_slides_form_one_bag_on_one_side(tmp_path):
    """Only one slide of each pair holds its tumour."""
    rng, rows = np.random.default_rng(0), []
    for number in range(48):
        for part, group in enumerate((0, number % 6)):
            made_sets.write_foreign(
                tmp_path / f"{number}-{part}.h5", *made_sets.made_bag(group, rng)
            )
            grade = {"grade_group": number % 6} if part == 0 else {}
            rows.append({"path": f"{number}-{part}.h5", "specimen": f"S{number}"} | grade)
    model = train(table(tmp_path / "t.csv", rows), tmp_path / "run", 14)
    found, split = api.Evaluation.load(model.folder), read_csv(model.folder / "split.csv")
    assert len({(row["specimen"], row["split"]) for row in split}) == 48
    assert 2 * found.samples == sum(row["split"] == "test" for row in split)
    assert found.metrics["qwk"].value > 0.8
    rows[3]["grade_group"] = 5
    with pytest.raises(DataError, match=r"S1 is in groups 1 and 5.*bags=slide"):
        train(table(tmp_path / "t.csv", rows), tmp_path / "other")


@pytest.mark.parametrize("split", ["70:30", "2-fold"])
def test_adapting_reports_unchanged_recalibrated_and_fine_tuned(trained, tmp_path, split):
    grades = made_sets.write_cohort(tmp_path / "local", 36, seed=3)
    run, data = tmp_path / "run", [grades, tmp_path / "local"]
    tuned = api.train_grader(data, run, start_from=trained, epochs=1, split=split)
    compared = api.compare([run / "before", run / "recalibrated", run])
    assert compared.runs[1].differences["qwk"].value == 0
    recalibrated = api.load_model(run / "recalibrated").card.grader
    assert recalibrated.weights_sha256 == trained.card.grader.weights_sha256
    assert tuned.card.grader.weights_sha256 != recalibrated.weights_sha256
    assert recalibrated.calibration.fitted_on.startswith("local.csv")
    before = api.Evaluation.load(run / "before").protocol.cautions
    assert any("features.csv" in note and "No coverage is claimed" in note for note in before)
    assert set(trained.card.training.seen_ids) < set(tuned.card.training.seen_ids)
    with pytest.raises(UsageError, match="keeps a model's network"):
        api.train_grader(data, tmp_path / "other", start_from=trained, loss="focal")


def test_a_stopped_run_resumes_to_the_same_weights(tmp_path, monkeypatch):
    monkeypatch.setattr("acinus.training.loop.CHECKPOINT_EVERY_S", 0)
    data = [made_sets.write_cohort(tmp_path / "f", 30), tmp_path / "f"]

    def stop(stage, done, total):
        if stage == "Training" and done == 0.75 * total + 1:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train(data, tmp_path / "a", 2, seeds=2, progress=stop)
    resumed, whole = (
        train(data, tmp_path / name, 2, seeds=2, memory_gb=gb) for name, gb in (("a", 0), ("b", 1))
    )
    assert resumed.card.grader == whole.card.grader
    with pytest.raises(UsageError, match="loss was coral, and is now focal"):
        train(data, tmp_path / "a", 2, seeds=2, loss="focal")


def test_the_losses_equal_their_definitions():
    import torch
    from torch.nn.functional import cross_entropy

    from acinus.training.bag_task import grading_loss

    logits, groups = torch.tensor([[2.0, 0, 0, 0, 0, -1]]), torch.tensor([0])
    plain = cross_entropy(logits, groups)
    assert grading_loss(logits, groups, "cross-entropy") == pytest.approx(plain)
    assert grading_loss(logits, groups, "focal") == pytest.approx(plain * (1 - (-plain).exp()) ** 2)
    above = torch.tensor([[0.9, 0.8, 0.3, 0.2, 0.1]])
    wanted = -np.log([0.9, 0.8, 0.7, 0.8, 0.9]).sum()
    assert grading_loss(above.logit(), torch.tensor([2]), "coral") == pytest.approx(
        wanted, abs=1e-5
    )


def test_tables_are_matched_to_features_as_their_tools_lay_them_out(tmp_path):
    def found(rows, *more):
        manifest = read_bag_manifest([table(tmp_path / "t.csv", rows), *more])
        return with_grades(manifest, by_specimen=True)

    for name in ("clam/h5_files/S22", "job/20x_256px_0px_overlap/features_uni/S22", "s/1", "s/2"):
        made_sets.write_foreign(tmp_path / f"{name}.h5", np.ones((1, 2)), np.ones((1, 2)))
    dotted = [{"slide_id": name, "grade_group": 1} for name in ("S22.svs", "S22.3")]
    assert [fault.sample.path for fault in found(dotted, tmp_path / "clam").faults] == ["S22.3"]
    stated = [{"wsi": "S22.svs", "grade_group": 1, "features": "clam/h5_files/S22.h5"}]
    assert "features_uni" in str(found(stated, tmp_path / "job").samples[0].features)
    clinical = table(tmp_path / "c.csv", [{"PATIENT": "P", "isup_grade": 4}])
    stamp = found(
        [{"PATIENT": "P", "FILENAME": f"{n}.h5"} for n in (1, 2)], clinical, tmp_path / "s"
    )
    assert [[s.grade_group for s in own] for own in specimens(stamp.samples)] == [[4, 4]]
    merged = [{"slide": 1, "specimen": "B17", "patient": "P", "grade_group": 2}]
    merged.append({"slide": 2, "specimen": "B17"})
    assert len(specimens(found(merged, tmp_path / "s").samples)) == 1
    with pytest.raises(TableError, match="specimen A needs its patient"):
        found([{"slide": 1, "specimen": "A", "grade_group": 2}], tmp_path / "s")


def test_a_run_shares_the_folds_of_another(tmp_path):
    data = [made_sets.write_cohort(tmp_path / "f", 18), tmp_path / "f"]
    train(data, tmp_path / "a", split="2-fold")
    train(data, tmp_path / "b", split=tmp_path / "a", seed=5)
    first, second = (
        {(r["path"], r["fold"]) for r in read_csv(tmp_path / own / "predictions.csv")}
        for own in "ab"
    )
    assert first == second
    assert len(first) == 18
