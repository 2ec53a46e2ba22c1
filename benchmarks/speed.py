"""Time each interface against its floor, in one run. Leave the machine otherwise idle."""

import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from itertools import product
from pathlib import Path

import numpy as np
import openslide
import psutil
from mosaics import data_folder, make_mosaics
from timing import seconds

import acinus
from acinus.evaluation.predict import covering_windows
from acinus.models.classifier import Classifier
from acinus.tables import write_table


def command(*arguments: object) -> subprocess.Popen[bytes]:
    line = [sys.executable, "-m", "acinus", *map(str, arguments)]
    return subprocess.Popen(line, stdout=subprocess.DEVNULL)


def finish(process: subprocess.Popen[bytes]) -> None:
    if process.wait():
        sys.exit(f"{process.args} failed")


def peak_mb(process: subprocess.Popen[bytes], every_s: float = 0.005) -> float:
    """Resident memory of the command and its worker together."""
    peak, parent = 0, psutil.Process(process.pid)
    while process.poll() is None:
        with suppress(psutil.Error):
            peak = max(peak, sum(p.memory_info().rss for p in [parent, *parent.children()]))
        time.sleep(every_s)
    return peak / 1e6


def time_once(process: subprocess.Popen[bytes], every_s: float = 0.005) -> tuple[float, float]:
    """The seconds and peak MB of a command that has just been started."""
    start = time.perf_counter()
    memory = peak_mb(process, every_s)
    finish(process)
    return time.perf_counter() - start, memory


def network_seconds(classifier: Classifier, windows: int) -> float:
    """The floor: the bare network on as many windows, from memory."""
    side, size = classifier.network.window_px, classifier.batch_size
    batch = {
        "tiles": np.random.default_rng(0).integers(256, size=(size, side, side, 3), dtype="u1")
    }
    classifier.run(batch)
    return seconds(lambda: [classifier.run(batch) for _ in range(10)]) * windows / (10 * size)


def report(work: str, taken: float, floor: float, memory: float | None = None) -> None:
    peak = f"{memory:.0f} MB" if memory else ""
    print(f"| {work} | {taken:.2f} s | {floor:.2f} s | {taken / floor:.1f} | {peak} |", flush=True)


def time_grading(name: str, slides: list[Path], out: Path) -> None:
    model = acinus.load_model()
    analyses = [acinus.analyse(slide, model) for slide in slides]
    floor = network_seconds(model.classifier, sum(len(a.cells.scored) for a in analyses))
    name += f", {sum(a.tissue_mm2 for a in analyses):.0f} mm²"

    def start() -> subprocess.Popen[bytes]:
        shutil.rmtree(out, ignore_errors=True)
        return command("grade", *slides, "--out", out)

    report(f"`acinus grade`: {name}", seconds(lambda: finish(start())), floor, peak_mb(start()))
    if len(slides) == 1:
        report(f"`analyse`: {name}", seconds(lambda: acinus.analyse(slides[0], model)), floor)


def time_predicting(out: Path) -> None:
    tiles, classifier = data_folder() / "panda-tiles", acinus.load_model().classifier
    count, side = (
        len(acinus.read_manifest(tiles).samples),
        round(256 * 0.97 / classifier.network.mpp),
    )
    windows = len(list(covering_windows(np.zeros((side, side, 3), "u1"), classifier.network)))
    taken = seconds(lambda: finish(command("predict", tiles, "--out", out)))
    report(f"`acinus predict`: {count} tiles", taken, network_seconds(classifier, count * windows))


def time_tiling(path: Path, mpp: float) -> None:
    def tiles() -> list[tuple[int, int]]:
        with acinus.open_slide(path) as slide:
            found = acinus.tile_slide(slide, 256, mpp)
            return [found.corners[i] for i, _ in slide.read_tiles(found.corners, 256, mpp)]

    def with_openslide() -> None:
        with openslide.OpenSlide(path) as slide:
            side = round(256 * mpp / float(slide.properties["openslide.mpp-x"]))
            for corner in corners:
                slide.read_region(corner, 0, (side, side)).convert("RGB").resize((256, 256), 4)

    corners = tiles()
    ours, theirs = seconds(tiles), seconds(with_openslide)
    print(f"| {mpp} µm/px | {len(corners)} | {ours:.2f} s | {theirs:.2f} s | {theirs / ours:.1f} |")


def time_cutting(slides: list[Path], copies: int, scratch: Path) -> None:
    """The floor is finding the same slides' tissue, one after the other, in a running process."""
    rows = []
    for copy, slide in product(range(copies), slides):
        link = scratch / f"{copies}-{copy}-{slide.name}"
        link.hardlink_to(slide)
        rows.append({"path": str(link), "annotations": str(slide.with_suffix(".xml"))})
    write_table(scratch / "marked.csv", list(rows[0]), rows)

    def start() -> subprocess.Popen[bytes]:
        shutil.rmtree(scratch / "tiles", ignore_errors=True)
        return command("tiles", scratch / "marked.csv", "--out", scratch / "tiles", "--exhaustive")

    def find_tissue() -> None:
        for path in slides:
            with acinus.open_slide(path) as slide:
                acinus.tile_slide(slide)

    taken, floor = seconds(lambda: finish(start())), seconds(find_tissue) * copies
    report(f"`acinus tiles`: {len(rows)} annotated slides", taken, floor, peak_mb(start()))


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        cores = make_mosaics(scratch / "cores", "--count 10 --seed 71")
        print("| Work | Time | Network alone | Ratio | Peak memory |\n|---|---|---|---|---|")
        time_grading("one core", cores[2:3], scratch / "out")
        for name, options in {
            "one core at 40x": "--mpp 0.25",
            "ten cores on a slide": "--cores 10",
        }.items():
            slides = make_mosaics(scratch / name, f"--count 2 --seed 72 {options}")
            time_grading(name, slides[1:], scratch / "out")
        time_grading("ten slides", cores, scratch / "out")
        time_predicting(scratch / "predictions.csv")
        print(
            "\n| Work | Time | Finding tissue alone | Ratio | Peak memory |\n|---|---|---|---|---|"
        )
        for copies in (1, 10):
            time_cutting(cores, copies, scratch)
        print(
            "\n| Scale | Tiles | Acinus | OpenSlide loop | Times as fast |\n|---|---|---|---|---|"
        )
        for mpp in (0.5, 1.0):
            time_tiling(cores[2], mpp)
        print(f"\n`acinus --help`: {seconds(lambda: finish(command('--help'))):.2f} s")


if __name__ == "__main__":
    main()
