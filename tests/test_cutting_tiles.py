"""`acinus tiles`, on drawn slides whose geometry is known."""

import json
import shutil
from collections import Counter

import numpy as np
import openslide
import pytest
from hypothesis import given
from hypothesis import strategies as st
from made_data import box, feature, imagescope, region, table
from made_slides import read_csv, write_scn, write_tiff
from PIL import Image

import acinus as api
from acinus.datasets import tiling
from acinus.datasets.images import Images
from acinus.datasets.slide_labels import label_tiles
from acinus.datasets.tiling import squares_in
from acinus.errors import DataError, UsageError
from acinus.models.patterns_part import Network

GRID = {"size": 100, "tile_mpp": 1.0}
"""The level core covers rows 7 to 12 of this grid fully, from column 11 to 48."""


@pytest.fixture
def slide(tmp_path, benign_slide):
    (tmp_path / "in").mkdir()
    return shutil.copy(benign_slide, tmp_path / "in/a.tiff")


def cut(tmp_path, source="in", **options):
    samples = api.make_tiles(tmp_path / source, tmp_path / "out", **GRID | options).samples
    return {(s.square.x // 100, s.square.y // 100): s.label for s in samples}


def marked(slide, **layers):
    regions = {name: [region(box(*corners))] for name, corners in layers.items()}
    return imagescope(slide.with_suffix(".xml"), regions)


@pytest.mark.parametrize(
    ("covered", "label"), [(60, None), (61, "gleason3"), (1, None), (0, "benign")]
)
def test_a_tile_needs_more_than_60_percent_and_a_benign_one_none(tmp_path, slide, covered, label):
    marked(slide, G3=(2000, 800, 2200 + covered, 1000))
    found = cut(tmp_path, exhaustive=True, all_benign=True)
    assert [found.get((column, 9)) for column in range(19, 24)] == [
        "benign",
        "gleason3",
        "gleason3",
        label,
        "benign",
    ]


def test_patterns_count_together_and_the_largest_is_taken():
    shares = {
        "gleason3": [0.4, 0.35, 0.3, 0, 0],
        "gleason4": [0.3, 0.35, 0.3, 0, 0],
        "ignore": [0, 0, 0, 0.1, 0],
    }
    shares = {name: np.array(share) for name, share in shares.items()}
    found = label_tiles(shares, np.array([1, 1, 1, 1, 0.5]), 0.6, "annotation", "unmarked")
    assert [label for label, _ in found] == ["gleason3", "gleason4", None, None, None]


def test_unmarked_tissue_is_benign_only_where_that_is_stated(tmp_path, slide):
    marked(slide, G4=(2000, 800, 2500, 1200), benign=(3000, 800, 3200, 900))
    assert Counter(cut(tmp_path).values()) == {"gleason4": 20, "benign": 2}
    assert Counter(cut(tmp_path, exhaustive=True).values()) == {"gleason4": 20, "benign": 20}
    for stated, benign in (("no", 2), ("", 20)):
        table(tmp_path / "t.csv", [{"path": "in/a.tiff", "exhaustive": stated}])
        found = cut(tmp_path, "t.csv", recipe="biopsy-resnet18")
        assert Counter(found.values())["benign"] == benign
    notes = api.make_tiles(tmp_path / "in", tmp_path / "out", "biopsy-resnet18").notes
    assert "taken as exhaustively annotated" in notes[0]


def test_benign_tiles_come_from_each_slide_as_its_cancer_does(tmp_path, slide):
    marked(slide, G3=(2000, 800, 3000, 1200))
    marked(shutil.copy(slide, slide.with_stem("b")), G3=(2000, 800, 2200, 1200))
    shutil.copy(slide, slide.with_stem("forgotten"))
    manifest = api.make_tiles(slide.parent, tmp_path / "out", exhaustive=True, **GRID)
    counts = Counter((s.slide, s.label) for s in manifest.samples)
    assert counts == {
        ("a", "gleason3"): 40,
        ("a", "benign"): 40,
        ("b", "gleason3"): 8,
        ("b", "benign"): 8,
    }
    assert [fault.sample.path for fault in manifest.faults] == ["forgotten.tiff"]


@pytest.mark.parametrize(
    ("layers", "row", "message"),
    [
        (
            {"G3": (2000, 800, 2500, 1200)},
            {"gleason_score": "negative"},
            "is benign, and cancer is marked",
        ),
        ({}, {"grade_group": 2}, "has cancer, and none is marked"),
        ({"G3": (9000, 800, 9500, 1200)}, {}, "outside the slide"),
        ({"G3": (2000, 0, 2500, 200)}, {}, "lies on no tissue"),
        ({"Tumour": (2000, 800, 2500, 1200)}, {}, "no known class in 'Tumour'"),
        ({}, {"annotations": "gone.xml"}, "gone.xml does not exist"),
        ({}, {"gleason_score": "7"}, "does not name both patterns"),
    ],
)
def test_a_slide_that_contradicts_itself_gives_no_tile(tmp_path, slide, layers, row, message):
    marked(slide, **layers)
    table(tmp_path / "t.csv", [{"path": "in/a.tiff", **row}])
    with pytest.raises(DataError, match=message):
        cut(tmp_path, "t.csv", exhaustive=True)


def test_annotations_of_another_scan_are_refused(tmp_path, slide):
    imagescope(slide.with_suffix(".xml"), {"G3": [region(box(2000, 800, 2500, 1200))]}, mpp=0.25)
    with pytest.raises(DataError, match=r"drawn on a scan of 0\.25"):
        cut(tmp_path)


def test_each_programs_origin_lands_on_the_same_tissue(tmp_path, benign_pixels):
    (tmp_path / "in/drawn").mkdir(parents=True)
    write_scn(tmp_path / "in/a.scn", benign_pixels, (3000, 1000))
    qupath = tmp_path / "in/drawn/a.geojson"
    qupath.write_text(json.dumps(feature("G5", box(2000, 800, 2200, 900))))
    assert cut(tmp_path) == {(20, 8): "gleason5", (21, 8): "gleason5"}
    qupath.unlink()
    marked(tmp_path / "in/a.scn", G5=(5000, 1800, 5200, 1900))
    assert cut(tmp_path) == {(20, 8): "gleason5", (21, 8): "gleason5"}


@pytest.mark.parametrize(
    ("centre", "score", "expected"),
    [
        ("karolinska", "4+4", {"gleason4": 8}),
        ("karolinska", "3+4", {}),
        ("radboud", "3+5", {"gleason5": 8}),
    ],
)
def test_panda_masks_are_read_by_their_centres_code(
    tmp_path, benign_pixels, centre, score, expected
):
    mask = np.zeros_like(benign_pixels)
    mask[800:1200, 1500:4000, 0] = 1
    mask[800:1200, 2010:2190, 0] = 2
    mask[800:1200, 3000:3200, 0] = (
        np.where(np.arange(200) % 50 < 20, 5, 1) if centre == "radboud" else 1
    )
    for folder in ("train_images", "train_label_masks"):
        (tmp_path / "in" / folder).mkdir(parents=True)
    write_tiff(tmp_path / "in/train_images/x.tiff", benign_pixels, factors=(1, 4))
    write_tiff(tmp_path / "in/train_label_masks/x_mask.tiff", mask, compression="lzw")
    table(
        tmp_path / "in/train.csv",
        [{"image_id": "x", "data_provider": centre, "gleason_score": score}],
    )
    found = cut(tmp_path, all_benign=True, exhaustive=True)
    assert Counter(found.values()) == {"benign": 92, **expected}
    assert found.get((20, 9)) == ("benign" if centre == "radboud" else next(iter(expected), None))


def test_an_image_and_its_mask(tmp_path, benign_pixels):
    Image.fromarray(benign_pixels[800:1200, 2000:2400]).save(tmp_path / "a.png")
    mask = Image.fromarray(np.kron([[3, 0], [4, 9]], np.ones((100, 100))).astype("u1"))
    mask.putpalette([200, 10, 10] * 256)
    mask.save(tmp_path / "m.png")
    table(tmp_path / "t.csv", [{"path": "a.png", "mask": "m.png", "mpp": 1}])
    with pytest.raises(DataError, match="holds the values 9"):
        cut(tmp_path, "t.csv")
    found = cut(tmp_path, "t.csv", class_map={"9": "ignore", "0": "benign"})
    assert [found.get(place) for place in ((0, 1), (2, 0), (1, 3), (3, 3))] == [
        "gleason3",
        "benign",
        "gleason4",
        None,
    ]


def test_tiles_are_coordinates_until_images_are_asked_for(acinus, tmp_path, slide):
    marked(slide, G3=(2000, 800, 2200, 900))
    (tmp_path / "in/broken.tiff").write_bytes(slide.read_bytes()[:5000])
    marked(tmp_path / "in/broken.tiff")
    options = ["--size", 100, "--tile-mpp", 1]
    done = acinus("tiles", "in", "--out", "out", *options)
    assert (done.returncode, "broken.tiff" in done.stderr) == (1, True)
    assert "died" not in done.stderr
    assert not list((tmp_path / "out").rglob("*.png"))
    assert acinus("tiles", "in/a.tiff", "--out", "saved", "--images", *options).returncode == 0
    shutil.move(tmp_path, moved := tmp_path.with_name("moved-tiles"))
    images = Images(Network(mpp=1.0, window_px=100, stride_px=100))
    with openslide.OpenSlide(moved / "in/a.tiff") as oracle:
        expected = np.asarray(oracle.read_region((2100, 800), 0, (100, 100)).convert("RGB"))
    for folder in ("out", "saved"):
        samples = api.read_manifest(moved / folder).samples
        assert (images.load(samples[1]) == expected).all()
        assert (dict(images.stream(samples))[1] == expected).all()


def test_a_tile_smaller_than_the_window_is_read_with_its_surroundings(
    tmp_path, slide, benign_pixels
):
    table(tmp_path / "t.csv", [{"path": "in/a.tiff", "x": 2000, "y": 900, "side_px": 64}])
    [sample] = api.read_manifest(tmp_path / "t.csv").samples
    found = Images(Network(mpp=1.0, window_px=128)).load(sample)
    assert (found == benign_pixels[868:996, 1968:2096]).all()


def test_slides_without_marks_give_unlabelled_tiles_that_predict_takes(tmp_path, slide):
    found = cut(tmp_path)
    assert set(found.values()) == {None}
    api.predict(tmp_path / "out", "phantom", out=tmp_path / "p.csv")
    rows = read_csv(tmp_path / "p.csv")
    assert {(int(row["x"]) // 100, int(row["y"]) // 100) for row in rows} == set(found)
    assert Counter(row["prediction"] for row in rows)["benign"] > 0.9 * len(rows)


def test_one_name_in_two_folders_is_two_slides(tmp_path, slide):
    for patient in ("anna", "ben"):
        (tmp_path / "in" / patient).mkdir()
        marked(shutil.copy(slide, tmp_path / "in" / patient / "HE.tiff"), G3=(2000, 800, 2200, 900))
    samples = api.make_tiles(tmp_path / "in", tmp_path / "out", **GRID).samples
    assert {sample.slide for sample in samples} == {"anna/HE", "ben/HE"}


def test_a_rerun_cuts_only_what_changed(tmp_path, slide, monkeypatch):
    marked(slide, G3=(2000, 800, 2200, 900))
    first, calls, real = cut(tmp_path), [], tiling.label_slide
    monkeypatch.setattr(tiling, "label_slide", lambda *given: calls.append(1) or real(*given))
    assert (cut(tmp_path), calls) == (first, [])
    marked(slide, Gleason4=(2000, 800, 2200, 900))
    assert set(cut(tmp_path).values()) == {"gleason4"}


@pytest.mark.parametrize("step", ["find_tissue", "_squares"])
def test_a_slide_that_crashes_its_decoder_is_named(acinus, tmp_path, slide, step):
    marked(shutil.move(slide, slide.with_stem("groß")), G3=(2000, 800, 2200, 900))
    (tmp_path / "sitecustomize.py").write_text(
        "import os, sys, threading\n"
        f"def die(frame, *_): frame.f_code.co_name == {step!r} and os._exit(139)\n"
        "def hook(event, args):\n"
        "    if event == 'open' and str(args[0]).endswith('.tiff'):\n"
        "        sys.setprofile(die), threading.setprofile(die)\n"
        "sys.addaudithook(hook)\n"
    )
    done = acinus("tiles", "in", "--out", "out", "--images", env={"PYTHONPATH": str(tmp_path)})
    assert done.returncode == 139
    assert f"died while it read {slide.resolve().with_stem('groß')}. " in done.stderr


def test_check_lists_every_name_to_map_and_the_slides_without_marks(tmp_path, slide):
    for number in range(5):
        own = shutil.copy(slide, slide.with_stem(str(number)))
        marked(own, **{f"Drüse {number}": (2000, 800, 2200, 900)})
    found = api.check_data(slide.parent)
    assert all(f"'Drüse {number}' (1)" in found.notes[0] for number in range(5))
    assert [fault.sample.path for fault in found.faults if "0+0" in fault.cause] == ["a.tiff"]


def test_the_users_own_table_is_never_written_over(tmp_path, slide):
    table(tmp_path / "out/tiles.csv", [{"path": "mine.png", "label": "G3"}])
    with pytest.raises(UsageError, match="not an earlier result"):
        cut(tmp_path)
    with pytest.raises(UsageError, match="take the data's place"):
        api.make_tiles(slide.parent, slide.parent)


@given(st.integers(1, 3000), st.integers(1, 3000))
def test_large_images_are_cut_into_squares_that_fit_and_do_not_overlap(width, height):
    squares, covered = squares_in(width, height, 336), np.zeros((height, width), "u1")
    for x, y, side in squares:
        covered[y : y + side, x : x + side] += 1
    assert covered.max() <= 1
    assert covered.sum() == sum(square.side**2 for square in squares)
    assert bool(squares) == (max(width, height) >= 672)
