"""Tiny runs on phantom tiles, which prove plumbing and never accuracy."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
from made_data import sample
from made_slides import read_csv
from PIL import Image
from scipy.optimize import minimize_scalar
from scipy.special import softmax
from sklearn.metrics import log_loss

import acinus as api
from acinus.datasets.images import Images
from acinus.datasets.manifest import Sample
from acinus.errors import LeakError, TableError, UsageError
from acinus.models.patterns_part import MinimumFocus, Network
from acinus.tables import write_table
from acinus.training.augment import STILL, augment
from acinus.training.palettes import in_palette, palette_of
from acinus.training.recipe import Augmentation, TileRecipe
from acinus.training.recipe_files import checked, read_recipe

pytestmark = pytest.mark.usefixtures("train_extra")

TINY = """pretrained = false
[network]
backbone = "resnet10t"
stages = 1
mpp = 2.0
window_px = 48
stride_px = 48
{network}
[schedule]
epochs = 3
batch_size = 16
learning_rate = 5e-3
[augmentation]
stain = 0.1
edges = 0
"""


@pytest.fixture
def recipe(tmp_path):
    def write(network=""):
        (tmp_path / "tiny.toml").write_text(TINY.format(network=network))
        return tmp_path / "tiny.toml"

    return write


@pytest.fixture
def table(tmp_path, tile_set):
    """The tile set's table, changed row by row."""

    def write(change):
        rows = [row | {"path": str(tile_set.parent / row["path"])} for row in read_csv(tile_set)]
        rows = [row | change(index, row) for index, row in enumerate(rows)]
        write_table(tmp_path / "t.csv", list(rows[0]), rows)
        return tmp_path / "t.csv"

    return write


def test_a_run_is_a_model_that_grades(
    acinus, tmp_path, tile_set, recipe, cancer_slide, benign_slide
):
    slides = f"path,gleason_score,tumour_mm\n{cancer_slide},3+4,1.2\n{benign_slide},negative,0\n"
    (tmp_path / "slides.csv").write_text(slides)
    options = "--out run --epochs 8 --focus-slides slides.csv --device cpu"
    done = acinus("train", "tiles", tile_set, "--recipe", recipe(), *options.split())
    assert done.returncode == 0, done.stderr
    assert "fitted on 2 slides" in done.stdout
    history = read_csv(tmp_path / "run/history.csv")
    assert len(history) == 8
    assert float(history[-1]["validation_cancer_auc"]) > 0.9
    model = api.load_model(tmp_path / "run")
    assert (model.card.about.name, model.card.training.split[-7:]) == ("run", "patient")
    assert b"phantom-1" not in (tmp_path / "run/model.json").read_bytes()
    found = api.analyse(cancer_slide, model)
    assert found.tumour_mm == pytest.approx(1.2, rel=0.3)
    assert found.unfamiliar.share < 0.3
    assert "Unfamiliar" not in found.message
    assert model.patterns.temperature


def test_a_killed_run_resumes_to_the_same_weights(tmp_path, tile_set, recipe, monkeypatch):
    from acinus.training import loop

    monkeypatch.setattr(loop, "CHECKPOINT_EVERY_S", 0)
    steps = []

    def note(stage, done, total):
        if stage == "Training":
            steps.append(done)
            if len(steps) == 15:
                raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        api.train_tiles(tile_set, tmp_path / "broken", recipe(), progress=note, device="cpu")
    assert not (tmp_path / "broken/model.json").exists()
    with pytest.raises(UsageError, match=r"schedule\.seed was 0, and is now 1"):
        api.train_tiles(tile_set, tmp_path / "broken", recipe(), seed=1)
    shutil.copytree(tmp_path / "broken", tmp_path / "damaged")
    checkpoint = tmp_path / "damaged/checkpoint.safetensors"
    checkpoint.write_bytes(checkpoint.read_bytes().replace(b"network/head", b"network/lost"))
    with pytest.raises(UsageError, match=r"checkpoint\.safetensors is damaged"):
        api.train_tiles(tile_set, tmp_path / "damaged", recipe(), device="cpu")
    resumed = api.train_tiles(tile_set, tmp_path / "broken", recipe(), progress=note, device="cpu")
    whole = api.train_tiles(tile_set, tmp_path / "whole", recipe(), device="cpu")
    assert steps == list(range(1, len(steps) + 1))
    assert resumed.patterns.weights_sha256 == whole.patterns.weights_sha256
    assert read_csv(tmp_path / "broken/history.csv") == read_csv(tmp_path / "whole/history.csv")


def test_macenko_and_missing_classes_carry_through_to_grading(
    tmp_path, table, recipe, cancer_slide
):
    data = table(lambda _, row: {"label": "benign" if row["label"] == "benign" else "G4"})
    model = api.train_tiles(data, tmp_path / "run", recipe('stain = "macenko"'), epochs=6)
    onnx, torch = (
        api.analyse(cancer_slide, api.load_model(model.folder, r)) for r in ("onnx", "torch")
    )
    assert np.allclose(onnx.cells.scored, torch.cells.scored, atol=2e-3)
    assert (onnx.gleason_score, onnx.tumour.percent(5)) == ("4+4", None)
    assert "does not assess pattern 5" in onnx.message
    assert onnx.unfamiliar.share == pytest.approx(torch.unfamiliar.share, abs=0.02)
    blank = np.full((48, 48, 3), 255, np.uint8)
    assert np.isfinite(model.classifier([blank, blank * 0], [np.eye(3)] * 2)).all()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"label": "stroma"}, r"row 7: the label 'stroma'"),
        ({"label": ""}, "row 7: there is no label"),
        ({"path": "gone.png"}, "row 7: gone.png does not exist"),
        ({"mpp": ""}, r"row 7: .*--mpp"),
    ],
)
def test_a_bad_row_stops_the_run_before_training(tmp_path, table, recipe, change, message):
    data = table(lambda index, _: change if index == 5 else {})
    with pytest.raises(TableError, match=message):
        api.train_tiles(data, tmp_path / "run", recipe())


@pytest.mark.parametrize(("patient", "side"), [("phantom-3", "test"), ("phantom-4", "training")])
def test_the_minimum_focus_is_never_fitted_on_test_or_training_patients(
    tmp_path, table, recipe, cancer_slide, patient, side
):
    data = table(lambda _, row: {"split": "test" if row["patient"] == "phantom-3" else "train"})
    slides = tmp_path / "slides.csv"
    slides.write_text(f"path,grade_group,patient\n{cancer_slide},2,{patient}\n{cancer_slide},0,x\n")
    settings = {"split.validation_share": 0}
    with pytest.raises(LeakError, match=f"{side} side"):
        api.train_tiles(data, tmp_path / "run", recipe(), focus_slides=slides, settings=settings)


def test_focus_slides_without_a_pixel_size_take_the_options(tmp_path, cancer_slide):
    from acinus.training.focus import read_graded_slides

    slides = tmp_path / "slides.csv"
    slides.write_text(f"path,grade_group,mpp\n{cancer_slide},2,\n{cancer_slide},0,2\n")
    assert [own.sample.mpp for own in read_graded_slides(slides, 0.5)] == [0.5, 2]


def test_thresholds_are_fitted_by_models_that_never_saw_the_patient(
    tmp_path, table, recipe, cancer_slide, benign_slide, monkeypatch
):
    from acinus.training import pattern_run

    judges, slides = [], tmp_path / "slides.csv"
    monkeypatch.setattr(
        pattern_run, "fit_minimum_focus", lambda _, own, __: judges.extend(own) or MinimumFocus()
    )
    data = table(lambda _, row: {"fold": int(row["patient"].split("-")[1]) % 3})
    slides.write_text(f"path,grade_group,patient\n{cancer_slide},2,phantom-4\n{benign_slide},0,x\n")
    split = {"split.folds": 2, "split.test_fold": 2, "split.validation_share": 0}
    run = tmp_path / "run"
    model = api.train_tiles(data, run, recipe(), settings=split, focus_slides=slides)
    spreads = [api.load_model(own).card.spread_of("patterns") for own in (run / "fold-1", run)]
    assert all(np.array_equal(j.spread.rows, s.rows) for j, s in zip(judges, spreads, strict=True))

    rows, classes = read_csv(run / "predictions.csv"), model.patterns.classes
    assert {row["fold"] for row in rows} == {"0", "1"}
    assert {row["fold"] for row in read_csv(run / "test/predictions.csv")} == {"2"}
    logits = np.log([[float(row[f"p_{name}"]) for name in classes] for row in rows])
    truth = [classes.index(row["label"]) for row in rows]
    best = minimize_scalar(lambda t: log_loss(truth, softmax(logits / t, axis=1)), bounds=(0.5, 10))
    assert [judge.temperature for judge in judges] == [model.patterns.temperature] * 2
    assert model.patterns.temperature == pytest.approx(best.x, rel=0.05)
    tile, plain = [np.full((48, 48, 3), 180, np.uint8)], replace(model.classifier, temperature=None)
    wanted = softmax(np.log(plain(tile, [None])) / model.patterns.temperature, axis=1)
    assert model.classifier(tile, [None]) == pytest.approx(wanted, abs=1e-5)


def test_a_run_from_before_a_setting_existed_resumes_with_its_default(tmp_path):
    from acinus.training.checkpoint import refuse_changes

    old, usual = (
        {"split": {"test_share": 0.2}},
        {"split": {"by_tile": False}, "classes": "prostate"},
    )
    refuse_changes(tmp_path, old, usual | {"split": old["split"] | usual["split"]}, usual)
    with pytest.raises(UsageError, match=r"\(split.by_tile was False, and is now True\)"):
        refuse_changes(tmp_path, old, usual | {"split": old["split"] | {"by_tile": True}}, usual)


def test_a_model_is_not_trained_over(tmp_path, tile_set, recipe):
    folder = shutil.copytree(api.load_model("phantom").folder, tmp_path / "model")
    with pytest.raises(UsageError, match="already holds a model"):
        api.train_tiles(tile_set, folder, recipe())


def test_a_misspelt_setting_or_device_is_named(tmp_path, tile_set, recipe):
    with pytest.raises(UsageError, match=r"network\.windw_px"):
        api.train_tiles(tile_set, tmp_path / "run", recipe("windw_px = 3"))
    with pytest.raises(UsageError, match="no device 'tpu'"):
        api.train_tiles(tile_set, tmp_path / "run", recipe(), device="tpu")


@pytest.mark.parametrize("name", ["phantom-tiles", "starter"])
def test_a_shipped_model_came_from_its_committed_recipe(name):
    recipe, card = checked(TileRecipe, read_recipe(name)), api.load_model(name).card
    assert (card.about, card.patterns.network) == (recipe.about, recipe.network)
    for part in ("schedule", "augmentation", "mixing", "split"):
        stored = card.training.settings.get(part, {})
        assert type(getattr(recipe, part))(**stored) == getattr(recipe, part)


def test_balancing_lifts_rare_classes(tile_set):
    from acinus.training.tile_batches import draw_chances

    samples = api.read_manifest(tile_set).samples
    benign = np.array([sample.label == "benign" for sample in samples])
    shares = [draw_chances(samples, balance)[benign].sum() for balance in (0, 1)]
    assert shares == pytest.approx([benign.mean(), 1 / 4])


def test_a_lone_tile_is_drawn_no_more_often_than_one_of_a_small_slide():
    from acinus.training.tile_batches import draw_chances

    slides = ["lone", *["small"] * 10, *["large"] * 40]
    chances = draw_chances([sample(label="benign", slide=own) for own in slides], 0.5)
    assert chances[[0, 1, 11]] / chances[0] == pytest.approx([1, 1, 0.5])


def test_a_borrowed_stain_hides_a_tiles_own_and_keeps_glass_white(cancer_pixels):
    tile = cancer_pixels[1100:1228, 2300:2428].copy()
    tile[:9] = 255
    other = (255 * (tile / 255) ** [1.4, 0.8, 1.1]).round().astype(np.uint8)
    lent = [in_palette(own, palette_of(tile)) for own in (tile, other)]
    assert np.abs(lent[0].astype(int) - tile).mean() < 1
    before, after = (np.ptp((own - 1.0 * tile).mean(axis=(0, 1))) for own in (other, lent[1]))
    assert after < before / 4
    assert (lent[1][:9] == 255).all()


def test_only_benign_tissue_is_joined_to_a_view_and_never_over_half(tmp_path):
    from acinus.training.tile_batches import TileBatches

    greys, samples = {"benign": 200, "gleason3": 100, "gleason4": 50}, []
    for label, grey in greys.items():
        Image.new("RGB", (32, 32), (grey,) * 3).save(file := tmp_path / f"{label}.png")
        samples.append(Sample(label, file, 1.5, label))
    network = Network(window_px=32, stride_px=32)
    plan = TileRecipe(network=network, augmentation=STILL, mixing={"benign": 1})
    batches = TileBatches(samples, list(greys), Images(network), plan)
    labels, views = batches[batches.draws(np.random.default_rng(0), 1)[0]]
    for label, view in zip(labels.tolist(), views.numpy(), strict=True):
        own = list(greys.values())[label]
        assert set(np.unique(view)) == {own, 200}
        assert (view == own).mean() > 0.47


def test_augmentation_changes_colour_and_keeps_structure(cancer_pixels):
    tile = cancer_pixels[1100:1228, 2300:2428]
    turns = [np.rot90(t, k)[..., 1].ravel() for t in (tile, tile[::-1]) for k in range(4)]
    settings = Augmentation(zoom=0, edges=0, degrade=0)
    views = [augment(tile, 128, settings, np.random.default_rng(seed)) for seed in range(40)]
    likeness = [np.corrcoef(view[..., 1].ravel(), turns)[0, 1:].max() for view in views]
    assert np.mean(np.array(likeness) > 0.9) > 0.3  # the others are turned by odd angles
    assert np.std([view.mean(axis=(0, 1)) for view in views], axis=0).min() > 10
