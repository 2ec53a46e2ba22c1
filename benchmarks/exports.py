"""Each export of one core and of ten, from Python, the command and the web. Leave the machine idle.

The floor is the library's own writing of the finished content.
"""

import io
import json
import shutil
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pydicom
import tifffile
from mosaics import data_folder, kept_mosaics, ten_slides
from served import workstation
from timing import command, finish, in_turns, row, table

import acinus
from acinus.export.formats import exported
from acinus.result_files import EXPORT_FILES

SIDE = 256


def as_dicom(mosaic: Path, folder: Path) -> Path:
    """A scanner's header around the mosaic's pixels, at 2 µm/px."""
    image = pydicom.dcmread(data_folder() / "formats/dicom/sm_image.dcm")
    with acinus.open_slide(mosaic) as slide:
        tiles = [
            [slide.read(round(x), round(y), SIDE, SIDE, 2) for x in np.arange(0, slide.width, step)]
            for step in [2 * SIDE / slide.mpp]
            for y in np.arange(0, slide.height, step)
        ]
    image.set_pixel_data(np.concatenate(tiles), "RGB", 8)
    image.TotalPixelMatrixRows = SIDE * len(tiles)
    image.TotalPixelMatrixColumns = SIDE * len(tiles[0])
    image.SharedFunctionalGroupsSequence[0].PixelMeasuresSequence[0].PixelSpacing = [0.002] * 2
    folder.mkdir(parents=True)
    image.save_as(folder / "slide.dcm")
    return folder


def floor_of(format: str, data: bytes) -> Callable[[], object]:
    if format == "qupath":
        return partial(json.dumps, json.loads(data))
    if format == "ome-tiff":
        levels = [own.asarray() for own in tifffile.TiffFile(io.BytesIO(data)).series[0].levels]
        options = {"tile": (SIDE, SIDE), "compression": "zlib", "compressionargs": {"level": 1}}
        return lambda: [tifffile.imwrite(io.BytesIO(), level, **options) for level in levels]
    if format == "dicom":
        whole = pydicom.dcmread(io.BytesIO(data))
        list(whole.iterall())  # else what was never parsed is merely copied
        return lambda: whole.save_as(io.BytesIO())
    return partial(ElementTree.tostring, ElementTree.fromstring(data))


def time_slide(name: str, mosaic: Path, scratch: Path) -> None:
    slide, out = as_dicom(mosaic, scratch / "inbox/slide"), scratch / "out"
    analysis = acinus.analyse(slide)

    def grade(*options: str) -> None:
        shutil.rmtree(out, ignore_errors=True)
        finish(command("grade", slide, "--out", out, *options))

    with workstation(scratch / "data", slide.parent) as (_, client, _):
        client.post("/api/imports", folder=str(slide.parent))
        client.wait_for_analyses()
        files = {format: exported(analysis, format) for format in EXPORT_FILES}
        seconds = {
            format: in_turns(
                partial(exported, analysis, format),
                floor_of(format, data),
                partial(client.send, "GET", f"/api/slides/1/exports/{format}"),
                repeats=5,
            )
            for format, data in files.items()
        }
    plain, *more = in_turns(grade, *(partial(grade, "--export", format) for format in files))
    for (format, (python, floor, web)), whole in zip(seconds.items(), more, strict=True):
        times = (f"{1000 * own:.0f} ms" for own in (python, floor, web))
        size = f"{len(files[format]) / 1000:,.0f} kB"
        row(name, format, size, *times, f"{python / floor:.1f}", f"{whole / plain:.2f}")


if __name__ == "__main__":
    table("Slide", "Export", "Size", "Python", "Floor", "Web", "Over the floor", "`grade`, times")
    ten_cores = kept_mosaics("cores", "--count 2 --seed 83 --cores 10")[1]
    for name, mosaic in {"One core": ten_slides()[1], "Ten cores": ten_cores}.items():
        with tempfile.TemporaryDirectory() as folder:
            time_slide(name, mosaic, Path(folder))
