"""`acinus evaluate` and `acinus compare`."""

import json
import shutil

import numpy as np
import pytest
from made_data import box, imagescope, region, table
from made_slides import read_csv
from scipy.stats import binomtest
from sklearn import metrics as sk

import acinus as api
from acinus.datasets.seen import Seen
from acinus.errors import DataError, LeakError, TableError, UsageError

RATERS = {
    "label": "patho1_class_primary+patho1_class_secondary",
    "prediction": "patho2_class_primary+patho2_class_secondary",
}


def pair(tmp_path, labels, predictions, column="label"):
    """Two tables, of one row for each value."""
    return [
        table(tmp_path / name, [{"path": f"{n}.png", own: v} for n, v in enumerate(values)])
        for name, own, values in (("p.csv", "prediction", predictions), ("l.csv", column, labels))
    ]


def test_the_panda_winners_kappa(acinus, data, tmp_path):
    winner = data / "panda/winner_out_of_fold.csv"
    for labels, groups in (([], 10_616), ([data / "panda"], 9126)):
        done = acinus("evaluate", winner, *labels, "--out", "e")
        assert "recall of group 2" in done.stdout
        stored = json.loads((tmp_path / "e/metrics.json").read_text("utf-8"))
        qwk = stored["metrics"]["qwk"]
        assert (round(qwk["value"], 4), stored["groups"]) == (0.8760, groups)
        assert qwk["low"] < qwk["value"] < qwk["high"]
        assert set(stored["centres"]) == {"karolinska", "radboud"}
        assert "may leak" in stored["protocol"]["split"]


def test_the_two_zurich_pathologists(data):
    grades = data / "zurich-tiles/ZT80_two_pathologists.tsv"
    with pytest.raises(TableError, match="no Gleason pattern"):
        api.evaluate(grades, **RATERS)
    for scale, kappa in (("scores", 0.711), (None, 0.656)):
        found = api.evaluate(
            grades, **RATERS, class_map={"1": "3", "2": "4", "3": "5"}, scale=scale
        )
        assert (found.samples, round(found.metrics["qwk"].value, 3)) == (245, kappa)


@pytest.mark.parametrize(
    ("labels", "predictions", "options", "classes", "right"),
    [
        (
            ["NC", "G3", "GP5"],
            ["Benign", "pattern 3", "4"],
            {},
            "benign gleason3 gleason4 gleason5",
            2,
        ),
        (["negative", "3 + 4 = 7", "4+3"], ["0", "2.0", "GG2"], {}, "0 1 2 3 4 5", 2),
        (["0+0", "3+4", "4+3"], ["benign", "4+3", "7"], {}, "benign 6 7 8 9 10", 3),
        (["benign", "G3", "G4"], ["benign", "Malignant", "benign"], {}, "benign cancer", 2),
        (["0", "1", "4"], ["0", "1", "3"], {}, "0 1 2 3 4", 2),
        (
            ["Non-Tumor", "Viable", "viable"],
            ["non tumor", "Viable", "x"],
            {},
            "Non-Tumor Viable x",
            2,
        ),
        (
            ["low", "high", "low"],
            ["low", "low", "low"],
            {"classes": ["low", "high"]},
            "low high",
            2,
        ),
        (
            ["benign", "G3", "G3"],
            ["0", "1", "2"],
            {"class_map": {"1": "G3", "2": "G4"}},
            "benign gleason3 gleason4 gleason5",
            2,
        ),
    ],
)
def test_answers_as_people_write_them(tmp_path, labels, predictions, options, classes, right):
    found = api.evaluate(*pair(tmp_path, labels, predictions), tmp_path / "e", **options)
    assert (found.classes, np.trace(found.confusion)) == (tuple(classes.split()), right)
    assert api.evaluate(tmp_path / "e") == found == api.Evaluation.load(tmp_path / "e")


@pytest.mark.parametrize(
    ("labels", "predictions", "message"),
    [
        (["benign", "G3"], ["benign", "tumour"], "'tumour' cannot be placed"),
        (["benign", "G3", "G4"], ["0", "1", "2"], "'1', '2' cannot be placed"),
        (["benign", "3"], ["benign", "4"], "patterns or grade groups"),
        (["0", "3", "5"], ["0", "4", "5"], "patterns or grade groups"),
        (["cat", "dog"], ["0", "1"], "Only the labels have cat, dog"),
        (["normal", "tumour"], ["Normal", "Tumor"], "only the predictions have tumor"),
        (["0", "-1", "NA"], ["0", "1", "1"], "No label .2."),
        (["0", "1"], ["0.31", "0"], "0.31 is no class"),
        (["G3", "G4"], ["G3", ""], "1.png has no prediction"),
        (["G3", "G4"], ["G3"], "1.png has no prediction"),
    ],
)
def test_answers_that_are_unclear_or_missing_are_refused(tmp_path, labels, predictions, message):
    with pytest.raises(TableError, match=message):
        api.evaluate(*pair(tmp_path, labels, predictions))


def test_the_truth_beside_a_tools_answer_is_never_taken_for_it(tmp_path):
    labels = pair(tmp_path, ["0", "1"], "ab", "isup_grade")[1]
    rows = [{"path": f"{n}.png", "isup_grade": n} for n in range(2)]
    with pytest.raises(TableError, match="mine with --prediction"):
        api.evaluate(table(tmp_path / "p.csv", [row | {"mine": 1} for row in rows]), labels)
    for answer in ({"y_pred": 1}, {"p_0": 0.1, "p_1": 0.9}):
        table(tmp_path / "p.csv", [row | answer for row in rows])
        assert api.evaluate(tmp_path / "p.csv", labels).metrics["accuracy"].value == 0.5
    assert api.evaluate(table(tmp_path / "p.csv", rows), labels).metrics["accuracy"].value == 1


def test_skipped_samples_are_stated_with_the_figures(tmp_path):
    found = api.evaluate(*pair(tmp_path, ["G3", "G4"], ["G3"]), skip_faulty=True)
    assert (found.samples, found.protocol.cautions[0]) == (1, "No prediction: 1 sample left out.")


def test_rows_are_joined_by_path_and_never_by_order(tmp_path):
    labels = [{"path": f"{name}/1.png", "label": name} for name in ("G3", "G4", "NC")]
    rows = [{"path": f"C:\\tiles\\{r['label']}\\1.png", "prediction": r["label"]} for r in labels]
    files = table(tmp_path / "p.csv", rows[::-1]), table(tmp_path / "l.csv", labels)
    assert api.evaluate(*files).metrics["accuracy"].value == 1
    table(files[0], [*rows, rows[0] | {"prediction": "G5"}])
    with pytest.raises(DataError, match=r"row 2 and in .*row 5"):
        api.evaluate(*files)
    table(files[0], [*rows[1:], *[rows[0] | {"prediction": ""}] * 2])
    with pytest.raises(DataError, match="has no prediction"):
        api.evaluate(*files)
    table(files[0], [{"path": "1.png", "prediction": "G3"}])
    with pytest.raises(TableError, match="No prediction can be matched"):
        api.evaluate(*files)


def test_probabilities_alone_are_enough_and_wrong_ones_are_named(tmp_path):
    labels = pair(tmp_path, ["NC", "G3", "G4", "NC"], "abcd")[1]
    scores = [0.2, 0.9, 0.4, 0.45]
    for columns in (
        lambda p: {"p_cancer": p},
        lambda p: {"P G3": p / 2, "p_NC": 1 - p, "p_g4": p / 2},
    ):
        rows = [{"path": f"{n}.png", **columns(p)} for n, p in enumerate(scores)]
        found = api.evaluate(table(tmp_path / "p.csv", rows), labels)
        assert found.metrics["cancer_auc"].value == 0.75
    for wrong, message in ((0.9, "do not add up to 1"), (-2, "not a probability")):
        table(tmp_path / "p.csv", [*rows[:3], rows[3] | {"p_g4": wrong}])
        with pytest.raises(TableError, match=f"row 5: .*{message}"):
            api.evaluate(tmp_path / "p.csv", labels)


def test_a_model_scores_as_its_own_predictions_do(tmp_path, tile_set):
    direct = api.evaluate("phantom", tile_set, tmp_path / "e")
    found = api.predict(tile_set, "phantom", out=tmp_path / "p.csv")
    cancer = [row["label"] != "benign" for row in read_csv(tile_set)]
    auc = sk.roc_auc_score(cancer, found.probabilities[:, 1:].sum(axis=1))
    assert direct.metrics["cancer_auc"].value == pytest.approx(auc, abs=1e-4)
    assert api.evaluate(tmp_path / "p.csv", tile_set).confusion == direct.confusion
    routes = [
        api.evaluate(own, tile_set, scale="cancer") for own in ("phantom", tmp_path / "p.csv")
    ]
    assert routes[0].confusion == routes[1].confusion
    assert (direct.groups, direct.protocol.model_sha256) == (12, api.load_model("phantom").sha256)
    assert "synthetic" in direct.protocol.cautions[-1]


def test_grades_results_are_scored_against_the_slides_table(tmp_path, cancer_slide, benign_slide):
    api.grade([cancer_slide, benign_slide], tmp_path / "g", "phantom")
    rows = [
        {"path": "benign.tiff", "Gleason score": "0+0"},
        {"path": "cancer.tiff", "Gleason score": "3+4"},
    ]
    found = api.evaluate(tmp_path / "g/results.csv", table(tmp_path / "l.csv", rows))
    assert [found.metrics[n].value for n in ("qwk", "cancer_auc", "sensitivity_group2")] == [
        1,
        1,
        1,
    ]


def test_a_model_is_not_scored_on_what_it_learnt_from(tmp_path, tile_set):
    rows = [row | {"path": str(tile_set.parent / row["path"])} for row in read_csv(tile_set)]
    rows[0]["patient"] = rows[1]["patient"] = "phantom-1000"
    known = table(tmp_path / "t.csv", rows)
    with pytest.raises(LeakError, match="2 of 240 samples share"):
        api.evaluate("phantom", known)
    assert api.evaluate("phantom", known, skip_seen=True).samples == 238
    assert (
        api.evaluate("phantom", known, allow_overlap=True).protocol.cautions[0].startswith("LEAK")
    )


def test_a_slide_is_known_by_the_images_that_were_cut_from_it(tmp_path, cancer_slide):
    slide = shutil.copy(cancer_slide, tmp_path / "a.tiff")
    imagescope(tmp_path / "a.XML", {"G3": [region(box(2000, 900, 2800, 1500))]})
    api.make_tiles(slide, tmp_path / "tiles", images=True)
    seen = Seen.in_samples(api.read_manifest(tmp_path / "tiles").samples)
    for known in ({"seen_ids": sorted(seen.ids)}, {"seen_files": "".join(seen.files)}):
        folder = shutil.copytree(
            api.load_model("phantom").folder, tmp_path / "m", dirs_exist_ok=True
        )
        card = json.loads((folder / "model.json").read_text("utf-8"))
        card["training"] |= known
        (folder / "model.json").write_text(json.dumps(card))
        with pytest.raises(LeakError):
            api.evaluate(folder, slide)


def test_the_starter_is_not_scored_on_its_tiles_that_have_no_ids(data):
    with pytest.raises(LeakError, match="200 of 200"):
        api.evaluate("starter", data / "zurich-tiles")


def test_inputs_and_models_are_never_written_over(tmp_path):
    predictions, labels = pair(tmp_path, ["G3"], ["G3"])
    own = shutil.copy(predictions, tmp_path / "predictions.csv")
    for source in (own, predictions):
        with pytest.raises(UsageError, match=r"predictions\.csv"):
            api.evaluate(source, labels, tmp_path)
    model = shutil.copytree(api.load_model("phantom").folder, tmp_path / "model")
    with pytest.raises(UsageError, match="holds a model"):
        api.evaluate(predictions, labels, model)


@pytest.fixture
def rivals(tmp_path):
    """The second is right wherever the first is, and on one more tile of every other patient."""
    first = np.random.default_rng(0).random(40) < 0.5
    runs = []
    for name, gain in (("a", 0), ("b", 1)):
        rows = [
            {"path": f"{patient}-{tile}", "patient": patient, "label": "G3"}
            | {"prediction": "G3" if tile < 6 * first[patient] + gain * (patient % 2) else "NC"}
            for patient in range(40)
            for tile in range(10)
        ]
        runs.append(table(tmp_path / f"{name}.csv", rows[:: 1 - 2 * gain]))
    return runs


def test_pairing_finds_a_gain_that_the_two_intervals_hide(acinus, tmp_path, rivals):
    api.evaluate(rivals[0], out=tmp_path / "first")
    done = acinus("compare", "first", rivals[1], rivals[0], "--out", "c")
    assert (done.returncode, "+0.050 (+0.0" in done.stdout) == (0, True)
    first, better, same = json.loads((tmp_path / "c/comparison.json").read_text())["runs"]
    assert better["metrics"]["accuracy"]["low"] < first["metrics"]["accuracy"]["value"]
    gain = better["differences"]["accuracy"]
    assert gain["high"] - gain["low"] == pytest.approx(2 * 1.96 * 0.05 / 40**0.5, rel=0.1)
    assert gain["p_value"] < 0.002
    assert same["differences"]["accuracy"] == {"value": 0, "low": 0, "high": 0, "p_value": 1}


def test_a_comparison_writes_over_nothing_but_an_earlier_one(tmp_path, rivals):
    (page := tmp_path / "comparison.html").write_text("mine")
    with pytest.raises(UsageError, match="not an earlier result"):
        api.compare(rivals, tmp_path)
    with pytest.raises(UsageError, match="is a file"):
        api.compare(rivals, page)
    assert page.read_text() == "mine"
    for runs in (rivals, rivals[::-1]):
        api.compare(runs, tmp_path / "c")
    assert json.loads((tmp_path / "c/comparison.json").read_text())["runs"][0]["name"] == "b.csv"


@pytest.mark.parametrize(
    ("groups", "said"), [(1, "only 1 group, so they have no intervals"), (12, "are too narrow")]
)
def test_a_report_says_when_there_are_too_few_groups(tmp_path, groups, said):
    rows = [{"path": n, "patient": n % groups, "label": "G3", "pred": "NC"} for n in range(12)]
    api.evaluate(table(tmp_path / "t.csv", rows), out=tmp_path / "e")
    assert said in (tmp_path / "e/report.html").read_text("utf-8")


def test_three_patients_cannot_make_a_difference_significant(tmp_path):
    rows = [{"path": n, "patient": n % 3, "label": "G3"} for n in range(300)]
    runs = [table(tmp_path / f"{c}.csv", [r | {"pred": c} for r in rows]) for c in ("NC", "G3")]
    gain = api.compare(runs).runs[1].differences["accuracy"]
    assert (gain.value, gain.p_value) == (1, binomtest(3, 3).pvalue)


def test_runs_on_other_samples_or_labels_are_not_compared(rivals):
    rows = read_csv(rivals[1])
    table(rivals[1], [row | {"path": f"/elsewhere/{row['path']}"} for row in rows])
    assert api.compare(rivals).samples == 400
    table(rivals[1], rows[10:])
    with pytest.raises(TableError, match="400, 390 samples and share 390"):
        api.compare(rivals)
    assert api.compare(rivals, shared=True).samples == 390
    table(rivals[1], [rows[0] | {"label": "G4"}, *rows[1:]])
    with pytest.raises(TableError, match="disagree on the label of 39-9"):
        api.compare(rivals)
