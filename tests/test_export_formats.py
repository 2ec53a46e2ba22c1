"""Each export is read by something other than Acinus, and must lie on the tumour that was drawn."""

import io
import json
import shutil
from uuid import UUID
from xml.etree import ElementTree

import numpy as np
import pydicom
import pytest
import shapely
from bs4 import BeautifulSoup
from hypothesis import given
from hypothesis import strategies as st
from made_slides import read_csv, write_scn
from PIL import Image

import acinus as api
from acinus.analysis.outlines import outline, shape_of
from acinus.analysis.result import Region
from acinus.errors import UsageError
from acinus.export.formats import exported
from acinus.export.label_map import label_map
from acinus.slides.morphology import patches

pytestmark = pytest.mark.filterwarnings("ignore::bs4.XMLParsedAsHTMLWarning")
ORIGIN = np.array([3000, 5000])
ALONG = np.array([np.cos(np.radians(10)), np.sin(np.radians(10))])
MIDDLES = {"Gleason 3": 975 + 1400 * ALONG, "Gleason 4": 975 + 2000 * ALONG}
"""Of the stretches in `cancer_slide`, in µm, which are its pixels."""


@pytest.fixture(scope="module")
def analysis(tmp_path_factory, cancer_pixels):
    """Of a slide whose scanned area does not start at 0."""
    slide = write_scn(tmp_path_factory.mktemp("scn") / "a.scn", cancer_pixels, ORIGIN)
    return api.analyse(slide, "phantom")


def ring(points):
    return shapely.Polygon([(float(point["x"]), float(point["y"])) for point in points])


def as_imagescope_reads(data):
    areas = {}
    for layer in BeautifulSoup(data, "html.parser").find_all("annotation"):
        area = shapely.Polygon()
        for region in layer.find_all("region"):
            drawn = ring(region.find_all("vertex"))
            assert float(region["area"]) == pytest.approx(drawn.area, abs=0.1)
            area = area - drawn if region["negativeroa"] == "1" else area | drawn
        areas[region["text"]] = area
    return areas


def as_asap_reads(data):
    """It fills every outline, and drops the whole file if an annotation's group is not declared."""
    root = BeautifulSoup(data, "html.parser").asap_annotations
    areas = {group["name"]: shapely.Polygon() for group in root.annotationgroups.find_all("group")}
    for annotation in root.annotations.find_all("annotation"):
        points = annotation.coordinates.find_all("coordinate")
        assert [int(point["order"]) for point in points] == list(range(len(points)))
        areas[annotation["partofgroup"]] |= ring(points)
    return areas


READERS = {"imagescope": as_imagescope_reads, "asap": as_asap_reads}


@pytest.mark.parametrize("format", READERS)
def test_xml_lies_on_the_tumour_in_the_whole_slides_coordinates(tmp_path, analysis, format):
    api.write_export(analysis, format, tmp_path / "a.xml")
    areas = READERS[format]((tmp_path / "a.xml").read_bytes())
    for name, middle in MIDDLES.items():
        assert areas[name].centroid.coords[0] == pytest.approx(ORIGIN + middle, abs=60)
        wanted = analysis.tumour.pattern_mm2[int(name[-1])]
        assert areas[name].area / 1e6 == pytest.approx(wanted, rel=0.02)
    skipped = dict.fromkeys(areas.keys() - MIDDLES.keys(), "skip")
    back = api.read_annotations(tmp_path / "a.xml", skipped, ORIGIN).areas
    assert back["gleason3"].centroid.coords[0] == pytest.approx(MIDDLES["Gleason 3"], abs=60)


@given(seed=st.integers(0, 10**6))
def test_holes_and_islands_survive_every_format(analysis, seed):
    mask = np.random.default_rng(seed).random((7, 7)).repeat(3, 0).repeat(3, 1) < 0.7
    regions = [
        Region(kind="gleason3", piece=1, area_mm2=1, polygons=outline(patch, 32))
        for patch in patches(mask)
    ]
    drawn = analysis.model_copy(update={"regions": regions, "spots": ()})
    wanted = shapely.union_all([shape_of(region.polygons) for region in regions])
    for format, read in READERS.items():
        found = shapely.transform(read(exported(drawn, format))["Gleason 3"], lambda p: p - ORIGIN)
        assert (found ^ wanted).area < 1e-3 * wanted.area
    painted = label_map(drawn, drawn.slide)
    rows, columns = np.indices(painted.values[:200, :200].shape)
    centres = (columns + 0.5) * painted.factor, (rows + 0.5) * painted.factor
    wrong = shapely.contains_xy(wanted, *centres) != (painted.values[:200, :200] == 3)
    points = shapely.points(centres[0][wrong], centres[1][wrong])
    assert shapely.dwithin(wanted.boundary, points, 1.5 * painted.factor).all()


def test_a_models_name_stays_text(analysis):
    model = analysis.model.model_copy(update={"name": '<a b="c">&\x00\x1b前'})
    named = analysis.model_copy(update={"model": model})
    for format in READERS:
        root = ElementTree.fromstring(exported(named, format))
        assert '<a b="c">&前' in root.find(".//Annotation").get("Name")
    assert '<a b="c">&前' in ome_of(exported(named, "ome-tiff")).image["name"]


def ome_of(data):
    return BeautifulSoup(Image.open(io.BytesIO(data)).tag_v2[270].encode("latin-1"), "html.parser")


def test_the_ome_tiff_is_a_pyramid_of_classes_with_its_scale(analysis):
    data = exported(analysis, "ome-tiff")
    ome, image = ome_of(data), Image.open(io.BytesIO(data))
    legend = {entry["k"]: entry.text for entry in ome.mapannotation.find_all("m")}
    finest = float(ome.pixels["physicalsizex"])
    assert (int(ome.pixels["sizex"]), int(ome.pixels["sizey"])) == image.size
    assert image.width * finest == pytest.approx(analysis.slide.width, abs=4)
    assert [float(ome.plane[f"position{axis}"]) for axis in "xy"] == list(ORIGIN)
    assert UUID(ome.ome["uuid"]).version == 4  # version 1 would name the computer
    assert image.getpalette()[9:12] == [250, 228, 50]
    levels = [np.asarray(image), *map(np.asarray, image.get_child_images())]
    assert max(levels[-1].shape) <= 256
    for level, values in enumerate(levels):
        mpp = finest * 2**level
        assert set(np.unique(values)) <= {0, 1, 3, 4, 6, 7}
        for value in (3, 4):
            rows, columns = np.nonzero(values == value)
            middle = (np.array([columns.mean(), rows.mean()]) + 0.5) * mpp
            assert middle == pytest.approx(MIDDLES[legend[str(value)]], abs=60)
            wanted = analysis.tumour.pattern_mm2[value]
            assert len(rows) * mpp**2 / 1e6 == pytest.approx(wanted, rel=0.04)


def test_a_resections_map_is_bounded(analysis):
    huge = analysis.slide.model_copy(update={"width": 200_000, "height": 100_000, "mpp": 0.5})
    painted = label_map(analysis, huge)
    assert (painted.factor, painted.values.shape) == (32, (3125, 6250))


def middles_in_dicom(file):
    """By pydicom alone: each segment's middle in the slide's millimetres."""
    seg, points = pydicom.dcmread(file), {}
    labels = {own.SegmentNumber: own.SegmentLabel for own in seg.SegmentSequence}
    down, across = seg.SharedFunctionalGroupsSequence[0].PixelMeasuresSequence[0].PixelSpacing
    axes = np.reshape(seg.ImageOrientationSlide, (2, 3))[:, :2] * [[across], [down]]
    for frame, about in zip(seg.pixel_array, seg.PerFrameFunctionalGroupsSequence, strict=True):
        place = about.PlanePositionSlideSequence[0]
        corner = place.XOffsetInSlideCoordinateSystem, place.YOffsetInSlideCoordinateSystem
        label = labels[about.SegmentIdentificationSequence[0].ReferencedSegmentNumber]
        points.setdefault(label, []).append(corner + np.argwhere(frame)[:, ::-1] @ axes)
    return seg, {label: np.concatenate(own).mean(axis=0) for label, own in points.items()}


def test_a_batch_adds_exports_without_grading_again(acinus, tmp_path, dicom_slide, dicom_extra):
    slides = tmp_path / "slides"
    shutil.copytree(dicom_slide, slides / "whole")
    shutil.copytree(dicom_slide, slides / "bare")
    for file in (slides / "bare").iterdir():
        image = pydicom.dcmread(file)
        del image.FrameOfReferenceUID
        image.save_as(file)
    first = api.grade(slides, slides / "out", "phantom-tiles", exports="asap")
    bare, whole = (first.out / row["folder"] for row in first.rows)
    (whole / "asap.xml").write_text("corrected in ASAP")
    graded_at = (whole / "analysis.json").stat().st_mtime_ns

    formats = ["--export", "asap,DICOM", "--export", "ome-tiff"]
    done = acinus("grade", slides, "--out", first.out, "--model", "phantom-tiles", *formats)
    assert (done.returncode, "has no FrameOfReferenceUID" in " ".join(done.stdout.split())) == (
        1,
        1,
    )
    assert [row["status"] for row in read_csv(first.out / "results.csv")] == ["graded"] * 2
    assert (whole / "analysis.json").stat().st_mtime_ns == graded_at
    assert (whole / "asap.xml").read_text() == "corrected in ASAP"
    assert [(bare / name).exists() for name in ("patterns.dcm", "patterns.ome.tif")] == [0, 1]

    seg, middles = middles_in_dicom(whole / "patterns.dcm")
    source = pydicom.dcmread(dicom_slide / "level1")
    for name in ("PatientName", "StudyInstanceUID", "FrameOfReferenceUID"):
        assert seg.get(name) == source.get(name)
    [referenced] = seg.ReferencedSeriesSequence[0].ReferencedInstanceSequence
    assert referenced.ReferencedSOPInstanceUID == source.SOPInstanceUID
    for name, middle in MIDDLES.items():
        assert middles[name] == pytest.approx([20, 40] - middle[::-1] / 1000, abs=0.06)
    features = json.loads((whole / "regions.geojson").read_bytes())["features"]
    three = next(f for f in features if f["properties"]["classification"]["name"] == "Gleason 3")
    outlined = np.array(shapely.from_geojson(json.dumps(three)).centroid.coords[0]) - 0.5
    assert middles["Gleason 3"] == pytest.approx([20, 40] - outlined[::-1] / 1000, abs=0.003)

    shutil.copy(whole / "patterns.dcm", slides / "whole")
    again = api.grade(slides, first.out, "phantom-tiles", mpp=1.01)
    assert len(again) == 2  # no export passed for a slide
    assert {"asap.xml", "patterns.dcm"}.isdisjoint(file.name for file in whole.iterdir())


def test_a_real_scanners_header_gives_a_segmentation(data, tmp_path, dicom_extra):
    blank = api.analyse(data / "formats/dicom/sm_image.dcm", "phantom-tiles")
    api.write_export(blank, "dicom", tmp_path / "a.dcm")
    seg = pydicom.dcmread(tmp_path / "a.dcm")
    assert (seg.Modality, seg.ContainerIdentifier, seg.pixel_array.any()) == (
        "SEG",
        "S19-1_A_1_1",
        0,
    )


def test_exports_that_cannot_be_are_refused_at_once(tmp_path, analysis, cancer_slide, dicom_extra):
    for exports, cause in (("pdf", "no export 'pdf'"), ("dicom", "there is none")):
        with pytest.raises(UsageError, match=cause):
            api.grade(cancer_slide, tmp_path / "out", "phantom", exports=exports)
    assert not (tmp_path / "out").exists()
    with pytest.raises(UsageError, match="Only a DICOM slide"):
        exported(analysis, "dicom")
    with pytest.raises(UsageError, match="no pattern part"):
        exported(analysis.model_copy(update={"patterns_assessed": False}), "ome-tiff")


@pytest.mark.parametrize("database", [None])
def test_the_workstation_exports_and_audits_unless_it_withholds(lab, dicom_slide, dicom_extra):
    shutil.copytree(dicom_slide, lab.inbox / "series")
    lab.technician.post("/imports", folder=str(lab.inbox))
    lab.work()

    def download(format, status=200):
        return lab.reader.send("GET", f"/api/slides/1/exports/{format}", status)

    assert download("asap").headers["content-disposition"].endswith('"series.asap.xml"')
    for format, read in READERS.items():
        middle = read(download(format).content)["Gleason 3"].centroid.coords[0]
        assert middle == pytest.approx(MIDDLES["Gleason 3"], abs=60)
    assert "Gleason 3" in middles_in_dicom(io.BytesIO(download("dicom").content))[1]
    assert ome_of(download("ome-tiff").content).pixels["physicalsizex"] == "4.0"
    assert (
        download("qupath").json()["features"][0]["properties"]["measurements"]["Grade group"] == 2
    )
    assert lab.sql("SELECT count(*) FROM audit WHERE action = 'analysis.exported'") == [(6,)]
    shutil.rmtree(lab.inbox / "series")
    assert "cannot be read" in download("dicom", 422).json()["error"]
    lab.nobody.send("GET", "/api/slides/1/exports/asap", 401)
    lab.prefer(second_read=True)
    assert "withholds" in lab.colleague.send("GET", "/api/slides/1/exports/asap", 403).text
