"""Folds, recipes, backbones and adapting: tiny runs, which prove plumbing and never accuracy."""

import json
import shutil
import sys

import numpy as np
import pytest
from made_data import noise, table
from made_slides import read_csv

import acinus as api
from acinus.errors import LeakError, ModelError, UsageError
from acinus.training.plan import plan_run
from acinus.training.recipe import TileRecipe

pytestmark = pytest.mark.usefixtures("train_extra")

SMALL = {"pretrained": False, "network.window_px": 32, "network.stride_px": 32}
TINY = SMALL | {"network.backbone": "resnet10t", "network.stages": 1, "network.mpp": 3.0}
TINY_VIT = SMALL | {"network.backbone": "test_vit", "schedule.learning_rate": 1e-3}


def test_mosaics_with_their_xml_go_through_tiles_train_and_grade(acinus, tmp_path, mosaics):
    assert acinus("tiles", mosaics, "--out", "tiles", "--exhaustive").returncode == 0
    rows = read_csv(tmp_path / "tiles/tiles.csv")
    truth = read_csv(mosaics / "slides.csv")
    for pattern in (3, 4):
        drawn_mm2 = sum(float(row[f"pattern{pattern}_mm"]) for row in truth) * 0.745
        tiles = sum(row["label"] == f"gleason{pattern}" for row in rows)
        assert 0.75 < tiles * 0.128**2 / drawn_mm2 < 1
    options = [f"--set={name}={json.dumps(value)}" for name, value in TINY.items()]
    done = acinus(
        "train",
        "tiles",
        "tiles",
        "--out",
        "run",
        "--epochs",
        2,
        *options,
        "--set=split.validation_share=0",
    )
    assert done.returncode == 0, done.stderr
    assert "exhaustively annotated" in done.stderr
    assert "exhaustively annotated" in (tmp_path / "run/report.html").read_text("utf-8")
    assert (
        acinus("grade", mosaics / truth[1]["path"], "--out", "g", "--model", "run").returncode == 0
    )
    assert api.Analysis.load(next((tmp_path / "g").glob("*/analysis.json"))).model.name == "run"


def test_cross_validation_scores_each_tile_out_of_fold_and_resumes(tmp_path, tile_set):
    stages, run = [], tmp_path / "run"

    def train(**options):
        def note(stage, done, total):
            stages.append(stage)
            if stages.count("Training model 2 of 3") == 2 and stage.startswith("Training"):
                stages.append(stage)
                raise KeyboardInterrupt

        options = {"split": "2-fold", "epochs": 2, "settings": TINY, "progress": note} | options
        return api.train_tiles(tile_set, run, "biopsy-resnet18", **options)

    with pytest.raises(KeyboardInterrupt):
        train()
    with pytest.raises(UsageError, match=r"split\.folds was 2, and is now None"):
        train(split="80:20")
    first = stages.count("Training model 1 of 3")
    model = train()
    assert stages.count("Training model 1 of 3") == first

    rows = read_csv(run / "predictions.csv")
    assert sorted(row["path"] for row in rows) == sorted(row["path"] for row in read_csv(tile_set))
    own = api.evaluate(run / "fold-1", run / "split.csv", fold=1)
    stored = api.Evaluation.load(run)
    assert own.confusion == stored.folds["1"].confusion
    assert {"cancer_auc", "coarse_accuracy", "qwk"} < set(stored.metrics)
    assert api.evaluate(run).metrics == stored.metrics
    assert model.card.measurements[0].protocol.startswith("Out of fold")
    for source, options in ((run / "fold-1", {"fold": 0}), (run, {})):
        with pytest.raises(LeakError):
            api.evaluate(source, run / "split.csv", **options)
    page = (run / "report.html").read_text("utf-8")
    assert all(text in page for text in ("<h3>Validation", "fold 1", "Each fold"))


def test_histovit_learns_any_classes_from_images_of_any_size(tmp_path, cancer_slide):
    from PIL import Image

    for number in range(24):
        name, tint = [("Benign", (200, 0, 0)), ("In situ", (0, 200, 0)), ("=x", (0, 0, 200))][
            number % 3
        ]
        file = noise(tmp_path / f"in/{name}/{number}.png", (130, 70) if number < 12 else (25, 31))
        with Image.open(file) as image:
            Image.blend(image, Image.new("RGB", image.size, tint), 0.7).save(file)
    settings = TINY_VIT | {"network.cut_px": 32, "schedule.batch_size": 8}
    model = api.train_tiles(tmp_path / "in", tmp_path / "run", "histovit", settings=settings)
    assert model.patterns.classes == ("=x", "benign", "In situ")
    rows = read_csv(tmp_path / "run/split.csv")
    assert (len(rows), len({(row["path"], row["split"]) for row in rows})) == (12 * 8 + 12, 24)
    found = api.evaluate(tmp_path / "run")
    assert (found.metrics["accuracy"].value, "cancer_auc" in found.metrics) == (1, False)
    shutil.copytree(tmp_path / "in", tmp_path / "renamed")
    with pytest.raises(LeakError):
        api.evaluate(model, tmp_path / "renamed")
    assert api.evaluate(model, tmp_path / "renamed", skip_seen=True).metrics["accuracy"].value == 1
    with pytest.raises(ModelError, match="cannot grade prostate"):
        api.analyse(cancer_slide, model)


def test_a_vit_trained_on_prostate_tiles_grades_in_both_runners(tmp_path, tile_set, cancer_slide):
    settings = TINY_VIT | {"schedule.batch_size": 16}
    model = api.train_tiles(tile_set, tmp_path / "run", "histovit", settings=settings, epochs=2)
    assert model.patterns.network.mpp == 160 / 32
    onnx, torch = (
        api.analyse(cancer_slide, api.load_model(model.folder, r)) for r in ("onnx", "torch")
    )
    assert len(onnx.cells.scored) > 50
    assert np.allclose(onnx.cells.scored, torch.cells.scored, atol=2e-3)


def test_adapting_starts_from_the_model_and_inherits_what_it_has_seen(tmp_path, tile_set, caplog):
    rows = [row | {"path": str(tile_set.parent / row["path"])} for row in read_csv(tile_set)]
    rows = [row for row in rows if row["label"] != "gleason3"]
    known = [
        row | {"patient": "phantom-1000"} if row["patient"] == "phantom-4" else row for row in rows
    ]
    data, parent = table(tmp_path / "t.csv", known), api.load_model("phantom-tiles")
    model = api.train_tiles(data, tmp_path / "run", start_from="phantom-tiles", epochs=1)
    assert model.patterns.classes == ("benign", "gleason4", "gleason5")
    assert "no gleason3, so the new model will no longer find it" in caplog.text
    assert "too few for sound intervals" in caplog.text
    assert (model.patterns.network, model.card.about.synthetic) == (parent.patterns.network, True)
    assert [(a.name, a.sha256) for a in model.card.training.ancestors] == [
        ("phantom-tiles", parent.sha256)
    ]
    assert set(model.card.training.seen_ids) > set(parent.card.training.seen_ids)
    sides = {
        r["split"] for r in read_csv(tmp_path / "run/split.csv") if r["patient"] == "phantom-1000"
    }
    assert sides == {"train"}
    protocol = api.Evaluation.load(tmp_path / "run/before").protocol
    assert (protocol.predictions, protocol.recipe) == (
        "phantom-tiles",
        parent.card.training.settings,
    )
    # Four steps from random weights would not get here.
    before, after = api.compare([tmp_path / "run/before", tmp_path / "run"]).runs
    assert min(before.metrics["accuracy"].value, after.metrics["accuracy"].value) > 0.85


def test_a_model_adapted_from_the_starter_keeps_its_licence_and_network():
    starter = api.load_model("starter")
    plan = plan_run(TileRecipe, None, starter, None, None, {"about.licence": "MIT"})
    assert "non-commercial" in plan.about.licence
    assert plan.about.credits == starter.card.about.credits
    with pytest.raises(UsageError, match="--from keeps a model's network"):
        plan_run(TileRecipe, "biopsy-resnet18", starter, None, None, {})


def test_another_backbone_is_whole_and_a_transformer_learns_gently():
    plans = [
        plan_run(TileRecipe, None, None, name, None, {})
        for name in ("timm/resnet34", "vit_tiny_patch16_224")
    ]
    found = [(p.network.backbone, p.network.stages, p.schedule.learning_rate) for p in plans]
    assert found == [("resnet34", None, 3e-3), ("vit_tiny_patch16_224", None, 1e-4)]


def test_the_papers_input_scaling():
    import torch

    from acinus.models.networks import build_classifier

    tiles = torch.randint(40, 200, (2, 32, 32, 3), dtype=torch.uint8)
    for recipe in ("biopsy-resnet18", "histovit"):
        network = build_classifier(
            plan_run(TileRecipe, recipe, None, None, None, TINY_VIT).network, 2
        )
        seen = []
        network.backbone.register_forward_pre_hook(
            lambda _, given, seen=seen: seen.append(given[0])
        )
        network(tiles)
        expected = tiles / 255
        if recipe == "biopsy-resnet18":
            expected = torch.stack([(t - t.mean()) / t.std(correction=0) for t in expected])
        assert torch.allclose(seen[0].permute(0, 2, 3, 1), expected, atol=1e-5)


def test_histovit_shows_each_tile_once_an_epoch_and_unchanged(tile_set):
    import torch

    from acinus.datasets.images import Images
    from acinus.training.tile_batches import TileBatches

    plan = plan_run(
        TileRecipe, "histovit", None, None, None, {"schedule.epochs": 1, "schedule.batch_size": 8}
    )
    samples, images = api.read_manifest(tile_set).samples[:24], Images(plan.network)
    batches = TileBatches(samples, sorted({s.label for s in samples}), images, plan)
    draws = batches.draws(np.random.default_rng(0), batches.per_epoch)
    shown = [
        view.numpy().tobytes()
        for _, views in batches.stream(iter(draws), torch.device("cpu"))
        for view in views
    ]
    assert sorted(shown) == sorted(images.load(sample).tobytes() for sample in samples)


@pytest.mark.filterwarnings("ignore:.*pin_memory")
def test_a_gpus_worker_processes_make_the_same_batches_from_any_step(tmp_path, cancer_slide):
    import torch

    from acinus.datasets.images import Images
    from acinus.training.tile_batches import TileBatches

    plan = plan_run(
        TileRecipe, None, None, None, None, {"schedule.epochs": 3, "schedule.batch_size": 4}
    )
    rows = [
        {"path": str(cancer_slide), "x": 200 * n, "y": 1100, "side_px": 200} for n in range(8, 18)
    ]
    samples = api.read_manifest(table(tmp_path / "t.csv", rows)).samples
    batches = TileBatches(samples, ["None"], Images(plan.network), plan)
    batches.unpicklable = sys.platform == "linux" and (lambda: "forked workers need no copy")
    draws = batches.draws(np.random.default_rng(0), 9)
    here = list(batches.stream(iter(draws), torch.device("cpu")))
    there = list(batches.stream(iter(draws[4:]), torch.device("cuda")))
    assert (len(here), len(there)) == (9, 5)
    assert all(torch.equal(a[1], b[1]) for a, b in zip(here[4:], there, strict=True))


def test_a_backbone_that_cannot_be_stored_is_refused_before_training(
    tmp_path, tile_set, monkeypatch
):
    from acinus.models import networks, weights

    networks._pixel_graph.cache_clear()
    monkeypatch.setattr(weights, "MAX_WEIGHTS", 1000)
    with pytest.raises(ModelError, match="test_vit is over the limit"):
        api.train_tiles(tile_set, tmp_path / "run", "histovit", settings=TINY_VIT)
    assert not (tmp_path / "run/history.csv").exists()
