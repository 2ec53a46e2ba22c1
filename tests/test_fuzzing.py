"""Damaged files and odd text give a sound result or a named error.

ACINUS_FUZZ_CASES sets how many of each kind are tried.
"""

import json
import os
import random
import shutil
from contextlib import suppress
from pathlib import Path

import h5py
import made_damage as damage
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from made_data import box, feature, imagescope, region
from made_sets import workbook, write_foreign
from made_slides import write_ome, write_svs, write_tiff
from PIL import Image

import acinus
from acinus.clinical.class_map import ClassMap
from acinus.clinical.gleason import parse_score
from acinus.datasets.feature_files import describe, read_bag, write_features
from acinus.errors import UsageError
from acinus.slides.masks import read_mask
from acinus.training.recipe import TileRecipe
from acinus.training.recipe_files import RECIPES, checked, overlaid, read_recipe

CASES = int(os.environ.get("ACINUS_FUZZ_CASES", "40"))
STORED = Path(__file__).with_name("stored")
PIXELS = (
    np.random.default_rng(0).integers(256, size=(8, 12, 3), dtype="u1").repeat(4, 0).repeat(4, 1)
)
MASK = np.array([0, 3, 4, 5], "u1")[PIXELS[..., 0] % 4]
TILED = {"tile": (16, 16), "factors": (1, 2)}
TABLE = """path,label,mpp,x,y,side_px,patient,split,fold,gleason_score,grade_group,mask,exhaustive
a/b.png,G3,0.5,0,10,256,00123,train,1,3+4,2,m.png,true
c.png,benign,1,,,,1E5,test,2,negative,0,,no
"""
ROWS = [dict(zip(*(TABLE.split()[n].split(",") for n in (0, 1)), strict=True)) | {"mpp": 0.5}]
ASAP = """<ASAP_Annotations><Annotations><Annotation Name="a" Type="Polygon" PartOfGroup="G4">
<Coordinates><Coordinate Order="0" X="0" Y="0"/><Coordinate Order="1" X="9,5" Y="0"/>
<Coordinate Order="2" X="9" Y="9"/></Coordinates></Annotation></Annotations>
<AnnotationGroups><Group Name="G4" PartOfGroup="None"/></AnnotationGroups></ASAP_Annotations>"""
LAYERS = {
    "G3": [region(box(0, 0, 90, 90)), region(box(5, 5, 9, 9), NegativeROA=1)],
    "G4": [region([(50, 50), (120, 99)], Type=2), region([(1, 1), (5, 5)], Type=3)],
}
FEATURES = [feature("G3", box(0, 0, 90, 90), box(5, 5, 9, 9)), feature("G5", box(50, 50, 99, 99))]


def table(path):
    for sample in acinus.read_manifest(path).samples:
        assert sample.mpp is None or 0.05 <= sample.mpp <= 10
        assert sample.grade_group in (None, *range(6))
        for file in filter(None, (sample.file, sample.mask)):
            with suppress(OSError):
                file.stat()


def outlines(path):
    found = acinus.read_annotations(path)
    assert all(area.is_valid and area.area < 1e17 for area in found.areas.values())
    assert found.mpp is None or 0 < found.mpp < np.inf


def slide(path):
    with acinus.open_slide(path, 1) as opened:
        assert opened.read_region(0, 0, 12, 8, 4).pixels.shape == (8, 12, 3)
        return opened.read(0, 0, 48, 32)


def mask(path):
    values, names = read_mask(path, 48)
    assert set(np.unique(values)) == set(names)
    return values


def features(path):
    found, bag = describe(path), read_bag(path)
    assert len(bag.features) == len(bag.coords) == found.tiles
    assert np.isfinite(bag.coords).all()
    return np.column_stack([bag.features, bag.coords])


def recipe(path):
    checked(TileRecipe, read_recipe(path))


def model(path):
    shutil.copy(STORED / "model-5/patterns.onnx", path.parent)
    acinus.load_model(shutil.copy(path, path.with_name("model.json")).parent)


def text(content):
    return lambda path: path.write_text(content, "utf-8")


def copy(source):
    return lambda path: shutil.copy(source, path)


def picture(pixels, kind):
    return lambda path: Image.fromarray(pixels).save(path, kind)


def tiff(pixels, **options):
    return lambda path: write_tiff(path, pixels, **options)


def foreign(tool):
    return lambda path: write_foreign(path, np.eye(3, dtype="f4"), np.ones((3, 2)), tool)


def own_features(path):
    old = STORED / "features-3/slide.h5"
    write_features(path, read_bag(old), describe(old).kind, describe(old).origin)


def compressed(path):
    with h5py.File(path, "w") as file:
        file.create_dataset("features", data=np.eye(9), chunks=(1, 9), compression="gzip")
        file.create_dataset("coords", data=np.ones((9, 2)), compression="lzf", shuffle=True)


KINDS = {
    "csv": (text(TABLE), damage.in_words, table),
    "tsv": (text(TABLE.replace(",", "\t")), damage.in_words, table),
    "xlsx": (lambda path: workbook(path, ROWS), damage.in_zip, table),
    "imagescope": (lambda path: imagescope(path, LAYERS, 0.5), damage.in_words, outlines),
    "asap": (text(ASAP), damage.in_words, outlines),
    "qupath": (text(json.dumps(FEATURES)), damage.in_json, outlines),
    "jpeg tiles": (tiff(PIXELS, **TILED), damage.in_tiff, slide),
    "strips": (tiff(PIXELS, tile=None, compression="lzw", rowsperstrip=9), damage.in_tiff, slide),
    "aperio": (lambda path: write_svs(path, PIXELS, PIXELS), damage.in_tiff, slide),
    "ome": (lambda path: write_ome(path, PIXELS, factors=(2,)), damage.in_tiff, slide),
    "jpeg": (picture(PIXELS, "JPEG"), damage.in_bytes, slide),
    "png": (picture(PIXELS, "PNG"), damage.in_bytes, slide),
    "png mask": (picture(MASK, "PNG"), damage.in_bytes, mask),
    "tiff mask": (tiff(MASK, compression="zlib", tile=(16, 16)), damage.in_tiff, mask),
    "deep mask": (tiff(MASK.astype("u2"), compression="zlib", tile=None), damage.in_tiff, mask),
    "own features": (own_features, damage.in_bytes, features),
    "compressed features": (compressed, damage.in_bytes, features),
    "trident": (foreign("TRIDENT"), damage.in_bytes, features),
    "stamp": (foreign("STAMP"), damage.in_bytes, features),
    "recipe": (copy(RECIPES / "starter.toml"), damage.in_words, recipe),
    "model": (copy(STORED / "model-5/model.json"), damage.in_json, model),
    "analysis": (copy(STORED / "analysis-3.json"), damage.in_json, acinus.Analysis.load),
}
pytestmark = pytest.mark.filterwarnings("ignore:::PIL.TiffImagePlugin")
WITH_CHECKSUMS = ("png", "png mask", "own features")


def is_refused(kind, path, clean, expected, seed):
    _, spoil, read = KINDS[kind]
    path.write_bytes(spoil(clean, random.Random(seed)))
    try:
        found = read(path)
    except acinus.AcinusError as error:
        assert len(str(error).split("\n")) == 1
        return True
    assert kind not in WITH_CHECKSUMS or np.array_equal(found, expected)
    return False


@pytest.mark.parametrize("kind", KINDS)
def test_a_damaged_file_is_read_or_refused_by_name(tmp_path, kind):
    write, _, read = KINDS[kind]
    write(path := tmp_path / "case")
    clean, expected = path.read_bytes(), read(path)
    assert any([is_refused(kind, path, clean, expected, seed) for seed in range(CASES)])  # noqa: C419


@settings(max_examples=CASES)
@given(st.text("0234567+= ٣") | st.from_regex(r" ?[2-6] ?\+ ?[2-6]( ?= ?\d\d?)?", fullmatch=True))
def test_a_score_is_what_its_text_says(written):
    with suppress(ValueError):
        score, parts = parse_score(written), written.replace(" ", "").split("=")
        assert parts[0] == str(score or "0+0")
        assert int(parts[-1].partition("+")[0]) == (
            sum(map(int, parts[0].split("+"))) if parts[1:] else int(parts[0][0])
        )


NAMES = st.text(max_size=4) | st.sampled_from(["G3", "g 3", "NC", "ignore", "Tumour"])


@settings(max_examples=CASES)
@given(st.dictionaries(NAMES, NAMES, max_size=3), NAMES)
def test_only_a_benign_name_gives_benign(entries, name):
    with suppress(UsageError):
        if ClassMap(entries).known(name) == "benign":
            spelt = [name, *entries.values()]
            assert any("nc" in "".join(filter(str.isalpha, own)).casefold() for own in spelt)


SETTINGS = [
    f"{section}.{name}"
    for section, own in TileRecipe().model_dump().items()
    for name in (own if isinstance(own, dict) else ["x"])
]


@settings(max_examples=CASES)
@given(st.sampled_from([*SETTINGS, *TileRecipe.model_fields]), st.sampled_from(damage.VALUES))
def test_a_setting_is_taken_or_refused_by_name(name, value):
    with suppress(UsageError):
        made = checked(TileRecipe, overlaid({}, {name: value}))
        assert TileRecipe.model_validate(made.model_dump()) == made
