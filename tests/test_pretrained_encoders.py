"""An encoder from `train dino` in all its uses, on phantoms: plumbing, and never accuracy."""

import argparse
import shutil

import made_sets
import numpy as np
import pytest
from made_data import noise, table
from made_slides import damage_tile, read_csv, write_tiff
from sklearn.metrics import balanced_accuracy_score
from typer.testing import CliRunner

import acinus as api
from acinus.cli.app import app
from acinus.datasets.phantom.cohort import write_phantoms
from acinus.datasets.seen import Seen
from acinus.errors import DataError, LeakError, ModelError, TableError, TrainingError, UsageError

pytestmark = pytest.mark.usefixtures("train_extra")
TINY = {"network.depth": 1, "network.window_px": 64, "network.mpp": 3.0, "network.haar_levels": 1}
TINY |= {"network.haar_bands": "all", "crops.local_px": 32, "crops.local_count": 1}
TINY |= {"dino.hidden": 16, "dino.outputs": 64, "schedule.batch_size": 16}


def command(*words):
    done = CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return done.output


@pytest.fixture(autouse=True)
def ordinary_memory(monkeypatch):
    monkeypatch.setattr("acinus.allocator.platform.libc_ver", lambda: ("", ""))


@pytest.fixture(scope="module")
def slides(tmp_path_factory):
    return write_phantoms(tmp_path_factory.mktemp("lab"), map(made_sets.small_phantom, range(16)))


@pytest.fixture(scope="module")
def run(train_extra, slides):
    shares = {"split.test_share": 0.25, "split.validation_share": 0.25, "about.licence": "MIT"}
    shares |= {"about.credits": ["Drawn"], "about.limits": ["The encoder is a toy.", "Own"]}
    out = slides.parent.with_name("encoder")
    return api.train_dino(
        slides, out, backbone="test_vit", epochs=2, knn=slides, settings=TINY | shares
    )


def sides_of(model):
    rows = read_csv(model.folder / "split.csv")
    return {side: {r["patient"] for r in rows if r["split"] == side} for side in ("train", "test")}


def backbone_of(weights):
    import onnx

    tensors = onnx.load_from_string(weights).graph.initializer
    own = (t for t in tensors if t.name.startswith("classifier.backbone."))
    return {t.name.replace(".model.", "."): t.raw_data for t in own}


def test_a_run_holds_its_teacher_for_both_runners_and_its_curves(run, cancer_pixels, browser):
    import torch
    from safetensors.torch import load_file

    from acinus.models.features import Embedding
    from acinus.nets.tile_classifier import TileEncoder

    encoder, prefix = run.card.encoder, "network/teacher.encoder."
    state = load_file(run.folder / "checkpoint.safetensors")
    teacher = TileEncoder(encoder.network).eval()
    teacher.load_state_dict({k.removeprefix(prefix): v for k, v in state.items() if prefix in k})
    tiles = [cancer_pixels[900:1092:3, x : x + 192 : 3] for x in (1500, 2000, 2500)]
    embedding = Embedding(encoder=encoder, tile_px=64, mpp=3, stain="none")
    found = run.embedder(embedding)(tiles, [None] * 3)
    assert np.allclose(found, teacher(torch.tensor(np.array(tiles))).detach(), atol=0.01)

    history = read_csv(run.folder / "history.csv")
    assert len(history) == 2
    assert all(0 < float(row["teacher_entropy"]) < np.log(64) for row in history)
    assert all(0 < float(row["knn_accuracy"]) <= 1 for row in history)
    page = browser.new_page()
    page.goto((run.folder / "report.html").as_uri())
    assert page.locator("figure polyline").count() == 6
    assert "behind 1 Haar level (all)" in command("model", "show", run.folder)


def test_what_cannot_use_an_encoder_says_what_can(run, slides, cancer_slide, tmp_path):
    for attempt, message in (
        (lambda: api.analyse(cancer_slide, run), "is an encoder"),
        (lambda: api.evaluate(run.folder, slides), "is an encoder"),
        (lambda: api.build_model([run, "starter"], out=tmp_path), "holds a copy"),
        (lambda: api.train_tiles(slides, tmp_path, start_from=run), "name it as --backbone"),
        (lambda: api.train_tiles(slides, tmp_path, backbone="starter"), "adapt it with --from"),
        (lambda: api.train_tiles(slides, tmp_path, backbone="phikon"), "cannot be built into"),
        (lambda: api.train_tiles(slides, tmp_path, backbone="runs/typo"), "no such run or file"),
        (lambda: api.probe(slides, run, split="0-fold", size=64, tile_mpp=3), "split.folds"),
    ):
        with pytest.raises(UsageError, match=message):
            attempt()


def test_a_grader_on_its_features_is_scored_only_on_what_it_never_met(run, slides, tmp_path):
    embedded = api.embed(slides, tmp_path / "features", run.folder)
    assert (embedded.embedding.tile_px, embedded.embedding.mpp) == (64, 3)
    small = {"aggregator.width": 8, "aggregator.attention_width": 4}
    options = {"epochs": 1, "seeds": 1, "aggregator": "abmil", "settings": small}
    grader = api.train_grader(tmp_path / "features", tmp_path / "grader", **options)
    assert len(sides_of(grader)["test"]) >= 2
    assert not sides_of(grader)["test"] & sides_of(run)["train"]
    assert grader.card.licences["encoder encoder"] == "MIT"
    assert grader.card.about.credits == ("Drawn",)
    assert [own.sha256 for own in grader.card.training.ancestors] == [run.sha256]
    assert "Own" not in grader.card.about.limits
    assert "The encoder is a toy." in api.Evaluation.load(grader.folder).protocol.cautions
    assert grader.card.embeddings[0].encoder.file in grader.card.files  # so no PyTorch is needed
    assert api.analyse(embedded.slides[0].file, grader).grade_group in range(6)

    met = [s for s in embedded.slides if s.slide in sides_of(run)["train"]]
    rows = [{"path": s.file, "grade_group": s.grade_group} for s in met]
    data = [table(tmp_path / "met.csv", rows), tmp_path / "features"]
    with pytest.raises(LeakError):
        api.evaluate(grader.folder, data[0], features=data[1:])
    with pytest.raises(TableError, match=r"pretrained on\. --allow-pretrained"):
        api.train_grader(data, tmp_path / "leak", **options)
    leaking = api.train_grader(data, tmp_path / "leak", allow_pretrained=True, **options)
    assert "LEAK" in api.Evaluation.load(leaking.folder).protocol.split


def test_a_decoder_learns_on_the_frozen_encoder(run, slides, tmp_path):
    settings = {"network.window_px": 64, "network.stride_px": 64, "network.decoder": [32, 16]}
    settings |= {"schedule.batch_size": 8, "augmentation.stain": 0, "schedule.learning_rate": 0.01}
    options = {"backbone": run.folder, "split": run.folder, "settings": settings}
    model = api.train_segmenter(slides, tmp_path, "frozen", epochs=12, **options)
    ours, theirs = (
        backbone_of(model.weights("patterns.onnx")),
        backbone_of(run.weights(run.card.encoder.file)),
    )
    assert len(ours) > 10
    assert ours.items() <= theirs.items()
    assert (model.patterns.network.mpp, model.patterns.network.haar_bands) == (3, "all")
    assert sides_of(model)["test"] == sides_of(run)["test"]
    metrics = api.Evaluation.load(tmp_path).metrics
    assert metrics["mean_dice"].value > 0.4
    assert 0 < metrics["mse"].value < 0.15  # an even guess among four classes has 3 / 16
    losses = [float(row["loss"]) for row in read_csv(tmp_path / "history.csv")]
    assert losses[-1] < losses[0] - 0.1


def test_a_classifier_and_a_further_pretraining_start_from_it(run, tile_set, tmp_path):
    import torch

    from acinus.training.backbone_start import find_start
    from acinus.training.dino_recipe import DinoRecipe
    from acinus.training.dino_task import build_dino
    from acinus.training.plan import plan_run

    command("train", "tiles", tile_set, "--out", tmp_path, "--encoder", run.folder, "--epochs", 1)
    model = api.load_model(tmp_path)
    assert model.patterns.network.model_copy(update={"stride_px": 64}) == run.card.encoder.network
    assert set(run.card.training.seen_ids) <= set(model.card.training.seen_ids)
    assert model.card.training.ancestors[-1].sha256 == run.sha256
    ours, theirs = (
        backbone_of(model.weights("patterns.onnx")),
        backbone_of(run.weights(run.card.encoder.file)),
    )
    name = "classifier.backbone.blocks.0.mlp.fc1.weight:float16"
    assert (
        0
        < np.abs(np.frombuffer(ours[name], "f2") - np.frombuffer(theirs[name], "f2")).max()
        < 0.005
    )

    start = find_start(run.folder, None)
    further = build_dino(plan_run(DinoRecipe, None, run), start.weights).teacher.encoder.backbone
    assert all(torch.equal(own, start.weights.state[k]) for k, own in further.state_dict().items())
    again = plan_run(DinoRecipe, None, None, str(run.folder), start=start)
    assert again.network == run.card.encoder.network
    (recipe := tmp_path / "recipe.toml").write_text("network.haar_levels = 2")
    with pytest.raises(UsageError, match="haar_levels is 2, and encoder has 1"):
        api.train_dino(tile_set, tmp_path / "a", recipe, backbone=run.folder)


def test_a_run_goes_on_with_what_it_has_met_and_leaves_out_glass(run, slides, tmp_path):
    from PIL import Image

    met = [slides.with_name(f"{patient}.tiff") for patient in sides_of(run)["train"]]
    rows = [{"path": noise(tmp_path / f"{n}.png"), "mpp": 3} for n in range(3)]
    rows += [{"path": file, "mpp": ""} for file in met]
    rows += [{"path": tmp_path / "glass.png", "mpp": 3}]
    Image.new("RGB", (64, 64), "white").save(rows[-1]["path"])
    rows = [
        row | {"patient": row["path"].stem if n > 2 else met[0].stem} for n, row in enumerate(rows)
    ]
    data = table(tmp_path / "data.csv", rows)
    with pytest.raises(DataError, match=r"(?s)of --knn.*--knn-mpp"):
        labelled = [{"path": row["path"], "label": row["path"].stem} for row in rows[:3]]
        api.train_dino(
            data, tmp_path / "a", start_from=run, knn=table(tmp_path / "k.csv", labelled)
        )
    model = api.train_dino(data, tmp_path / "a", start_from=run, epochs=1)
    assert [row["split"] for row in read_csv(model.folder / "split.csv")] == ["train"] * (
        len(rows) - 1
    )
    assert "No tissue, so no tiles: 1 sample." in model.card.training.cautions


def test_probes_share_their_unseen_tiles_and_equal_their_predictions(
    run, slides, tmp_path, browser
):
    hostile = shutil.copytree(run.folder, tmp_path / "<b>[red]run")
    encoders = [f"random:{run.folder}", hostile]
    words = "probe", "--seeds", 2, slides, "--encoder", *encoders, "--out", tmp_path / "out"
    printed = command(*words, "--size", 64, "--tile-mpp", 3)
    assert printed.count("k-NN") == 2
    found = api.Probes.model_validate_json((tmp_path / "out/probe.json").read_bytes())
    assert "encoder: The encoder is a toy." in found.cautions
    assert [row.probe for row in found.rows] == ["linear", "linear", "knn", "knn"]
    for first, second in (found.rows[:2], found.rows[2:]):
        tables = [
            read_csv(tmp_path / f"out/predictions/2-{first.probe}-seed{n}.csv") for n in (0, 1)
        ]
        scores = [
            balanced_accuracy_score(
                *([row[name] for row in rows] for name in ("label", "prediction"))
            )
            for rows in tables
        ]
        name = "balanced_accuracy"
        assert second.metrics[name].value == pytest.approx(np.mean(scores), abs=1e-5)
        assert second.spread[name] == pytest.approx(np.std(scores, ddof=1), abs=1e-5)
        gain = second.metrics[name].value - first.metrics[name].value
        assert second.differences[name].value == pytest.approx(gain, abs=1e-5)
        assert not {row["slide"] for row in tables[0]} & sides_of(run)["train"]
    page = browser.new_page()
    page.goto((tmp_path / "out/probe.html").as_uri())
    assert "<b>[red]run" in page.inner_text("tbody")
    (tmp_path / "probe.html").write_text("mine")
    with pytest.raises(UsageError, match="not an earlier result"):
        api.probe(slides, run, tmp_path)


def test_a_probed_encoder_sees_no_more_than_the_tile(run, tmp_path, cancer_pixels):
    from PIL import Image

    from acinus.datasets.manifest import Sample, Square
    from acinus.progress import silent
    from acinus.training.probe_features import candidate, tile_features

    slide = write_tiff(tmp_path / "a.tiff", cancer_pixels)
    with api.open_slide(slide) as opened:
        Image.fromarray(opened.read(2000, 900, 40, 40)).save(image := tmp_path / "a.png")
    samples = [Sample("a", slide, 3.0, square=Square(2000, 900, 40)), Sample("b", image, 3.0)]
    (square, alone), _ = tile_features(candidate(run), samples, [], "cpu", False, None, silent)
    assert np.allclose(square, alone, atol=1e-4)


def test_the_probes_equal_their_definitions():
    from sklearn.linear_model import LogisticRegression
    from sklearn.preprocessing import StandardScaler

    from acinus.training.probes import fit_probes, knn_probe, linear_probe

    rng = np.random.default_rng(0)
    truth, groups = rng.choice([0, 2], 300), np.arange(300) // 10
    features = 5 + rng.normal(size=(300, 6)) + truth[:, None] * np.eye(6)[0]
    train, test = np.arange(200), np.arange(200, 300)
    centred = features - features[train].mean(axis=0)
    unit = centred / np.linalg.norm(centred, axis=1, keepdims=True)
    cosines = unit[test] @ unit[train].T
    votes = (
        np.exp(cosines / 0.07) * (cosines >= np.sort(cosines)[:, [-20]]) @ np.eye(3)[truth[train]]
    )
    assert np.allclose(
        knn_probe(features, truth, train, test, 3), votes / votes.sum(axis=1)[:, None]
    )
    scaled = StandardScaler().fit(features[train]).transform(features)
    wanted = (
        LogisticRegression(alpha=100).fit(scaled[train], truth[train]).predict_proba(scaled[test])
    )
    assert np.allclose(linear_probe(features, truth, train, test[:0], test, 3)[:, ::2], wanted)

    # The scored tiles' labels change nothing, and the seed does.
    other = np.where(np.arange(300) < 200, truth, 1)
    one, same, reseeded = (
        fit_probes(features, labels, groups, [(train, test)], 3, seed)
        for labels, seed in ((truth, 0), (other, 0), (truth, 1))
    )
    assert all(np.array_equal(one[name], same[name]) for name in one)
    assert not any(np.allclose(one[name], reseeded[name]) for name in one)


def test_tiles_that_are_all_alike_collapse_and_leave_no_model(tmp_path):
    from PIL import Image

    stripes = np.tile(np.arange(64, dtype="u1")[:, None, None], (1, 64, 3))
    for number in range(4):
        Image.fromarray(stripes).save(tmp_path / f"{number}.png")
    settings = TINY | {"collapse_steps": 3, "schedule.warmup_epochs": 0, "crops.colour": 0}
    settings |= {"crops.global_scale": [1, 1], "crops.turns": False, "crops.blur": False}
    options = {"epochs": 6, "mpp": 3}
    for _ in range(2):
        with pytest.raises(TrainingError, match="collapsed: for 3 epochs"):
            api.train_dino(
                sorted(tmp_path.glob("*.png")), tmp_path / "run", settings=settings, **options
            )
    assert "Training has collapsed" in (tmp_path / "run/report.html").read_text("utf-8")
    assert not (tmp_path / "run/model.json").exists()
    settings |= {"collapse_steps": 0}
    model = api.train_dino(
        sorted(tmp_path.glob("*.png")), tmp_path / "run", settings=settings, **options
    )
    assert "learnt little" in model.card.about.cautions[0]


def test_slides_squares_and_images_all_give_tiles_and_damage_is_passed_over(
    tmp_path, benign_pixels
):
    from acinus.datasets.faults import settle
    from acinus.datasets.images import Images, rule_for
    from acinus.datasets.slide_labels import Tiling
    from acinus.datasets.unlabelled import TileList, find_tiles
    from acinus.progress import silent
    from acinus.training.dino_recipe import DinoRecipe
    from acinus.training.dino_task import DinoBatches
    from acinus.training.plan import plan_run

    plan = plan_run(
        DinoRecipe, None, changes=TINY | {"network.mpp": 1.0, "network.stain": "macenko"}
    )
    slide = write_tiff(tmp_path / "a.tiff", benign_pixels, factors=(1, 4), compression="jpeg")
    damage_tile(slide, 2100, 1000)
    rows = [{"path": slide, "label": "a class of its own", "mask": "gone.png"}]
    rows += [{"path": shutil.copy(slide, tmp_path / "b.tiff"), "x": 1500, "y": 900, "side_px": 64}]
    rows += [{"path": noise(tmp_path / "c.png", (130, 190)), "mpp": 1}]
    columns = dict.fromkeys(("path", "label", "mask", "x", "y", "side_px", "mpp"), "")

    def found(rows):
        manifest = api.read_manifest(table(tmp_path / "t.csv", [columns | row for row in rows]))
        rule = rule_for(plan.network, Tiling(min_tissue=0.5), None)
        tissue = find_tiles(manifest, Images(plan.network), rule, tmp_path, silent)
        return TileList(settle(tissue.manifest, False).samples, tissue.places)

    tiles = found(rows)
    counts = {s.file.name: (tiles.rows[:, 0] == n).sum() for n, s in enumerate(tiles.sources)}
    assert counts == {"a.tiff": pytest.approx(3 / 0.064**2, rel=0.08), "b.tiff": 1, "c.png": 6}
    assert Seen.in_samples(tiles.sources[1:2]).among(tiles.sources) == [False, True, True]
    batches = DinoBatches(tiles, Images(plan.network), plan)
    draws = batches.draws(np.random.default_rng(0), batches.per_epoch)
    assert set(draws[..., 0].ravel()) == set(range(len(tiles)))
    damaged = np.flatnonzero((abs(tiles.rows[:, 1:3] - (2100, 1000)) < 64).all(axis=1))
    _, pixels, stains = batches[np.column_stack([damaged, damaged])]
    assert (pixels.float().std(dim=(1, 2)) > 1).all()
    assert stains.shape == (len(damaged), 3, 3)
    with pytest.raises(DataError, match="outside the slide"):
        found([*rows, rows[1] | {"x": 90_000}])


@pytest.mark.parametrize(
    "architecture", ["xcit_nano_12_p8_224", "vit_tiny_patch16_224", "resnet18"]
)
def test_an_original_checkpoint_is_an_encoder_and_a_backbone(tmp_path, architecture, cancer_pixels):
    import timm
    import torch
    from test_encoders import IMAGENET, features_of, loaded, scaled

    from acinus.nets.tile_classifier import TileEncoder
    from acinus.training.backbone_start import find_start
    from acinus.training.plan import plan_run
    from acinus.training.recipe import TileRecipe

    theirs = timm.create_model(architecture, num_classes=0).eval()
    state = theirs.state_dict()
    if "xcit" in architecture:  # as its authors' code names and joins these
        state = {name.replace("pos_embed.", "pos_embeder."): own for name, own in state.items()}
        for block in (f"cls_attn_blocks.{n}.attn" for n in (0, 1)):
            for kind in ("weight", "bias"):
                parts = [state.pop(f"{block}.{own}.{kind}") for own in "qkv"]
                state[f"{block}.qkv.{kind}"] = torch.cat(parts)
    teacher = {f"module.backbone.{name}": own for name, own in state.items()}
    checkpoint = {
        "student": {name: own * 0 for name, own in teacher.items()},
        "teacher": teacher | {"module.head.last_layer.weight_g": torch.ones(4, 1)},
        "optimizer": {"param_groups": [{"lr": np.float64(1e-4)}]},
        "args": argparse.Namespace(arch=architecture),
    }
    torch.save(checkpoint, file := tmp_path / "checkpoint.pth")
    tile = cancer_pixels[None, 900:1124, 2000:2224].copy()
    wanted = theirs(scaled(tile, IMAGENET)).detach()
    assert np.allclose(features_of(loaded(str(file))[1], tile), wanted, atol=1e-4)
    start = find_start(file, None)
    network = plan_run(TileRecipe, None, None, str(file), start=start).network
    assert (network.backbone, network.window_px, network.mpp) == (architecture, 224, 0.5)
    found = TileEncoder(network, start.weights).eval()(torch.tensor(tile))
    assert torch.allclose(found, wanted, atol=1e-4)


def test_a_checkpoint_that_would_run_code_or_lacks_weights_is_refused(tmp_path):
    import timm
    import torch
    from test_encoders import loaded

    class Hostile:
        def __reduce__(self):
            return (tmp_path / "ran").mkdir, ()

    state = timm.create_model("resnet18", num_classes=0).state_dict()
    del state["bn1.bias"]
    for content, message in (
        (Hostile(), "more than weights"),
        ({"model": [1]}, "no XCiT"),
        (state, "bn1.bias"),
    ):
        torch.save(content, tmp_path / "w.pth")
        with pytest.raises(ModelError, match=message):
            loaded(str(tmp_path / "w.pth"))
    assert not (tmp_path / "ran").exists()
