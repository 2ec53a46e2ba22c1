"""What counts as tissue, what is left out, and which slides are not H&E."""

import cv2
import numpy as np
import pytest
from made_slides import write_tiff

from acinus import analyse, write_phantom
from acinus.datasets.phantom.geometry import Core, Phantom
from acinus.errors import StainError
from acinus.slides.macenko import TARGET_STAINS, fit_macenko, optical_density

PENS = {
    "green": (30, 130, 80),
    "blue": (30, 60, 170),
    "black": (20, 20, 25),
    "red": (215, 30, 40),
    "purple": (100, 30, 160),
    "pale blue": (150, 190, 230),
}


@pytest.fixture
def graded(tmp_path):
    def grade(pixels, **options):
        pixels = np.ascontiguousarray(pixels, np.uint8)
        return analyse(write_tiff(tmp_path / "a.tiff", pixels), "phantom", **options)

    return grade


def faded(pixels, strength):
    return 244 * (np.maximum(pixels, 1) / 244) ** strength


@pytest.mark.parametrize(("strength", "dark_core_too"), [(0.12, False), (0.12, True), (0.05, True)])
def test_pale_tissue_is_kept(graded, benign_pixels, strength, dark_core_too):
    pale = faded(benign_pixels, strength)
    found = graded(np.vstack([pale, faded(benign_pixels, 1.6)]) if dark_core_too else pale)
    lengths = [piece.length_mm for piece in found.pieces]
    assert lengths == pytest.approx([4] * (1 + dark_core_too), rel=0.03)
    assert [p.area_mm2 for p in found.pieces] == pytest.approx([3] * len(lengths), rel=0.08)
    assert sum(found.excluded_mm2.values()) == 0


def test_a_small_fragment_is_kept_and_dust_is_not(graded, benign_pixels):
    pixels = benign_pixels.copy()
    pixels[1650:1950, 1000:1300] = benign_pixels[800:1100, 2000:2300]
    pixels[1700:1760, 3000:3060] = benign_pixels[800:860, 2000:2060]
    lengths = [piece.length_mm for piece in graded(pixels).pieces]
    assert lengths == [pytest.approx(4, rel=0.03), pytest.approx(0.3, rel=0.1)]


@pytest.mark.parametrize(
    "tint", [(1, 1, 1), (1, 0.93, 0.8), (0.85, 0.9, 0.93), (1, 0.92, 0.97), (0.6, 0.6, 0.6)]
)
def test_tinted_glass_is_glass_also_beside_skipped_white(graded, benign_pixels, tint):
    pixels = benign_pixels * tint
    pixels[:, :500] = 255
    found = graded(pixels)
    assert found.tissue_mm2 == pytest.approx(3, rel=0.08)
    assert sum(found.excluded_mm2.values()) < 0.02


def test_a_wide_grey_margin_is_not_taken_for_the_glass(graded, benign_pixels):
    on_white = (faded(benign_pixels, 0.3) * 255 / 243).clip(0, 255)
    found = graded(np.pad(on_white, [(2000, 2000), (0, 0), (0, 0)], constant_values=170))
    assert found.tissue_mm2 == pytest.approx(3, rel=0.08)


@pytest.mark.parametrize("glass", [255, 244, 200])
def test_a_blank_slide_has_no_tissue_and_is_not_benign(graded, glass):
    noise = np.random.default_rng(0).normal(0, 3, (1500, 2000, 3))
    found = graded((glass + noise).clip(0, 255))
    assert (found.status, found.gleason_score, found.grade_group) == ("no_tissue", None, None)
    assert found.needs_review


@pytest.mark.parametrize("pen", PENS)
def test_pen_on_the_glass_is_not_tissue(graded, benign_pixels, pen):
    pixels = cv2.line(benign_pixels.copy(), (800, 1800), (5000, 1750), PENS[pen], 300)
    found = graded(pixels)
    assert (found.gleason_score, len(found.pieces)) == ("benign", 1)
    assert sum(found.excluded_mm2.values()) == 0
    assert sum(r.area_mm2 for r in found.regions if r.kind == "mark") > 1.2
    pixels[:1500] = 244
    assert graded(pixels).status == "no_tissue"


@pytest.mark.parametrize("pen", PENS)
def test_tissue_under_pen_is_reported_and_the_core_stays_whole(graded, benign_pixels, pen):
    found = graded(cv2.line(benign_pixels.copy(), (2900, 0), (3100, 2000), PENS[pen], 600))
    assert [piece.length_mm for piece in found.pieces] == [pytest.approx(4, rel=0.03)]
    assert found.excluded_mm2["pen"] == pytest.approx(0.6 * 0.75, rel=0.3)
    assert found.status == "incomplete"


def test_tissue_that_shows_through_pen_at_the_end_of_a_core_is_reported(graded, benign_pixels):
    pixels = benign_pixels.astype(float)
    pixels[300:1700, 4200:5400] *= (0.25, 0.8, 0.5)
    found = graded(pixels)
    assert found.excluded_mm2["pen"] > 0.25
    assert found.status == "incomplete"


@pytest.mark.parametrize("pen", ["red", "purple"])
def test_streaky_translucent_pen_is_followed_across_tissue(graded, benign_pixels, pen):
    streaks = cv2.resize(np.random.default_rng(0).normal(1, 0.05, (40, 12)), (600, 2048))
    pixels = benign_pixels.astype(float)
    pixels[:2048, 2700:3300] *= (np.array(PENS[pen]) / 255) ** streaks[..., None]
    found = graded(pixels)
    assert found.excluded_mm2["pen"] == pytest.approx(0.6 * 0.75, rel=0.3)
    assert found.tissue_mm == pytest.approx(4, rel=0.03)


def test_opaque_pen_on_the_end_of_a_core_asks_for_review(graded, benign_pixels):
    found = graded(cv2.circle(benign_pixels.copy(), (4900, 1000), 600, PENS["black"], -1))
    assert "may hide some" in found.message


@pytest.mark.parametrize("shade", [0, 90, 170])
def test_the_edges_of_a_scan_are_not_tissue(graded, benign_pixels, shade):
    margins = [(1500, 200), (900, 900), (0, 0)]
    found = graded(np.pad(benign_pixels, margins, constant_values=shade))
    assert (found.gleason_score, len(found.pieces)) == ("benign", 1)
    assert ("lost in copying" in found.message) == (shade == 0)


def test_a_fold_is_left_out(tmp_path):
    found = analyse(write_phantom(Phantom([Core(3, fold_mm=1.2)], 5), tmp_path / "a"), "phantom")
    assert 0.04 < found.excluded_mm2["fold"] < 0.13


def test_dense_tumour_is_not_taken_for_a_fold_or_for_pen(cancer_slide):
    assert sum(analyse(cancer_slide, "phantom").excluded_mm2.values()) == 0


def test_blur_is_left_out_and_too_much_of_it_is_not_benign(tmp_path, graded, benign_pixels):
    path = write_phantom(Phantom([Core(4, blur_mm=(1, 2))], 5), tmp_path / "blur.tiff")
    found = analyse(path, "phantom")
    assert found.excluded_mm2["blur"] == pytest.approx(0.75, rel=0.2)
    assert (found.status, found.grade_group) == ("incomplete", None)


@pytest.mark.parametrize("sigma", [6, 12, 40])
def test_noise_does_not_make_heavy_blur_look_sharp(graded, cancer_pixels, sigma):
    noise = np.random.default_rng(0).normal(0, 3, cancer_pixels.shape)
    found = graded((cv2.GaussianBlur(cancer_pixels, (0, 0), sigma) + noise).clip(0, 255))
    assert found.excluded_mm2["blur"] > 0.85 * found.tissue_mm2


def test_a_soft_scan_is_scored_and_asks_for_review(graded, cancer_pixels):
    found = graded(cv2.GaussianBlur(cancer_pixels, (0, 0), 2.2))
    assert found.tumour
    assert "soft" in found.message


def restained(pixels, second_stain, counterstain=(0.65, 0.62, 0.29)):
    amounts = -np.log(np.maximum(pixels, 1) / 244) @ np.linalg.pinv(TARGET_STAINS)
    return 244 * np.exp(-amounts.clip(0) @ np.array([counterstain, second_stain]))


NOT_HE = {
    "fluorescence": lambda a: (244 - a[..., 1:2].clip(0, 244)) * (0.1, 1, 0.3),
    "magenta fluorescence": lambda a: (244 - a[..., 1:2].clip(0, 244)) * (1.3, 0.2, 1.3),
    "greyscale": lambda a: a[..., 1],
    "greyscale saved as colour": lambda a: a[..., [1, 1, 1]],
    "brown immunostain": lambda a: restained(a, (0.27, 0.57, 0.78)),
    "brown among blue": lambda a: restained(a, (0.1, 0.21, 0.29), (0.65, 0.70, 0.29)),
    "negative immunostain": lambda a: restained(a, (0.05, 0.05, 0.04)),
}


@pytest.mark.parametrize("kind", NOT_HE)
def test_other_stains_are_not_graded(graded, cancer_pixels, kind):
    with pytest.raises(StainError, match="not brightfield H&E"):
        graded(NOT_HE[kind](cancer_pixels).clip(0, 255), stain="H&E")


def test_a_stated_stain_is_believed_only_to_refuse(cancer_slide):
    for name in (
        "HE",
        "H&E recut",
        "h & e",
        "H and E",
        "Haematoxylin-eosin",
        "Hämatoxylin und Eosin",
    ):
        assert analyse(cancer_slide, "phantom", stain=name).status == "graded"
    for name in ("p63", "PIN-4", "HER2"):
        with pytest.raises(StainError, match=name):
            analyse(cancer_slide, "phantom", stain=name)


def test_macenko_brings_two_labs_to_the_same_colours():
    amounts = np.random.default_rng(0).gamma(0.8, 0.5, (200, 200, 2))
    results = []
    for stains in ([[0.65, 0.70, 0.29], [0.3, 0.9, 0.3]], [[0.4, 0.6, 0.5], [0.2, 0.6, 0.4]]):
        pixels = (240 * np.exp(-amounts @ stains) - 0.5).clip(0).astype(np.uint8)
        results.append((optical_density(pixels), optical_density(pixels) @ fit_macenko([pixels])))
    before, after = np.abs(np.subtract(*results)).mean(axis=(1, 2, 3))
    assert after < before / 4


@pytest.mark.parametrize("shade", [(255,) * 3, (238, 230, 236), (200, 120, 170), (0, 0, 0)])
def test_macenko_leaves_blank_and_flat_tiles_alone(shade):
    assert np.array_equal(fit_macenko([np.full((64, 64, 3), shade, np.uint8)]), np.eye(3))
    assert np.array_equal(fit_macenko([]), np.eye(3))
