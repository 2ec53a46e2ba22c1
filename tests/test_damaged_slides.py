import shutil
import tracemalloc

import numpy as np
import pytest
import simplejpeg
import tifffile
from made_slides import damage_tile, write_ome, write_scn, write_svs, write_tiff
from PIL import Image

from acinus import analyse, open_slide
from acinus.errors import SlideError, UnreadableError
from acinus.slides.identity import identity_images
from acinus.slides.masks import read_mask


def codes(analysis):
    return {reason.code for reason in analysis.reasons}


@pytest.mark.parametrize("keep", [0, 0.5])
@pytest.mark.parametrize("through_openslide", [False, True])
def test_one_bad_tile_is_unread_and_the_rest_is_read(
    tmp_path, cancer_pixels, keep, through_openslide
):
    path = tmp_path / "a.tiff"
    write_scn(path, cancer_pixels, (0, 0)) if through_openslide else write_tiff(path, cancer_pixels)
    damage_tile(path, 1400, 1100, keep=keep)
    with open_slide(path) as slide:
        with pytest.raises(UnreadableError):
            slide.read(1400, 1100, 10, 10)
        assert slide.read(2000, 1100, 100, 100).mean() < 220
        [(_, region)] = slide.read_tiles(np.array([[1280, 1024]]), 256, 1.0)
        assert region.unread.all()
        assert region.pixels.max() < 200, "unread tissue must not look like glass"
    found = analyse(path, "phantom")
    assert found.gleason_score == "3+4"
    assert "unread" in codes(found)
    assert 0.256**2 <= found.excluded_mm2["unread"] < 0.45
    assert any(region.kind == "unread" for region in found.regions)


@pytest.mark.parametrize("compression", [None, "lzw", "zlib", "packbits", "zstd"])
@pytest.mark.parametrize("layout", [{"tile": (256, 256)}, {"rowsperstrip": 256}])
def test_a_short_tile_or_strip_is_not_padded(tmp_path, cancer_pixels, compression, layout):
    def written(name, pixels, share):
        tifffile.imwrite(path := tmp_path / name, pixels, compression=compression, **layout)
        with tifffile.TiffFile(path, mode="r+") as tiff:
            tags = tiff.pages.first.tags
            lengths = tags.get("TileByteCounts") or tags["StripByteCounts"]
            lengths.overwrite((int(share * lengths.value[0]), *lengths.value[1:]))
        return path

    tissue = cancer_pixels[900:1500, 1200:1800].copy()
    tissue[200:] = 0  # as padding looks
    with open_slide(written("whole.tiff", tissue, 1), mpp=1) as slide:
        assert np.array_equal(slide.read(0, 0, 600, 600), tissue)
    short = open_slide(written("short.tiff", tissue, 0.5), mpp=1)
    with short, pytest.raises(UnreadableError):
        short.read(0, 0, 10, 10)
    for kind in ("u1", "u2"):
        labels = (tissue[..., 1] % 5).astype(kind)
        assert np.array_equal(read_mask(written("whole.tiff", labels, 1), 600)[0], labels)
        with pytest.raises(SlideError):
            read_mask(written("short.tiff", labels, 0.5), 600)


def test_cancer_hidden_by_damage_never_reads_as_benign(tmp_path, cancer_slide):
    path = shutil.copy(cancer_slide, tmp_path / "a.tiff")
    for x in range(1900, 3300, 200):
        for y in range(600, 2000, 200):
            damage_tile(path, x, y)
    found = analyse(path, "phantom")
    assert (found.status, found.gleason_score, found.tumour_mm) == ("incomplete", None, None)


def test_a_bad_tile_of_a_coarse_level_is_rebuilt_from_a_finer_one(tmp_path, cancer_slide):
    path = shutil.copy(cancer_slide, tmp_path / "a.tiff")
    damage_tile(path, 0, 0, level=1)
    found = analyse(path, "phantom")
    assert (found.gleason_score, found.excluded_mm2["unread"]) == ("3+4", 0)
    assert found.tissue_mm == pytest.approx(3, rel=0.03)


@pytest.mark.parametrize("level", [0, 1])
def test_a_missing_tile_is_not_glass_where_another_level_has_tissue(tmp_path, cancer_slide, level):
    path = shutil.copy(cancer_slide, tmp_path / "a.tiff")
    with tifffile.TiffFile(path, mode="r+") as tiff:
        counts = tiff.pages[level].tags["TileByteCounts"]
        counts.overwrite([0] * len(counts.value))
    with open_slide(path) as slide:
        assert slide.read(0, 0, 100, 100).min() > 235
        if level == 0:
            with pytest.raises(UnreadableError):
                slide.read(2200, 1100, 100, 100)
    assert analyse(path, "phantom").status == ("graded" if level else "incomplete")


@pytest.mark.parametrize(("page", "status"), [(0, "incomplete"), (2, "graded")])
def test_an_aperio_files_missing_tiles_are_not_glass_either(tmp_path, cancer_pixels, page, status):
    path = write_svs(tmp_path / "a.svs", cancer_pixels, np.zeros((90, 120, 3), np.uint8))
    with tifffile.TiffFile(path, mode="r+") as tiff:
        counts = tiff.pages[page].tags["TileByteCounts"]
        counts.overwrite([0] * len(counts.value))
    assert analyse(path, "phantom").status == status


@pytest.mark.parametrize("share", [0, 0.00001, 0.0005, 0.5, 0.999])
@pytest.mark.parametrize("suffix", [".tiff", ".png", ".jpg"])
def test_a_file_cut_short_is_named(tmp_path, cancer_pixels, share, suffix):
    path, pixels = tmp_path / f"a{suffix}", cancer_pixels[800:1400, 1500:2500]
    write_tiff(path, pixels) if suffix == ".tiff" else Image.fromarray(pixels).save(path)
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * share)])
    with pytest.raises(SlideError, match=r"empty|cut short|known format"):
        analyse(path, "phantom", mpp=1)


@pytest.mark.filterwarnings("ignore:::PIL.TiffImagePlugin")
def test_random_damage_to_a_header_gives_a_result_or_a_named_error(tmp_path, cancer_pixels):
    path = write_tiff(tmp_path / "a.tiff", cancer_pixels[900:1412, 1500:2012], factors=(1, 2))
    clean, rng, outcomes = path.read_bytes(), np.random.default_rng(0), set()
    for _ in range(300):
        damaged = bytearray(clean)
        for at in rng.integers(4, 330, 2):
            damaged[at] = rng.integers(256)
        path.write_bytes(damaged)
        try:
            with open_slide(path) as slide:
                slide.read(0, 0, 300, 300)
            outcomes.add("read")
        except SlideError:
            outcomes.add("named")
    assert outcomes == {"read", "named"}


@pytest.mark.parametrize("tiled", [True, False])
def test_absurd_dimensions_are_refused_from_the_header(tmp_path, tiled):
    options = {} if tiled else {"tile": None, "compression": None}
    path = write_tiff(tmp_path / "a.tiff", np.zeros((256, 256, 3), np.uint8), **options)
    with tifffile.TiffFile(path, mode="r+") as tiff:
        for tag in ("ImageWidth", "ImageLength"):
            tiff.pages[0].tags[tag].overwrite(2_000_000_000)
    with pytest.raises(SlideError, match="2,000,000,000"):
        open_slide(path)


def test_a_slide_larger_than_any_glass_is_refused(tmp_path):
    path = write_tiff(tmp_path / "a.tiff", np.zeros((16, 30000, 3), np.uint8), mpp=8)
    with pytest.raises(SlideError, match="limit is 160 mm"):
        open_slide(path)


def test_a_resection_sized_slide_takes_bounded_memory(tmp_path, cancer_pixels):
    """100,000 × 200,000 px at 0.25 µm/px, unscanned but for one core in the far corner."""
    core = Image.fromarray(cancer_pixels[:2048, :4096])
    with tifffile.TiffWriter(tmp_path / "a.tiff", bigtiff=True) as tiff:
        for factor in (1, 4, 16):
            level = np.asarray(core.resize((16384 // factor, 8192 // factor), 0))
            shape = 100_000 // factor, 200_000 // factor
            grid = [-(-side // 512) for side in shape]
            top, left = 90_112 // factor, 180_224 // factor

            def tiles(grid=grid, level=level, top=top, left=left):
                for row, column in np.ndindex(*grid):
                    y, x = row * 512 - top, column * 512 - left
                    tile = level[y : y + 512, x : x + 512] if min(x, y) >= 0 else level[:0]
                    yield simplejpeg.encode_jpeg(tile.copy(), 90) if tile.size else b""

            tiff.write(
                tiles(),
                shape=(*shape, 3),
                dtype=np.uint8,
                tile=(512, 512),
                compression="jpeg",
                subfiletype=int(factor > 1),
                metadata=None,
            )
    tracemalloc.start()
    found = analyse(tmp_path / "a.tiff", "phantom", mpp=0.25)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (found.gleason_score, found.tissue_mm) == ("3+4", pytest.approx(3, rel=0.03))
    assert peak < 600e6


@pytest.mark.parametrize(
    ("tag", "value", "message"),
    [("ImageWidth", 3_000_000, "in one piece"), ("SamplesPerPixel", 60_000, "values a pixel")],
)
def test_strips_that_would_fill_the_memory_are_refused(tmp_path, tag, value, message):
    options = {"tile": None, "compression": "zlib", "rowsperstrip": 1}
    path = write_tiff(tmp_path / "a.tiff", np.zeros((256, 8, 3), np.uint8), **options)
    with tifffile.TiffFile(path, mode="r+") as tiff:
        tiff.pages[0].tags[tag].overwrite(value, dtype="I")
    with pytest.raises(SlideError, match=message):
        open_slide(path, mpp=0.05)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('SizeT="1"', 'SizeT="1000000000"', "3,000,000,000 scans or planes"),
        ('PlaneCount="1"', 'PlaneCount="1000000000"', "1,000,000,000 scans or planes"),
        ("<OME ", '<!DOCTYPE a [<!ENTITY a "b">]><OME ', "XML entities"),
        ('Count="1"/>', 'Count="1"><UUID FileName="b.tiff">b</UUID></TiffData>', "several files"),
    ],
)
def test_an_ome_header_is_checked_before_it_is_followed(tmp_path, old, new, message):
    path = write_ome(tmp_path / "a.tiff", np.zeros((16, 16, 3), np.uint8))
    tifffile.tiffcomment(path, tifffile.tiffcomment(path).replace(old, new).encode())
    with pytest.raises(SlideError, match=message):
        open_slide(path)


def test_channels_that_the_header_does_not_describe_are_not_read_as_grey(tmp_path):
    planes = np.zeros((3, 16, 16), np.uint8)
    path = write_ome(tmp_path / "a.tiff", planes, axes="CYX", photometric="minisblack")
    tifffile.tiffcomment(path, tifffile.tiffcomment(path).replace("XYCZT", "XY").encode())
    with pytest.raises(SlideError, match="does not say what the file's planes are"):
        open_slide(path)


def test_openslide_is_not_asked_for_a_tile_or_label_that_would_abort_it(tmp_path):
    pixels = np.zeros((256, 256, 3), np.uint8)
    with tifffile.TiffFile(write_tiff(tmp_path / "a.tiff", pixels), mode="r+") as tiff:
        tiff.pages[0].tags["PhotometricInterpretation"].overwrite(0)  # not for the fast path
        tiff.pages[0].tags["TileWidth"].overwrite(2**30, dtype="I")
    with tifffile.TiffFile(write_svs(tmp_path / "a.svs", pixels, pixels), mode="r+") as tiff:
        tiff.pages[3].tags["ImageWidth"].overwrite(2**21, dtype="I")
    for read, name in ((open_slide, "a.tiff"), (identity_images, "a.svs")):
        with pytest.raises(SlideError, match="in one piece"):
            read(tmp_path / name)


def test_a_masks_omitted_tiles_are_unmarked_and_jpeg_is_refused_in_a_tiff_too(tmp_path):
    tile, path = np.full((16, 16), 4, np.uint8), tmp_path / "mask.tiff"
    options = {"dtype": np.uint8, "compression": "zlib"}
    tifffile.imwrite(path, iter([tile, None]), shape=(16, 32), tile=(16, 16), **options)
    assert np.array_equal(read_mask(path, 32)[0], np.hstack([tile, 0 * tile]))
    with pytest.raises(SlideError, match="JPEG blurs"):
        read_mask(write_tiff(path, tile), 16)
    tifffile.imwrite(path, iter([b""] * 99), shape=(99 * 4096, 4096), tile=(4096, 4096), **options)
    with pytest.raises(SlideError, match="too large"):
        read_mask(path, 4096)
