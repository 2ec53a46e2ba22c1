"""Pixels and coordinates, with OpenSlide and the source array as oracles."""

import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import openslide
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from made_slides import (
    damage_tile,
    shrunk,
    write_dicom_series,
    write_mrxs,
    write_ome,
    write_scn,
    write_svs,
    write_tiff,
)
from PIL import Image, ImageCms

from acinus.errors import ScaleError, SlideError, UsageError
from acinus.slides.identity import identity_images
from acinus.slides.pixels import resize
from acinus.slides.plain_image import read_image
from acinus.slides.plan import plan_read
from acinus.slides.slide import open_slide
from acinus.slides.source import Level
from acinus.slides.tiff_source import TiffSource
from acinus.slides.tiles import cell_shares, tile_slide

LABEL = np.full((90, 120, 3), (0, 255, 0), np.uint8)


@pytest.fixture(scope="module")
def tissue(cancer_pixels):
    return np.ascontiguousarray(cancer_pixels[700:1724, 1500:3036])


def difference(a, b):
    return np.abs(a.astype(int) - b).mean()


def oracle(path, x, y, width, height):
    with openslide.OpenSlide(path) as slide:
        return np.asarray(slide.read_region((x, y), 0, (width, height)))[..., :3]


def pyramid(*factors, reductions=(1,)):
    return [Level(9999, 9999, 256, 256, (f, f), reductions) for f in factors]


def test_an_odd_scale_is_resampled_and_not_rounded():
    plan = plan_read(pyramid(1, 4, 16), 0.265, 0.5, (512, 512))
    assert (plan.level, plan.decoded_size) == (0, (966, 966))


def test_the_decoder_shrinks_where_no_level_serves():
    plan = plan_read(pyramid(1, 4, 16, reductions=(1, 2, 4, 8)), 0.486, 1.5, (128, 128))
    assert (plan.level, plan.reduction, plan.decoded_size) == (0, 2, (198, 198))


@given(st.floats(0.1, 2), st.floats(1, 60), st.integers(32, 1024))
def test_a_plan_covers_the_wanted_length_without_upsampling(mpp, scale, size):
    plan = plan_read(pyramid(1, 3.7, 16.2, reductions=(1, 2, 4)), mpp, mpp * scale, (size, size))
    assert abs(plan.decoded_size[0] - size * scale / plan.downsample[0]) <= 0.51
    assert plan.decoded_size[0] >= size / 1.02 - 0.5


@pytest.mark.parametrize("kind", ["ycbcr", "aperio"])
def test_the_fast_path_gives_openslides_pixels(tmp_path, tissue, kind):
    path = tmp_path / "a.tiff"
    write_svs(path, tissue, LABEL) if kind == "aperio" else write_tiff(path, tissue[:1001, :1333])
    with open_slide(path) as slide:
        assert isinstance(slide.source, TiffSource)
        assert np.array_equal(slide.read(201, 77, 1132, 924), oracle(path, 201, 77, 1132, 924))


def test_aperios_jpeg_2000_gives_openslides_pixels_and_shows_its_damage(data, tmp_path):
    path = Path(shutil.copyfile(data / "formats/TCGA-CR-7395-01A-01-TS1.svs", tmp_path / "a.svs"))
    with open_slide(path, mpp=0.5) as slide:
        assert isinstance(slide.source, TiffSource)
        assert np.array_equal(slide.read(0, 0, 4443, 1800), oracle(path, 0, 0, 4443, 1800))
    damage_tile(path, 1500, 1500)
    with open_slide(path, mpp=0.5) as slide:
        assert slide.read_region(1280, 1280, 512, 256).unread.mean() == 0.5


@pytest.mark.parametrize("side", [258, 263, 271])
def test_slight_shrinking_gives_the_mean_of_areas(data, side):
    pixels = oracle(data / "formats/cmu-1-small-region.svs", 1000, 2000, side, side)
    edges = np.arange(257) * side / 256
    weights = np.diff(np.clip(edges[:, None] - np.arange(side), 0, 1), axis=0) * 256 / side
    exact = np.einsum("ya,abc,xb->yxc", weights, pixels, weights, optimize=True)
    assert difference(resize(pixels, 256, 256), exact) < 0.5


@pytest.mark.parametrize(
    "name",
    ["formats/cmu-1-small-region.svs", "panda/train_images/ffc70bf605de30aaa936533397a29d9c.tiff"],
)
def test_real_slides_match_openslide_at_full_and_reduced_scale(data, name):
    expected = oracle(data / name, 1000, 2000, 960, 960)
    with open_slide(data / name) as slide, openslide.OpenSlide(data / name) as reference:
        assert slide.mpp == pytest.approx(float(reference.properties["openslide.mpp-x"]))
        assert np.array_equal(slide.read(1000, 2000, 960, 960), expected)
        for factor in (2, 3):
            found = slide.read(1000, 2000, 960 // factor, 960 // factor, slide.mpp * factor)
            assert difference(found, shrunk(expected, factor)) < 5


def planar(pixels):
    return np.ascontiguousarray(np.moveaxis(pixels, 2, 0))


WRITERS = {
    "striped": lambda p, a: write_tiff(p, a, tile=None, compression="lzw", rowsperstrip=7),
    "one strip": lambda p, a: write_tiff(p, a, tile=None, compression=None),
    "jpeg strips": lambda p, a: write_tiff(p, a, tile=None, rowsperstrip=48),
    "deflate tiles": lambda p, a: write_tiff(p, a, compression="zlib", predictor=True),
    "jpeg 2000": lambda p, a: write_tiff(p, a, compression="jpeg2000"),
    "16 bits": lambda p, a: write_tiff(p, a.astype(np.uint16) * 257, compression=None),
    "planar": lambda p, a: write_tiff(
        p, planar(a), compression="lzw", photometric="rgb", planarconfig="separate"
    ),
    "inches": lambda p, a: write_tiff(p, a, resolution=(25400, 25400), resolutionunit="INCH"),
    "imagej": lambda p, a: tifffile.imwrite(
        p, a, imagej=True, resolution=(1, 1), metadata={"unit": "um"}
    ),
    "cmyk": lambda p, a: Image.fromarray(a).convert("CMYK").save(p, "TIFF", dpi=(25400, 25400)),
    "ycbcr": lambda p, a: (
        Image.fromarray(a)
        .convert("YCbCr")
        .save(p, "TIFF", dpi=(25400, 25400), compression="tiff_lzw")
    ),
    "ome pyramid": lambda p, a: write_ome(p, a, factors=(2, 4), tile=(256, 256), compression="lzw"),
    "ome in nm": lambda p, a: write_ome(p, a, 1000, "nm"),
    "ome channels": lambda p, a: write_ome(p, planar(a), axes="CYX", photometric="minisblack"),
    "aperio with a decimal comma": lambda p, a: write_svs(p, a, LABEL, mpp="1,0"),
    "leica": lambda p, a: write_scn(p, a, (3000, 5000)),
}


@pytest.mark.parametrize("kind", WRITERS)
def test_each_layout_gives_its_pixels_and_scale_whatever_the_name(tmp_path, tissue, kind):
    WRITERS[kind](tmp_path / "slide.png", tissue)
    with open_slide(tmp_path / "slide.png") as slide:
        assert (slide.mpp, slide.width, slide.height) == (pytest.approx(1), 1536, 1024)
        assert difference(slide.read(300, 250, 1236, 774), tissue[250:, 300:]) < 3
        assert difference(slide.read_whole(4.0).pixels, shrunk(tissue, 4)) < 7


def test_slides_of_several_files_open_as_one(tmp_path, tissue):
    series = write_dicom_series(tmp_path / "series", tissue)
    for path in (series, series / "level4", write_mrxs(tmp_path / "a.mrxs", tissue)):
        with open_slide(path) as slide:
            assert slide.mpp == pytest.approx(1)
            assert difference(slide.read(0, 0, 1536, 1024), tissue) < 3


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "records no pixel size"),
        ({"resolution": (72, 72), "resolutionunit": "INCH"}, "352.8"),
        ({"resolution": (10000, 20000), "resolutionunit": "CENTIMETER"}, "not square"),
    ],
)
def test_a_pixel_size_is_never_guessed(tmp_path, tissue, options, message):
    path = write_tiff(tmp_path / "a.tiff", tissue, mpp=None, **options)
    with pytest.raises(ScaleError, match=f"{message}.*--mpp.*mpp column"):
        open_slide(path)
    with open_slide(path, mpp=0.7) as slide:
        assert slide.mpp == 0.7


@pytest.mark.parametrize("mpp", [0, -1, 20, float("nan")])
def test_an_absurd_stated_pixel_size_is_wrong_usage(cancer_slide, mpp):
    with pytest.raises(UsageError, match="pixel size must be"):
        open_slide(cancer_slide, mpp)


def test_upsampling_stops_at_its_limit(cancer_slide):
    with open_slide(cancer_slide, mpp=2.1) as slide:
        assert slide.read(0, 0, 21, 21, mpp=1).shape == (21, 21, 3)
        with pytest.raises(ScaleError, match=r"2\.1 µm/px.*0\.99 µm/px"):
            slide.read(0, 0, 21, 21, mpp=0.99)


def test_odd_downsamples_stay_aligned_at_the_far_corner(tmp_path):
    pixels = np.full((3001, 9001, 3), 255, np.uint8)
    pixels[2800:2900, 8800:8900] = 0
    with open_slide(write_tiff(tmp_path / "a.tiff", pixels, factors=(1, 3.3, 7.7))) as slide:
        for mpp in (3.5, 8.0):
            darkness = 255 - slide.read_whole(mpp).pixels[..., 1].astype(float)
            centre = np.average(np.argwhere(darkness > 20), 0, darkness[darkness > 20])
            assert (centre + 0.5) * mpp == pytest.approx((2850, 8850), abs=4)


def test_transparent_unscanned_and_outside_are_glass(tmp_path, tissue):
    clear = np.dstack([tissue, np.full(tissue.shape[:2], 255, np.uint8)])
    clear[:256, 256:512] = 0
    Image.fromarray(clear).save(tmp_path / "a.png")
    write_tiff(tmp_path / "a.tiff", clear, compression="lzw", extrasamples=["unassalpha"])
    tiles = [tissue[:256, :256].copy(), None]
    options = {"shape": (256, 512, 3), "dtype": np.uint8, "tile": (256, 256), "compression": "jpeg"}
    tifffile.imwrite(tmp_path / "sparse.tiff", iter(tiles), **options)
    for name in ("a.png", "a.tiff", "sparse.tiff"):
        with open_slide(tmp_path / name, mpp=1) as slide:
            assert (slide.read(256, -100, 256, 356) == 255).all()
            assert (slide.read(slide.width, 0, 50, 50) == 255).all()
            assert difference(slide.read(0, 0, 256, 256), tissue[:256, :256]) < 3


def test_icc_profiles_are_ignored_in_slides_and_training_tiles_alike(tmp_path, tissue):
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    swapped = profile.replace(b"rXYZ", b"....").replace(b"gXYZ", b"rXYZ").replace(b"....", b"gXYZ")
    Image.fromarray(tissue).save(tmp_path / "a.png", icc_profile=swapped)
    write_tiff(tmp_path / "a.tiff", tissue, compression=None, iccprofile=swapped)
    assert np.array_equal(read_image(tmp_path / "a.png"), tissue)
    with open_slide(tmp_path / "a.tiff") as slide:
        assert np.array_equal(slide.read(0, 0, 1536, 1024), tissue)


@pytest.mark.parametrize("turned", [False, True])
def test_overlapping_tiles_decode_each_stored_tile_once(tmp_path, tissue, monkeypatch, turned):
    pixels = np.ascontiguousarray(tissue.swapaxes(0, 1)) if turned else tissue
    corners = np.random.default_rng(0).integers(-100, 1500, (300, 2))
    with open_slide(write_tiff(tmp_path / "a.tiff", pixels)) as slide:
        alone = [slide.read(x, y, 128, 128, 2.3) for x, y in corners]
        decoded, decode = [], slide.source.decode
        monkeypatch.setattr(slide.source, "decode", lambda *at: decoded.append(at) or decode(*at))
        together = dict(slide.read_tiles(corners, 128, 2.3))
    assert set(Counter(decoded).values()) == {1}
    assert {reduction for *_, reduction in decoded} == {2}
    assert all(np.array_equal(together[i].pixels, pixels) for i, pixels in enumerate(alone))


@given(st.integers(0, 999), st.integers(1, 40))
def test_cell_shares_equal_block_means(seed, quarters):
    mask = np.random.default_rng(seed).random((23, 31)) < 0.4
    fine = np.pad(np.kron(mask, np.ones((4, 4))), [(0, -92 % quarters), (0, -124 % quarters)])
    blocks = fine.reshape(-1, quarters, fine.shape[1] // quarters, quarters).mean(axis=(1, 3))
    assert np.allclose(cell_shares(mask, quarters / 4), blocks, atol=1e-5)


def test_tiles_are_grid_coordinates_that_cover_the_tissue(benign_slide):
    with open_slide(benign_slide) as slide:
        tiles = tile_slide(slide, 256, 0.5)
    assert (tiles.corners % 128 == 0).all()
    assert tiles.tissue_shares.sum() * 0.128**2 == pytest.approx(4 * 0.75, rel=0.06)
    assert tiles.corners[:, 1].min() > 400
    assert tiles.corners[:, 1].max() < 1450


def test_a_file_of_several_scans_is_refused_rather_than_half_graded(tmp_path, tissue):
    write_tiff(tmp_path / "pages.tiff", tissue, factors=(1, 1))
    with tifffile.TiffWriter(tmp_path / "unequal.tiff") as tiff:
        for scan in (tissue, tissue[:200]):
            tiff.write(scan, resolution=(1e4, 1e4), resolutionunit="CENTIMETER", metadata=None)
    with tifffile.TiffWriter(tmp_path / "series.tiff", ome=True) as tiff:
        for scan in (tissue, tissue[:300]):
            tiff.write(scan, metadata={"PhysicalSizeX": 1, "PhysicalSizeY": 1})
    for name in ("pages.tiff", "unequal.tiff", "series.tiff"):
        with pytest.raises(SlideError, match="holds 2 scans"):
            open_slide(tmp_path / name)


def test_the_label_is_offered_for_identity_and_is_never_a_level(tmp_path, tissue):
    label = np.full((64, 96, 3), (0, 255, 0), np.uint8)  # of the slide's own shape
    path = write_svs(tmp_path / "a.svs", tissue, label)
    assert np.array_equal(identity_images(path)["label"], label)
    with open_slide(path) as slide:
        assert difference(slide.read_whole(16.0).pixels, shrunk(tissue, 16)) < 4
