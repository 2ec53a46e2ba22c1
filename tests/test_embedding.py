"""`acinus embed`, with the phantom's small encoder."""

import os
import shutil

import h5py
import made_sets
import numpy as np
import openslide
import pytest
from made_data import table
from made_slides import damage_tile, read_csv, write_tiff

import acinus as api
from acinus.analysis.analyse import analyse_open
from acinus.datasets.bag_tables import read_bag_manifest
from acinus.datasets.feature_files import describe, read_bag
from acinus.datasets.phantom.geometry import Core, Phantom
from acinus.datasets.whole_slides import open_whole, whole_slides
from acinus.errors import UsageError
from acinus.models.bag import gated
from acinus.progress import silent

pytestmark = pytest.mark.usefixtures("train_extra")


def test_files_are_in_tridents_layout_and_equal_what_grading_sees(tmp_path, cancer_slide):
    import cv2

    api.embed(cancer_slide, tmp_path, "phantom", batch_size=7)
    with h5py.File(tmp_path / "cancer.h5") as file, openslide.OpenSlide(cancer_slide) as theirs:
        features, coords, sharpness = (
            file[name][()] for name in ("features", "coords", "sharpness")
        )
        assert (features.dtype, coords.dtype) == ("float32", "int64")
        attributes = dict(file["coords"].attrs)
        assert attributes.pop("level0_width") == theirs.dimensions[0]
        assert (attributes["patch_size"], attributes["patch_size_level0"]) == (64, 128)
        assert (file.attrs["mpp"], file.attrs["stain"]) == (pytest.approx(1), "none")
        grey = theirs.read_region(tuple(coords[40]), 0, (128, 128)).convert("L").reduce(2)
    assert sharpness[40] == pytest.approx(cv2.Laplacian(np.array(grey), cv2.CV_64F).var(), rel=0.1)
    with api.open_slide(cancer_slide) as slide:
        _, bag = analyse_open(slide, api.load_model("phantom"), silent)
    assert np.array_equal(bag.coords * 128, coords)
    assert np.allclose(bag.features, features, atol=1e-4)


def test_a_batch_survives_bad_slides_keeps_namesakes_apart_and_resumes(
    tmp_path, cancer_slide, benign_slide, cancer_pixels
):
    slides, out = tmp_path / "in", tmp_path / "out"
    for name, source in (("a/x.tiff", cancer_slide), ("b/X.tiff", benign_slide)):
        (slides / name).parent.mkdir(parents=True)
        shutil.copy(source, slides / name)
    (slides / "cut.tiff").write_bytes(cancer_slide.read_bytes()[:9000])
    write_tiff(slides / "blank.tiff", np.full((900, 900, 3), 245, np.uint8))
    damage_tile(write_tiff(slides / "hurt 前.tiff", cancer_pixels), 2000, 1100)
    first = api.embed(slides, out, "phantom")
    assert [os.path.basename(name) for name in first.failures] == ["cut.tiff"]  # noqa: PTH119
    files = {s.path: describe(s.features) for s in first.slides if s.features}
    assert len({file.path.name.casefold() for file in files.values()}) == 4
    assert files["blank.tiff"].tiles == 0
    assert files["hurt 前.tiff"].origin.unread_mm2 > 0
    assert not list(out.glob(".*"))

    shutil.copy(benign_slide, slides / "a/x.tiff")
    again = api.embed([slides / "a/x.tiff", slides / "b/X.tiff"], out, "phantom")
    assert again.reused == 1
    assert [s.features for s in again.slides] == [files[n].path for n in ("a/x.tiff", "b/X.tiff")]
    assert np.array_equal(*(read_bag(s.features).features for s in again.slides))
    assert len(read_csv(out / "bags.csv")) == 5
    with pytest.raises(UsageError, match="tile_px was 64, and is now 128"):
        api.embed(slides, out, "phantom", size=128)


def test_a_crash_of_the_decoder_costs_one_slide(tmp_path, cancer_slide, benign_slide, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text(
        "import os, sys\n"
        "sys.addaudithook(lambda event, args: event == 'open' and 'cancer' in str(args[0]) "
        "and os.abort())"
    )
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    found = api.embed([cancer_slide, benign_slide], tmp_path / "out", "phantom")
    assert "crashed" in found.failures[str(cancer_slide)]
    assert [path.name for path in (tmp_path / "out").glob("*.h5")] == ["benign.h5"]


def test_overlapping_tiles_become_their_slide_with_each_place_once(tmp_path):
    folder = made_sets.write_sicap(tmp_path / "SICAPv2", seeds=(102, 106, 110))
    # A tile that no workbook lists still belongs to the bag.
    book = folder / "partition/Test/Train.xlsx"
    [first, *_] = (s for s in api.read_manifest(folder).samples if s.slide == "S102")
    made_sets.workbook(book, [{"image_name": first.file.name, "G4": 1, "G4C": 1}])
    [slide, *_], _ = whole_slides(api.read_manifest(folder))
    assert (slide.sample.grade_group, len(slide.tiles)) == (4, 3)
    drawn = np.hstack([pixels for *_, pixels, _ in made_sets.tiles_of(102, 512)])
    with open_whole(slide.sample.file, 1, slide.tiles) as opened:
        assert np.abs(opened.read(0, 0, 1024, 512) - drawn.astype(int)).mean() < 4
    api.embed(folder, tmp_path / "f", "phantom")
    coords = read_bag(tmp_path / "f/S102.h5").coords
    assert len(np.unique(coords, axis=0)) == len(coords) <= 8 * 4
    assert not ((coords - (6803 // 4, 59786 // 4)) % 128).any()


def test_the_gate_masks_blur_that_is_drawn_into_a_slide(tmp_path):
    api.write_phantom(Phantom([Core(5, blur_mm=(2, 2.5))], 5), tmp_path / "a.tiff")
    grades = table(tmp_path / "t.csv", [{"path": "a.tiff", "gleason_score": "benign"}])
    bag = read_bag(api.embed(grades, tmp_path / "f", "phantom").slides[0].features)
    masked = gated(bag, api.load_model("phantom").card.grader.gate)
    middles = bag.coords + 64
    blurred = (np.abs(middles - (3225, 975)) < (120, 250)).all(axis=1)
    sharp = (np.abs(middles[:, 0] - 3225) > 500) & (np.abs(middles[:, 1] - 975) < 250)
    assert blurred.sum() >= 4
    assert masked[blurred].mean() >= 0.5  # the others' features are of an ordinary length
    assert masked[sharp].mean() < 0.05


def test_a_rerun_loses_nothing_and_no_slide_gets_anothers_features(
    tmp_path, cancer_slide, benign_slide
):
    slide, out = shutil.copy(cancer_slide, tmp_path / "a.tiff"), tmp_path / "f"
    row = {"path": "a.tiff", "gleason_score": "3+4", "case_id": "P1"}
    api.embed(table(tmp_path / "t.csv", [row]), out, "phantom")
    assert "too coarse" in api.embed(slide, tmp_path / "f", "phantom", mpp=9).failures[str(slide)]
    assert api.embed(slide, out, "phantom").reused == 1
    [kept] = read_csv(out / "bags.csv")
    assert (kept["patient"], kept["grade_group"]) == ("P1", "2")
    regraded = table(tmp_path / "g.csv", [{"slide_id": "a", "grade_group": 3}])
    [sample] = read_bag_manifest([regraded, out]).samples
    assert (sample.patient, sample.grade_group) == ("P1", 3)

    shutil.copy(benign_slide, slide)
    [fault] = read_bag_manifest(tmp_path / "t.csv", [out]).faults
    assert "was made from another file" in fault.cause
    other = api.embed(table(tmp_path / "t.csv", [row | {"case_id": "P2"}]), out, "phantom")
    assert "another patient" in other.failures[str(slide)]
    assert read_csv(out / "bags.csv") == [kept]
    (tmp_path / "archive").mkdir()
    moved = shutil.copy(cancer_slide, tmp_path / "archive/a.tiff")
    new, old = (describe(s.features) for s in api.embed([slide, moved], out, "phantom").slides)
    assert (old.path.name, new.tiles > old.tiles) == ("a.h5", True)
