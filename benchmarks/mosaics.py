"""Mosaic slides for the benchmarks: real tiles laid out as cores of known size."""

import os
import subprocess
import sys
from itertools import product
from pathlib import Path

import tifffile

import acinus
from acinus.files import replacing

KEPT = Path(__file__).resolve().parents[1] / ".bench/slides"


def data_folder() -> Path:
    if "ACINUS_TEST_DATA" not in os.environ:
        sys.exit("Set ACINUS_TEST_DATA to the folder of real samples (see docs/development.md).")
    return Path(os.environ["ACINUS_TEST_DATA"]).resolve()


def make_mosaics(folder: Path, options: str) -> list[Path]:
    """By default from the test fold, whose slides the starter model never saw."""
    data = data_folder()
    tool = [sys.executable, data.parent / "tools/mosaic.py", data / "panda-tiles/tiles.csv", folder]
    subprocess.run([*tool, "--folds", "2", *options.split()], check=True)
    return sorted(folder.glob("*.tiff"))


def stored_as(mosaic: Path, path: Path, side: int, **compression: object) -> Path:
    """The same slide as an Aperio file with other stored tiles."""
    if path.exists():
        return path
    with (
        acinus.open_slide(mosaic) as slide,
        replacing(path) as new,
        tifffile.TiffWriter(new) as tiff,
    ):
        for factor in (1, 4, 16):
            width, height = slide.width // factor, slide.height // factor
            strips = (
                slide.read(0, top * factor, width, side, slide.mpp * factor)
                for top in range(0, height, side)
            )
            tiff.write(
                (own[:, left : left + side] for own in strips for left in range(0, width, side)),
                shape=(height, width, 3),
                dtype="u1",
                tile=(side, side),
                description=f"Aperio Image Library\n|AppMag = 20|MPP = {slide.mpp}",
                metadata=None,
                **compression,
            )
    return path


def kept_mosaics(name: str, options: str, kept: Path = KEPT) -> list[Path]:
    """Made once, since that takes longer than most of what is timed."""
    if not (kept / name).exists():
        make_mosaics(unfinished := kept / f".{name}", options)
        unfinished.rename(kept / name)
    return sorted((kept / name).glob("*.tiff"))


def ten_slides() -> list[Path]:
    return kept_mosaics("ten", "--count 10 --seed 81")


def kinds_of_slide() -> dict[str, Path]:
    """One core as scanners store it, and a slide of ten."""
    core = ten_slides()[1]
    ycbcr = {"compression": "jpeg", "compressionargs": {"level": 85}}
    rgb = {"compression": "jpeg", "compressionargs": {"level": 70, "outcolorspace": "rgb"}}
    wavelet = {"compression": 33005, "compressionargs": {"level": 40, "reversible": False}}
    return {
        "512 px JPEG": core,
        "256 px JPEG": stored_as(core, KEPT / "256.svs", 256, **ycbcr),
        "240 px RGB JPEG": stored_as(core, KEPT / "240.svs", 240, **rgb),
        "JPEG 2000": stored_as(core, KEPT / "2000.svs", 256, **wavelet),
        "40x": kept_mosaics("40x", "--count 2 --seed 82 --mpp 0.25")[1],
        "Ten cores": kept_mosaics("cores", "--count 2 --seed 83 --cores 10")[1],
    }


def repeated(slides: list[Path], times: int, folder: Path) -> list[Path]:
    folder.mkdir(exist_ok=True)
    links = {folder / f"{n}-{own.name}": own for n, own in product(range(times), slides)}
    for link, slide in links.items():
        link.unlink(missing_ok=True)
        link.symlink_to(slide)
    return list(links)
