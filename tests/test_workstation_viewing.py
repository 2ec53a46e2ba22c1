"""Tiles against OpenSlide, and overlays against the drawn truth."""

import io
import shutil
import threading

import numpy as np
import openslide
import psutil
import pytest
import shapely
from lab import until
from made_slides import damage_tile, shrunk, write_scn, write_svs, write_tiff
from PIL import Image

from acinus.progress import silent
from acinus.workstation.store.database import settings_of


def picture(client, path):
    return np.asarray(Image.open(io.BytesIO(client.send("GET", f"/api/slides/{path}").content)))


def difference(first, second):
    return np.abs(first.astype(int) - second).mean()


def test_tiles_are_the_files_pixels(lab, tmp_path, cancer_pixels):
    pixels, label = cancer_pixels[:1500, :3900], np.full((40, 60, 3), (200, 30, 30), np.uint8)
    files = (
        write_svs(tmp_path / "a.svs", pixels, label),
        write_scn(tmp_path / "b.scn", pixels, (3000, 700)),
    )
    for number, (file, origin) in enumerate(zip(files, [(0, 0), (3000, 700)], strict=True), 1):
        lab.add(file.read_bytes(), stain="p63")
        with openslide.OpenSlide(file) as oracle:
            truth = np.asarray(oracle.read_region(origin, 0, (3900, 1500)))[..., :3]
        tile = picture(lab.technician, f"{number}/tiles/0/3/1")
        assert difference(tile, truth[512:1024, 1536:2048]) < 4
        assert difference(tile, truth[514:1026, 1538:2050]) > 8
        assert picture(lab.technician, f"{number}/tiles/0/7/2").shape == (476, 316, 3)
        coarse = picture(lab.technician, f"{number}/tiles/3/0/0")[:187, :487]
        assert difference(coarse, shrunk(truth[:1496, :3896], 8)) < 5
        lab.technician.get(f"/slides/{number}/tiles/0/8/0", 404)
    assert difference(picture(lab.reader, "1/labels/label"), label) < 3
    lab.reader.get("/slides/1/labels/macro", 404)
    views = [
        (e["action"], e["record"])
        for e in lab.admin.get("/audit", action="slide")
        if "viewed" in e["action"]
    ]
    assert views == [
        ("slide.label_viewed", "slide 1"),
        ("slide.viewed", "slide 2"),
        ("slide.viewed", "slide 1"),
    ]


def test_a_damaged_tile_is_never_white_and_a_crashed_reader_is_replaced(
    lab, tmp_path, cancer_pixels
):
    damage_tile(file := write_tiff(tmp_path / "a.tiff", cancer_pixels), 1600, 800)
    lab.add(file.read_bytes())
    assert picture(lab.reader, "1/tiles/0/3/1")[260:500, 10:250].mean() < 130
    for child in psutil.Process().children():
        if "acinus.workstation.viewer.process" in child.cmdline():
            child.kill()
            psutil.wait_procs([child])
    assert picture(lab.reader, "1/tiles/0/0/0").shape == (512, 512, 3)


def test_an_idle_reader_lets_go_of_its_slides(tmp_path, cancer_slide, monkeypatch):
    from acinus.workstation.viewer import process
    from acinus.workstation.viewer.files import digest_of, files_of

    def is_open():
        return str(file) in {own.path for own in psutil.Process().open_files()}

    file = shutil.copy(cancer_slide, tmp_path / "a.tiff")
    request = {"task": "prepare", "file": file, "digest": digest_of(files_of(file))}
    assert process.work(request, silent)["file_mpp"] == 1
    assert is_open()
    monkeypatch.setattr(process, "IDLE_S", 0.01)
    threading.Thread(target=process.close_when_idle, daemon=True).start()
    until(lambda: not is_open(), 10)


def test_overlays_lie_on_the_tumour_and_name_what_was_not_assessed(lab):
    with lab.station.writing() as db:
        settings_of(db).model = "phantom-tiles"
    lab.case("cancer")
    found = lab.reader.get("/slides/1/overlays")
    layers = {layer["key"]: layer for layer in found["layers"]}
    assert [layers[key]["state"] for key in ("cribriform", "attention", "excluded")] == [
        "not assessed"
    ] * 2 + ["shown"]
    three, four, five = (
        shapely.MultiPolygon([(p[0], p[1:]) for p in paint["polygons"]])
        for paint in layers["patterns"]["paints"]
    )
    assert five.is_empty
    assert three.centroid.distance(four.centroid) == pytest.approx(600, abs=60)
    assert four.contains(
        shapely.Point(next(p["centre"] for p in found["places"] if p["title"] == "Gleason 4"))
    )

    bow_tie = [[-50, 0], [900, 900], [900, 0], [0, 900]]
    lab.reader.post("/slides/1/regions", kind="cribriform", points=bow_tie)
    lab.reader.post("/slides/1/regions", 422, kind="benign", points=[[0, 0], [5, 5], [9, 9]])
    lab.technician.post("/slides/1/regions", 403, kind="benign", points=bow_tie)
    [drawn] = lab.colleague.get("/slides/1/overlays")["drawn"]
    assert (drawn["by"], drawn["points"][0]) == ("The reader", [0, 0])
    lab.prefer(second_read=True)
    assert lab.colleague.get("/slides/1/overlays")["drawn"] == []
    lab.colleague.call("DELETE", f"/regions/{drawn['id']}", 404)
