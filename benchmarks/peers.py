"""Acinus beside LazySlide, in turns on the same slides: `python benchmarks/peers.py PYTHON`.

PYTHON is the interpreter of LazySlide's environment, which `make bench` makes. Both tools are
timed after their imports and with their networks loaded, but for the rows that name a command.
"""

import json
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import openslide
from floors import network_seconds, resnet_seconds
from mosaics import kinds_of_slide, ten_slides
from PIL import Image
from timing import REPEATS, afresh, in_turns, row, table

import acinus

COARSEST_LEVEL = 2
COMPARED_TILES = 40
LARGE_BYTES = 10**8


class LazySlide:
    def __init__(self, process: subprocess.Popen[str]) -> None:
        self._process, self.tiles, start = process, 0, time.perf_counter()
        print(f"{self._answer()}, which loads in {time.perf_counter() - start:.0f} s.")

    def do(self, work: str, slides: Sequence[Path], mpp: float, level: int | str = "auto") -> None:
        request = json.dumps([work, list(map(str, slides)), mpp, level])
        print(request, file=self._process.stdin, flush=True)
        self.tiles = int(self._answer())

    def _answer(self) -> str:
        return self._process.stdout.readline().strip() or sys.exit("LazySlide has stopped.")


def repeats_for(slides: Sequence[Path]) -> int:
    return 1 if sum(slide.stat().st_size for slide in slides) > LARGE_BYTES else REPEATS


def count_tiles(path: Path, mpp: float) -> int:
    with acinus.open_slide(path) as slide:
        return sum(
            1 for _ in slide.read_tiles(acinus.tile_slide(slide, 256, mpp).corners, 256, mpp)
        )


def from_openslide(path: Path, mpp: float) -> float:
    """The largest mean difference, of 255, between a tile and OpenSlide's finest level shrunk."""
    with acinus.open_slide(path) as slide, openslide.OpenSlide(path) as theirs:
        corners, side = acinus.tile_slide(slide, 256, mpp).corners, round(256 * mpp / slide.mpp)
        corners, differences = corners[:: len(corners) // COMPARED_TILES], []
        for index, tile in slide.read_tiles(corners, 256, mpp):
            whole = theirs.read_region(tuple(corners[index]), 0, (side, side)).convert("RGB")
            # Enlarged first, so that Pillow's box takes the mean over exact areas.
            fine = whole.resize((8 * 256,) * 2, Image.Resampling.NEAREST).reduce(8)
            differences.append(np.abs(np.asarray(fine, int) - tile.pixels).mean())
    return max(differences)


def compare_tiling(peer: LazySlide, name: str, path: Path, mpp: float) -> None:
    tiles = count_tiles(path, mpp)
    ours, tuned, theirs = in_turns(
        lambda: count_tiles(path, mpp),
        lambda: peer.do("tiles", [path], mpp, COARSEST_LEVEL),
        lambda: peer.do("tiles", [path], mpp),
        repeats=repeats_for([path]),
    )
    times = f"{ours:.2f} s", f"{theirs:.1f} s", f"{theirs / ours:.1f}", f"{tuned / ours:.1f}"
    row(name, mpp, f"{tiles:,} / {peer.tiles:,}", *times, f"{from_openslide(path, mpp):.1f}")


def compare_grading(peer: LazySlide, name: str, slides: list[Path], out: Path) -> None:
    model, analyses, runs = acinus.load_model(), [], []

    def in_a_batch() -> None:
        analyses[:] = (acinus.analyse(slide, model) for slide in slides)
        for analysis in analyses:
            acinus.write_outputs(analysis, out)

    ours, whole, theirs = in_turns(
        in_a_batch,
        lambda: runs.append(afresh(out, "grade", *slides)),
        lambda: peer.do("embed", slides, 1.0),
        repeats=repeats_for(slides),
    )
    windows, mm2 = sum(len(a.cells.scored) for a in analyses), sum(a.tissue_mm2 for a in analyses)
    floor, peak = network_seconds(model.classifier, windows), max(peak for _, peak in runs)
    work = f"{name}, {mm2:.0f} mm²", f"{windows:,} / {peer.tiles:,}"
    times = f"{ours:.2f} s", f"{floor:.2f} s", f"{theirs:.1f} s", f"{theirs / ours:.1f}"
    row(*work, *times, f"{whole:.2f} s", f"{peak:.0f} MB")


def compare_embedding(peer: LazySlide, name: str, slides: list[Path], out: Path) -> None:
    """The bare network is timed after each turn."""
    tiles, runs, bare = [], [], []

    def called() -> None:
        shutil.rmtree(out, ignore_errors=True)
        tiles.append(acinus.embed(slides, out, "resnet18", device="cpu").tiles)

    ours, whole, _, theirs = in_turns(
        called,
        lambda: runs.append(afresh(out, "embed", *slides, "--encoder=resnet18", "--device=cpu")),
        lambda: bare.append(resnet_seconds(tiles[0])),
        lambda: peer.do("embed", slides, 0.5),
        repeats=repeats_for(slides),
    )
    floor, counts = float(np.median(bare)), f"{tiles[0]:,} / {peer.tiles:,}"
    peak = f"{max(peak for _, peak in runs):,.0f} MB"
    for way, taken, memory in (("`embed`", ours, ""), ("`acinus embed`", whole, peak)):
        times = f"{taken:.1f} s", f"{theirs:.1f} s", f"{theirs / taken:.1f}"
        row(f"{way}: {name}", counts, *times, f"{floor:.1f} s", f"{floor / taken:.0%}", memory)


def main(peer: LazySlide, out: Path) -> None:
    kinds, ten = kinds_of_slide(), ten_slides()
    count_tiles(ten[0], 1.0)
    peer.do("embed", ten[:1], 4.0)  # its first call compiles and imports
    ratios = "Times as fast", "With its coarsest level"
    table("Slide", "µm/px", "Tiles", "Acinus", "LazySlide", *ratios, "From OpenSlide")
    for name, path in kinds.items():
        for mpp in (0.5, 1.0):
            compare_tiling(peer, name, path, mpp)
    times = "Acinus", "Network alone", "LazySlide", "Times as fast"
    table("Slide", "Windows / tiles", *times, "Command", "Peak memory")
    for name, slides in (
        {name: [path] for name, path in kinds.items()} | {"Ten slides": ten}
    ).items():
        compare_grading(peer, name, slides, out)
    times = "Acinus", "LazySlide", "Times as fast", "Network alone", "Of its speed"
    table("Work", "Tiles", *times, "Peak memory")
    compare_embedding(peer, "one core", ten[:1], out)
    compare_embedding(peer, "ten slides", ten, out)


if __name__ == "__main__":
    line, pipe = [sys.argv[1], Path(__file__).with_name("lazyslide_side.py")], subprocess.PIPE
    with (
        tempfile.TemporaryDirectory() as folder,
        subprocess.Popen(line, stdin=pipe, stdout=pipe, text=True) as started,
    ):
        main(LazySlide(started), Path(folder, "out"))
