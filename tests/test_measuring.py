"""Lengths, foci and scores against known geometry. Phantoms and mosaics prove plumbing only."""

import cv2
import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from made_slides import read_csv, write_tiff
from truth import CELL_UM, assess_true_map, mosaic_channels, phantom_channels, with_rule

from acinus import analyse, load_model, open_slide, write_phantom
from acinus.analysis.analyse import assess
from acinus.analysis.axis import find_axis
from acinus.analysis.outlines import outline
from acinus.analysis.pattern_map import PatternMap, map_patterns
from acinus.datasets.phantom.cases import random_phantom
from acinus.datasets.phantom.geometry import Core, Phantom, Stretch
from acinus.slides.morphology import Patch, patches
from acinus.slides.tissue import find_tissue

TWO_FOCI = [Stretch(0.8, 1.8, "gleason3"), Stretch(3.0, 4.5, "cribriform")]
SHAPES = {
    "slanted": Core(6, tumour=TWO_FOCI, slant=40),
    "upright": Core(6, tumour=TWO_FOCI, slant=90),
    "half circle": Core(8, tumour=TWO_FOCI, bend=180),
    "s-shaped": Core(8, tumour=TWO_FOCI, wave=50),
    "broken": Core(7, tumour=TWO_FOCI, bend=60, breaks_mm=[2.3]),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_the_true_map_of_a_phantom_gives_its_lengths_and_score(tmp_path, shape):
    phantom = Phantom([SHAPES[shape]], seed=1)
    found = assess_true_map(write_phantom(phantom, tmp_path / "a", 2), phantom_channels(phantom))
    lengths = sorted(piece.length_mm for piece in found.pieces)
    assert lengths == pytest.approx(sorted(phantom.piece_lengths_mm), rel=0.03)
    assert found.tumour_mm == pytest.approx(2.5, rel=0.05)
    assert (found.gleason_score, found.grade_group) == ("4+3", 3)
    assert found.tumour.percent(4) == pytest.approx(60, abs=3)
    codes = {reason.code for reason in found.reasons}
    if shape == "broken":
        assert {"several_pieces", "piece_higher"} <= codes
    else:
        assert found.tumour.end_to_end_mm == pytest.approx(3.7, rel=0.05)
        assert codes == {"synthetic_model"}


def test_the_true_map_of_a_mosaic_gives_its_lengths_and_score(mosaics):
    for truth in read_csv(mosaics / "slides.csv"):
        found = assess_true_map(mosaics / truth["path"], mosaic_channels(mosaics / truth["path"]))
        tumour_mm = sum(float(truth[f"pattern{pattern}_mm"]) for pattern in (3, 4, 5))
        assert found.tissue_mm == pytest.approx(float(truth["tissue_mm"]), rel=0.03)
        assert found.tumour_mm == pytest.approx(tumour_mm, rel=0.05)
        assert found.gleason_score == truth["gleason_score"].replace("0+0", "benign")


@given(st.floats(3, 18), st.floats(0, 180), st.floats(-1, 1), st.floats(0.4, 1))
def test_the_axis_of_any_arc_has_its_length(length, slant, bend, width):
    phantom = Phantom([Core(length, width, slant=slant, bend=bend * min(240, 25 * length))])
    [piece] = patches(phantom.truth(16) > 0)
    axis = find_axis(piece.mask)
    assert axis.length * 0.016 == pytest.approx(length, rel=0.03)
    assert axis.stray_share == 0


@given(st.integers(0, 9999))
def test_any_blob_has_an_axis_and_a_valid_outline_of_its_own_area(seed):
    rng = np.random.default_rng(seed)
    field = cv2.GaussianBlur(rng.normal(size=(70, 90)), (0, 0), rng.uniform(0.5, 6))
    blob = max(
        patches(field > np.quantile(field, rng.uniform(0.3, 0.99))), key=lambda p: p.mask.sum()
    )
    axis = find_axis(blob.mask)
    assert np.isfinite(axis.line).all()
    assert 0 < axis.length < 500
    shape = shapely.MultiPolygon([(rings[0], rings[1:]) for rings in outline(blob, 2)])
    assert shape.is_valid
    assert shape.area / 4 == pytest.approx(blob.mask.sum(), rel=0.1, abs=8)


def test_an_outline_follows_the_edges_of_pixels():
    [[ring]] = outline(Patch(np.s_[10:30, 20:50], np.ones((20, 30), bool)), 4)
    assert shapely.Polygon(ring).equals(shapely.box(80, 40, 200, 120))


def test_touching_cores_are_flagged_rather_than_measured_as_one(tmp_path, benign_pixels):
    crossed = np.full((5632, 5632, 3), 244, np.uint8)
    crossed[1800:3848] = benign_pixels[:, :5632]
    crossed = np.minimum(crossed, crossed.swapaxes(0, 1))
    found = analyse(write_tiff(tmp_path / "a.tiff", crossed), "phantom")
    assert "not_core_shaped" in {reason.code for reason in found.reasons}


def test_cores_side_by_side_are_flagged_rather_than_halved(tmp_path, benign_pixels):
    strip, glass = benign_pixels[720:1230], np.full((400, benign_pixels.shape[1], 3), 244, np.uint8)
    pixels = np.vstack([glass, strip, glass[:40], strip, glass])
    found = analyse(write_tiff(tmp_path / "a.tiff", pixels), "phantom")
    assert len(found.pieces) == 2 or "check the lengths" in found.message


@pytest.fixture
def painted(benign_slide):
    """Assess the benign core under a map with rectangles (µm) of given probabilities."""

    def assess_boxes(*boxes, **rule):
        probabilities = np.zeros((256, 800, 4), np.float32)
        probabilities[..., 0] = 1
        for left, right, top, bottom, values in boxes:
            rows, columns = (
                slice(a // CELL_UM, b // CELL_UM) for a, b in [(top, bottom), (left, right)]
            )
            probabilities[rows, columns] = values
        with open_slide(benign_slide) as slide:
            patterns = PatternMap(probabilities, CELL_UM)
            return assess(slide, find_tissue(slide), patterns, with_rule(**rule))

    return assess_boxes


THREE, FOUR, FIVE = np.eye(4)[1:]
FOCUS = (2000, 3000, 0, 2000, THREE)


def test_small_or_unsure_foci_are_suspicious_and_ranked(painted):
    found = painted((1500, 1600, 900, 1000, THREE), (3000, 3600, 0, 2000, (0.4, 0.6, 0, 0)))
    assert (found.status, found.gleason_score, found.grade_group) == ("suspicious", None, None)
    assert [(s.rank, s.confidence) for s in found.spots] == [(1, 1), (2, 0.6)]
    assert found.spots[0].centre == pytest.approx((1550, 950), abs=12)
    assert found.cancer_probability == pytest.approx(0.6, abs=0.01)


def test_a_speck_under_the_least_spot_is_noise_unless_it_is_a_higher_pattern(painted):
    speck, larger = (2400, 2500, 900, 1000), (2400, 2560, 900, 1060)
    assert painted((*speck, THREE), spot_area_mm2=0.02).gleason_score == "benign"
    assert painted((*larger, THREE), spot_area_mm2=0.02).status == "suspicious"
    assert painted(FOCUS, (*speck, FIVE), spot_area_mm2=0.02).spots[0].raises_group


def test_single_glands_close_together_are_one_focus(painted):
    glands = [(x, x + 120, 850, 1000, THREE) for x in (2000, 2200, 2400)]
    assert painted(*glands).gleason_score == "3+3"
    assert painted(*glands).tumour_mm == pytest.approx(0.52, rel=0.05)
    assert painted(*glands, merge_um=0).status == "suspicious"


def test_one_stray_cell_does_not_upgrade_but_asks_for_review(painted):
    found = painted(FOCUS, (2400, 2500, 900, 1000, FIVE), (4000, 4100, 900, 1000, THREE))
    assert found.gleason_score == "3+3"
    assert [(s.pattern, s.raises_group) for s in found.spots] == [(5, True), (3, False)]
    assert "spot_would_raise_group" in {reason.code for reason in found.reasons}


def test_a_higher_pattern_counts_from_the_minimum_focus_on(painted):
    assert painted(FOCUS, (2400, 2640, 850, 1090, FOUR)).gleason_score == "3+4"
    unsure = painted(FOCUS, (2400, 2640, 850, 1090, (0, 0.4, 0.6, 0)))
    assert (unsure.gleason_score, unsure.spots[0].raises_group) == ("3+3", True)


def test_a_score_that_rests_on_a_trace_of_a_pattern_asks_for_review(painted):
    found = painted((1200, 4800, 0, 2000, THREE), (2400, 2640, 850, 1090, FIVE))
    assert found.gleason_score == "3+5"
    assert "minor_pattern" in {reason.code for reason in found.reasons}


def test_a_focus_keeps_its_main_pattern_however_unsure(painted):
    assert painted((2000, 3000, 0, 2000, (0, 0.45, 0.55, 0))).gleason_score == "4+4"


def test_side_by_side_foci_are_counted_once_along_the_core(painted):
    found = painted((2000, 3000, 0, 850, THREE), (2500, 3500, 1100, 2000, THREE))
    assert len(found.pieces[0].foci) == 2
    assert found.tumour_mm == pytest.approx(1.5, rel=0.05)


def test_the_pattern_map_does_not_depend_on_block_size(cancer_slide):
    classifier = load_model("phantom").classifier
    with open_slide(cancer_slide) as slide:
        tissue = find_tissue(slide)
        maps = [map_patterns(slide, tissue, classifier, batch_size=n)[0] for n in (1, 7, 500)]
    assert maps[0].probabilities[..., 1].max() > 0.9
    assert all(np.abs(maps[0].probabilities - m.probabilities).max() < 1.1e-4 for m in maps)


@pytest.mark.parametrize("seed", [2, 4, 6])
def test_the_phantom_model_finds_what_was_drawn(tmp_path, seed):
    phantom = random_phantom(seed)
    found = analyse(write_phantom(phantom, tmp_path / "a.tiff"), "phantom")
    assert found.gleason_score == str(phantom.score)
    assert found.tumour_mm == pytest.approx(phantom.tumour_mm, rel=0.1)


def test_a_phantom_is_the_same_for_the_same_seed(tmp_path):
    files = [
        write_phantom(Phantom([Core(1.5)], seed), tmp_path / name, 2).read_bytes()
        for name, seed in (("a", 1), ("b", 1), ("c", 2))
    ]
    assert files[0] == files[1] != files[2]
