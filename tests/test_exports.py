import itertools
import json

import cv2
import numpy as np
import pytest
import shapely
from made_slides import write_scn, write_svs
from PIL import Image

from acinus import Analysis, analyse, write_outputs
from acinus.errors import UsageError
from acinus.export.geojson import to_geojson
from acinus.export.style import STYLES

# Machado, Oliveira and Fernandes (2009), at full severity, for linear RGB.
SIGHT = {
    "usual": np.eye(3),
    "protan": [[0.152, 1.053, -0.205], [0.115, 0.786, 0.099], [-0.004, -0.048, 1.052]],
    "deutan": [[0.367, 0.861, -0.228], [0.280, 0.673, 0.047], [-0.012, 0.043, 0.969]],
    "tritan": [[1.256, -0.077, -0.179], [-0.078, 0.931, 0.148], [0.005, 0.691, 0.304]],
    "no colour": [[0.213, 0.715, 0.072]] * 3,
}


@pytest.fixture(scope="module")
def analysis(cancer_slide):
    return analyse(cancer_slide, "phantom")


def shapes(analysis, name):
    features = json.loads(json.dumps(to_geojson(analysis)))["features"]
    named = [f for f in features if f["properties"]["classification"]["name"] == name]
    return [shapely.from_geojson(json.dumps(feature)) for feature in named]


@pytest.mark.parametrize("sight", SIGHT)
def test_the_patterns_colours_differ_for_every_reader(sight):
    colours = np.array([STYLES[f"gleason{p}"].colour for p in (3, 4, 5)]) / 255
    seen = (colours**2.2 @ np.transpose(SIGHT[sight])).clip(0, 1) ** (1 / 2.2)
    lab = cv2.cvtColor(seen[None].astype(np.float32), cv2.COLOR_RGB2Lab)[0]
    assert min(np.linalg.norm(a - b) for a, b in itertools.combinations(lab, 2)) > 25


def test_geojson_lies_on_the_drawn_tumour_with_its_area(analysis):
    [three] = shapes(analysis, "Gleason 3")
    along = 1400 * np.array([np.cos(np.radians(10)), np.sin(np.radians(10))])
    assert three.is_valid
    assert three.centroid.coords[0] == pytest.approx(975 + along, abs=60)
    assert three.area / 1e6 == pytest.approx(analysis.tumour.pattern_mm2[3], rel=0.02)


def test_geojson_starts_at_the_corner_of_the_scanned_area(tmp_path, analysis, cancer_pixels):
    moved = analyse(write_scn(tmp_path / "a.scn", cancer_pixels, (3000, 5000)), "phantom")
    assert moved.slide.origin == (3000, 5000)
    [here], [there] = shapes(analysis, "Tissue"), shapes(moved, "Tissue")
    assert here.bounds == pytest.approx(there.bounds, abs=10)


def test_the_overlays_scale_bar_measures_the_tumour(tmp_path, analysis):
    write_outputs(analysis, tmp_path)
    page = np.asarray(Image.open(tmp_path / "overlay.jpg")).astype(int)
    bar_px = (page[-130:, -240:].max(axis=2) < 60).sum(axis=1)
    bar_px = np.median(bar_px[bar_px > 90])
    yellow = (page[:-160, :, 1] - page[:-160, :, 2] > 70) & (
        page[:-160, :, 0] - page[:-160, :, 1] < 40
    )
    per_mm = np.sqrt(yellow.sum() / analysis.tumour.pattern_mm2[3])
    assert bar_px == pytest.approx(0.2 * per_mm, rel=0.15)


def test_a_stored_analysis_opens_whole_and_exports_again(tmp_path, analysis):
    write_outputs(analysis, tmp_path / "a")
    stored = tmp_path / "a/analysis.json"
    write_outputs(Analysis.load(stored), tmp_path / "b")
    for name in ("analysis.json", "overlay.jpg", "regions.geojson"):
        assert (tmp_path / "a" / name).read_bytes() == (tmp_path / "b" / name).read_bytes()
    fields = json.loads(stored.read_text())
    assert (fields["gleason_score"], fields["grade_group"]) == ("3+4", 2)
    stored.write_text(json.dumps(fields | {"format_version": 99}))
    with pytest.raises(UsageError, match="upgrade Acinus"):
        Analysis.load(stored)


def test_no_output_carries_the_label_or_the_header(tmp_path, cancer_pixels):
    label = np.full((400, 400, 3), (0, 255, 0), np.uint8)
    write_outputs(
        analyse(write_svs(tmp_path / "a", cancer_pixels, label), "phantom"), tmp_path / "r"
    )
    page = np.asarray(Image.open(tmp_path / "r/overlay.jpg")).astype(int)
    assert (page[..., 1] - page[..., 0]).max() < 100
    assert not any(b"Patient" in path.read_bytes() for path in (tmp_path / "r").iterdir())
