import json
import math
import re

import pytest
import shapely
from made_data import box, feature, imagescope, region

from acinus import read_annotations
from acinus.errors import AnnotationError
from acinus.slides.annotations import outlines
from acinus.slides.annotations.outlines import read_drawing

REAL_NAMES = ["malignant", "unnamed", "CaP", "#ff0000", "#00ffff", "brush", "ellipse", "polygon"]


def areas(path, class_map=None):
    return {name: area.area for name, area in read_annotations(path, class_map).areas.items()}


def test_every_real_file_loads_given_a_class_map(data):
    files = sorted((data / "annotations").iterdir())
    assert len(files) == 9
    for file in files:
        found = read_annotations(file, dict.fromkeys(REAL_NAMES, "G3"))
        if kind := re.search("line|point", file.name):
            assert (found.areas, found.skipped) == ({}, {kind[0]: 1})
            continue
        assert found.areas["gleason3"].is_valid
        assert found.areas["gleason3"].area > 1000
        with pytest.raises(AnnotationError, match="--map NAME=CLASS"):
            read_annotations(file)


def test_imagescope_areas_agree_with_the_files_own(data):
    file = data / "annotations/imagescope-TCGA-EJ-5518.xml"
    stated = list(map(float, re.findall(r' Area="([\d.]+)"', file.read_text())))
    assert len(stated) == 4
    assert [s.area.area for s in read_drawing(file).shapes] == pytest.approx(stated, rel=0.005)


def test_a_real_hole_is_kept(data):
    file = data / "annotations/holed.geojson"
    expected = shapely.from_geojson(file.read_text())
    assert expected.interiors
    assert areas(file, {"unnamed": "G4"}) == pytest.approx({"gleason4": expected.area})


def test_imagescope_shapes(tmp_path):
    layers = {
        "Gleason 3": [
            region(box(10, 10, 20, 20), NegativeROA=1),  # before what it cuts
            region(box(0, 0, 100, 100), Type=1),
            region(box(12, 12, 14, 14)),  # an island in the hole
            region([(0, 0), (9, 9)], Type=3),
            region([(0, 0), (9, 9)], Type=4),
        ],
        "GP4": [region([(200, 0), (400, 100)], Type=2)],
        "pattern 5": [region([(0, 200), (100, 300), (100, 200), (0, 300)])],  # a bow tie
        "Holes": [region(box(290, 40, 300, 50), NegativeROA=1)],
    }
    file = imagescope(tmp_path / "a.xml", layers)
    expected = {"gleason3": 9904, "gleason4": math.pi * 5000 - 100, "gleason5": 5000}
    assert areas(file) == pytest.approx(expected, rel=2e-4)
    assert read_annotations(file).skipped == {"arrow": 1, "ruler": 1}


def test_the_higher_pattern_wins_and_fills_a_lower_ones_hole(tmp_path):
    layers = {
        "G4": [region(box(50, 0, 150, 100)), region(box(60, 10, 70, 20), NegativeROA=1)],
        "G3": [region(box(0, 0, 100, 100))],
        "benign": [region(box(0, 0, 200, 100))],
    }
    found = areas(imagescope(tmp_path / "a.xml", layers))
    assert found == {"gleason4": 9900, "gleason3": 5100, "benign": 5000}


def test_an_outline_that_goes_round_twice_keeps_its_middle(tmp_path):
    ring = [*box(0, 0, 100, 100), (0, 0), *box(10, 10, 90, 90), (10, 10)]
    assert areas(imagescope(tmp_path / "a.xml", {"G3": [region(ring)]})) == {"gleason3": 10_000}


def test_the_class_may_be_in_the_text_the_attribute_or_the_colour(tmp_path):
    square = box(0, 0, 10, 10)
    file = imagescope(tmp_path / "a.xml", {"Layer 1": [region(square, Text="gleason_4")]})
    assert areas(file) == {"gleason4": 100}
    imagescope(file, {"": [region(square)]})
    assert areas(file, {"#FF0000": "g5"}) == {"gleason5": 100}
    attribute = '<Attributes><Attribute Name="Description" Value="GP3"/></Attributes><Regions>'
    file.write_text(file.read_text().replace("<Regions>", attribute))
    assert areas(file) == {"gleason3": 100}


def test_a_strange_name_is_never_taken_as_its_benign_layer(tmp_path):
    file = imagescope(tmp_path / "a.xml", {"benign": [region(box(0, 0, 9, 9), Text="PIN?")]})
    with pytest.raises(AnnotationError, match=r"'PIN\?' \(or 'benign', '#ff0000'\)"):
        read_annotations(file)
    assert areas(file, {"pin?": "ignore"}) == {"ignore": 81}
    assert areas(file, {"PIN?": "skip"}) == {}


def test_asap_with_decimal_commas_and_corners_out_of_order(tmp_path):
    corners = [(0, "0,5", 0), (2, "10,5", 10), (1, "10,5", 0), (3, "0,5", 10)]
    listed = "".join(f'<Coordinate Order="{n}" X="{x}" Y="{y}"/>' for n, x, y in corners)
    shapes = "".join(
        f'<Annotation Name="{name}" Type="{kind}" PartOfGroup="{group}">{listed}</Annotation>'
        for name, kind, group in [("G4", "Rectangle", "None"), ("Annotation 1", "PointSet", "x")]
    )
    file = tmp_path / "a.xml"
    file.write_text(f"<ASAP_Annotations><Annotations>{shapes}</Annotations></ASAP_Annotations>")
    assert (areas(file), read_annotations(file).skipped) == ({"gleason4": 100}, {"point": 1})


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_qupath_in_each_wrapping_and_encoding(tmp_path, encoding):
    holed = feature("Tumör", box(0, 0, 10, 10), box(1, 1, 3, 3))
    several = holed | {
        "geometry": {"type": "MultiPolygon", "coordinates": [holed["geometry"]["coordinates"]]}
    }
    cell = feature("Tumör", box(50, 50, 60, 60)) | {"properties": {"objectType": "cell"}}
    for document in (holed, [several, cell], {"type": "FeatureCollection", "features": [holed]}):
        (tmp_path / "a.xml").write_text(json.dumps(document, ensure_ascii=False), encoding)
        assert areas(tmp_path / "a.xml", {"Tumör": "G3"}) == {"gleason3": 96}


def test_only_qupath_starts_at_the_scanned_areas_corner(tmp_path):
    square = box(100, 200, 110, 210)
    (tmp_path / "a.json").write_text(json.dumps(feature("G3", square)))
    imagescope(tmp_path / "a.xml", {"G3": [region(square)]})
    found = (read_annotations(tmp_path / name, origin=(30, 40)) for name in ("a.json", "a.xml"))
    assert [own.areas["gleason3"].bounds[:2] for own in found] == [(100, 200), (70, 160)]


BOMB = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(9))


@pytest.mark.parametrize(
    "text",
    [
        "",
        "<Annotations><Annotation>",
        "<svg/>",
        '{"name": "not GeoJSON"}',
        "[" * 100_000,
        json.dumps(feature("G3", box(0, 0, math.inf, 1))),
        f"<Annotations><Annotation>{region([('a', 1)])}</Annotation></Annotations>",
        f'<!DOCTYPE a [<!ENTITY e0 "ha">{BOMB}]><Annotations>&e9;</Annotations>',
    ],
    ids=range(8),
)
def test_a_broken_file_is_named(tmp_path, text):
    (tmp_path / "broken.xml").write_text(text)
    with pytest.raises(AnnotationError, match=r"broken\.xml"):
        read_annotations(tmp_path / "broken.xml")


def test_a_file_over_the_limit_is_refused_unread(tmp_path, monkeypatch):
    monkeypatch.setattr(outlines, "MAX_BYTES", 10)
    with pytest.raises(AnnotationError, match="over the limit"):
        read_annotations(imagescope(tmp_path / "a.xml", {}))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('<!DOCTYPE a [<!ENTITY a "b">]><Annotations/>', "XML entities"),
        ("<Annotations>" + "<Annotation>" * 21 + "</Annotation>" * 21 + "</Annotations>", "nested"),
        ("[" * 100_000, "nested too deeply"),
        (
            json.dumps(feature("G3", [(n * n * 7919 % 5003, n**3 % 4999) for n in range(5000)])),
            "crosses itself over 20,000 times",
        ),
    ],
    ids=["entities", "deep XML", "deep JSON", "scribble"],
)
def test_a_small_file_cannot_stand_for_endless_work(tmp_path, text, message):
    (tmp_path / "a.xml").write_text(text)
    with pytest.raises(AnnotationError, match=message):
        read_annotations(tmp_path / "a.xml")
