"""Label maps, U-Nets and the figures of masks. Drawn tissue proves plumbing, never accuracy."""

import made_sets
import numpy as np
import pytest
import tifffile
from made_data import noise, table
from PIL import Image
from sklearn.metrics import f1_score, mean_squared_error

import acinus as api
from acinus.datasets.images import Images
from acinus.datasets.label_maps import UNKNOWN
from acinus.datasets.mask_tiles import MaskRule, cut_masks
from acinus.datasets.phantom.cases import random_phantom
from acinus.datasets.phantom.cohort import write_phantoms
from acinus.datasets.pixel_labels import codes_of
from acinus.errors import DataError, TableError
from acinus.evaluation.intervals import estimates
from acinus.evaluation.mask_scores import scored_masks
from acinus.models.classifier import Classifier
from acinus.models.patterns_part import Network
from acinus.progress import silent
from acinus.training.recipe import SegmenterRecipe

NETWORK = Network(decoder=(8,), mpp=2, window_px=96, stride_px=64)
CLASSES = ("benign", "gleason3", "gleason4", "gleason5")
TINY = {
    "pretrained": False,
    "network.backbone": "resnet10t",
    "network.stages": 2,
    "network.decoder": [8],
    "network.window_px": 96,
    "network.stride_px": 64,
    "schedule.batch_size": 8,
    "schedule.learning_rate": 0.005,
}


def cut(data, exhaustive=False, class_map=(), mpp=None):
    rule = MaskRule(network=NETWORK, exhaustive=exhaustive, class_map=dict(class_map))
    manifest, tiles = cut_masks(
        api.read_manifest(data, mpp=mpp), Images(NETWORK), rule, None, silent
    )
    return manifest, [tile for own in tiles.values() for tile in own], tiles


def values_of(tile, side):
    return tile.labels.values(codes_of(tile.labels.shares, CLASSES), (side, side))


def pairs(folder, masks):
    (folder / "masks").mkdir(parents=True)
    for name, mask in enumerate(masks):
        noise(folder / f"images/{name}.png", mask.shape[1::-1])
        Image.fromarray(mask).save(folder / f"masks/{name}.png")
    return folder


def test_outlines_and_pandas_masks_give_each_window_its_true_labels(unseen_phantoms, tmp_path):
    drawn = table(
        tmp_path / "t.csv", [{"path": str(unseen_phantoms.with_name("phantom-7001.tiff"))}]
    )
    panda = made_sets.write_panda(tmp_path / "panda", 4)
    for data, phantom in ((drawn, random_phantom(7001)), (panda, made_sets.small_phantom(3))):
        tiles = [*cut(data)[2].values()][-1]
        truth = np.array([UNKNOWN, 0, 1, 2, 2, 3])[phantom.truth(2)]
        for tile in tiles:
            left, top = (start // 2 - NETWORK.halo_px for start in tile.sample.square[:2])
            assert (values_of(tile, 96) == truth[top : top + 96, left : left + 96]).mean() > 0.96
        assert len(tiles) > 20


def test_grey_jpeg_masks_are_read_by_their_tiles_labels(tmp_path):
    seeds = (101, 103, 102, 106)
    exact, lossy = (
        cut(made_sets.write_sicap(tmp_path / name, seeds, grey))
        for name, grey in (("png", None), ("jpeg", (200, 50, 120)))
    )
    assert "gleason3 200, gleason4 50, gleason5 120" in lossy[0].notes[0]
    for ours, true in zip(
        *([values_of(t, 256) for t in own[1]] for own in (lossy, exact)), strict=True
    ):
        known = ours != UNKNOWN
        assert known.mean() > 0.95
        assert (ours[known] == true[known]).mean() > 0.9995


def test_masks_that_contradict_their_tiles_are_refused(tmp_path):
    folder = made_sets.write_sicap(tmp_path, (102, 101, 106), None)
    with pytest.raises(DataError, match="disagree with their tiles' labels"):
        cut(folder, class_map={"4": "gleason5"})


def test_a_green_mask_is_never_taken_for_an_empty_one(tmp_path):
    green, red = np.zeros((2, 64, 64, 3), np.uint8)
    green[:32, :, 1] = red[:16, :, 0] = 255
    folder = pairs(tmp_path, [green, red])
    causes = [fault.cause for fault in cut(folder, True, mpp=2)[0].faults]
    assert "values green" in causes[0]
    assert "255 (red)" in causes[1]
    tiles = cut(folder, False, {"#00FF00": "benign", "red": "G4"}, mpp=2)[1]
    assert [tile.labels.shares for tile in tiles] == [{"benign": 0.5}, {"gleason4": 0.25}]


def test_dice_and_mse_equal_scikit_learns_over_the_known_pixels(tmp_path):
    rng = np.random.default_rng(0)
    masks = [
        rng.choice([0, 1, 3, 4], size).astype("u1") for size in [(64, 64), (100, 150), (30, 9)]
    ]
    manifest, _, tiles = cut(pairs(tmp_path, masks), class_map={"1": "benign"}, mpp=2)

    def from_colours(pixels):
        found = np.concatenate([pixels, pixels[..., :1] // 2], axis=-1) + 1.0
        return (found / found.sum(axis=-1, keepdims=True)).astype("f4")

    def run(inputs):
        return {"probabilities": from_colours(inputs["tiles"]).transpose(0, 3, 1, 2)}

    classifier = Classifier(NETWORK, CLASSES, run)
    found = estimates(
        scored_masks(classifier, Images(NETWORK), manifest.samples, tiles, CLASSES), 0, 0
    )
    images = [np.array(Image.open(sample.file)) for sample in manifest.samples]
    given = np.concatenate([from_colours(i)[m > 0] for i, m in zip(images, masks, strict=True)])
    truth = np.concatenate([np.maximum(0, m[m > 0].astype(int) - 2) for m in masks])
    dice = f1_score(truth, given.argmax(axis=1), average=None, labels=range(3))
    assert [found[f"dice[{name}]"].value for name in CLASSES] == pytest.approx(
        [*dice, None], abs=1e-5
    )
    assert found["mean_dice"].value == pytest.approx(dice.mean(), abs=1e-5)
    assert found["pattern_dice"].value == pytest.approx(dice[1:].mean(), abs=1e-5)
    assert found["mse"].value == pytest.approx(
        mean_squared_error(np.eye(4)[truth], given), abs=1e-5
    )


def test_unknown_pixels_add_nothing_to_the_loss(train_extra):
    import torch

    from acinus.training.mask_task import segmentation_loss

    logits = torch.randn(2, 3, 8, 8, requires_grad=True)
    labels = torch.randint(3, (2, 16, 16), dtype=torch.uint8)
    labels[0, :8] = UNKNOWN
    segmentation_loss(logits, labels).backward()
    assert not logits.grad[0, :, :4].any()
    assert logits.grad[0, :, 4:].all()
    assert segmentation_loss(logits, torch.full_like(labels, UNKNOWN)) == 0


def test_the_quota_puts_a_rare_class_into_every_batch(train_extra, tmp_path):
    import torch

    from acinus.training.mask_task import MaskBatches

    masks = [np.zeros((96, 96), np.uint8) for _ in range(40)] + [np.zeros((400, 300), np.uint8)]
    masks[-1][330:370, 20:60] = 5
    tiles, shares = cut(pairs(tmp_path, masks), True, mpp=2)[1], []
    for quota in (0.125, 0):
        recipe = SegmenterRecipe(
            network=NETWORK, quota=quota, schedule={"epochs": 3, "batch_size": 8}
        )
        batches = MaskBatches(tiles, CLASSES, Images(NETWORK, 2**24), recipe)
        stream = batches.stream(
            iter(batches.draws(np.random.default_rng(0), 20)), torch.device("cpu")
        )
        shares.append(np.mean([(labels == 3).any() for labels, _ in stream]))
    assert shares[0] == 1
    assert shares[1] < 0.4


def test_a_unet_learns_from_outlines_and_grades(train_extra, tmp_path, cancer_slide):
    slides = write_phantoms(tmp_path / "slides", map(made_sets.small_phantom, range(16)))
    settings = TINY | {"split.validation_share": 0, "augmentation.stain": 0}
    model = api.train_segmenter(slides, tmp_path / "run", epochs=3, settings=settings)
    found = api.Evaluation.load(model.folder)
    assert found.metrics["mean_dice"].value > 0.8
    assert api.evaluate(model.folder).metrics == found.metrics
    assert api.compare([model.folder] * 2).runs[1].differences["mean_dice"].value == 0
    assert "<img" in (model.folder / "report.html").read_text("utf-8")
    analysis = api.analyse(cancer_slide, model)
    assert (model.patterns.mode, analysis.status) == ("dense", "graded")
    assert analysis.unfamiliar.share < 0.5


def test_the_gland_masks_of_rings_are_read_with_any_classes(train_extra, data, tmp_path):
    names = {"black": "background", "green": "gland", "red": "tumour"}
    options = {"class_map": names, "epochs": 1, "settings": TINY | {"network.mpp": "fit"}}
    with pytest.raises(TableError, match="classes=any"):
        api.train_segmenter(data / "rings", tmp_path / "run", **options)
    tiles = cut(data / "rings", class_map=names, mpp=1)[1]
    assert len(tiles) == 18
    assert tiles[3].labels.shares["gland"] == pytest.approx(196_225 / 512**2, abs=0.005)


@pytest.mark.parametrize(
    "kind", ["u2.tif", "i8.tif", "f4.tif", "u2.png", "palette", "1-bit", "rgba"]
)
def test_a_mask_gives_the_same_classes_however_it_was_saved(tmp_path, kind):
    marked = np.tile(np.arange(64) < 16, (64, 1))
    file = pairs(tmp_path, [marked.astype("u1")]) / "masks/0.png"
    if kind == "palette":
        image = Image.fromarray(marked * np.uint8(3))
        image.putpalette([0] * 9 + [255, 255, 0])
        image.save(file)
    elif kind == "1-bit":
        Image.fromarray(marked).save(file)
    elif kind == "rgba":
        Image.fromarray(
            np.where(marked[..., None], *np.uint8([[255, 255, 0, 99], [9, 9, 9, 0]]))
        ).save(file)
    elif kind == "u2.png":
        Image.fromarray(marked * np.uint16(1000)).save(file)
    else:
        file.unlink()
        tifffile.imwrite(file.with_suffix(".tif"), (4 * marked).astype(kind[:2]))
    [tile] = cut(tmp_path, True, {"yellow": "G4", "1": "G4", "1000": "G4"}, mpp=2)[1]
    assert tile.labels.shares == {"gleason4": 0.25, "benign": 0.75}


def test_a_number_never_stands_for_several_colours(tmp_path):
    mask = np.uint8([[(255, 255, 255), (255, 255, 0), (0, 128, 0), (255, 0, 0)]] * 4)
    [fault] = cut(pairs(tmp_path, [mask]), class_map={"255": "benign"}, mpp=2)[0].faults
    assert all(name in fault.cause for name in ("white", "yellow", "#008000", "red"))


def test_labels_that_would_flatter_or_mislead_are_refused(tmp_path):
    pairs(tmp_path, [np.pad(np.full((30, 30), 3, np.uint8), 17)])
    with pytest.raises(DataError, match="no false alarm could count"):
        api.evaluate("phantom", tmp_path, mpp=2)
    row = {"path": "images/0.png", "mask": "masks/0.png", "mpp": 2}
    for more, cause in (
        ({"gleason_score": "4+3"}, "its grade has gleason4, and none is marked"),
        ({"x": 0, "y": 0, "side_px": 32}, "side_px cannot have a mask"),
    ):
        assert cause in cut(table(tmp_path / "t.csv", [row | more]), True)[0].faults[0].cause
