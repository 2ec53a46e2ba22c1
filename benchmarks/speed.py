"""How time and memory grow, and the other commands against their floors. Leave the machine idle.

If RAY_ADDRESS is set, the largest batch is graded on that cluster too.
"""

import os
import shutil
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from floors import network_seconds
from mosaics import data_folder, kinds_of_slide, repeated, ten_slides
from timing import afresh, command, finish, in_turns, report, row, seconds, table

import acinus
from acinus.evaluation.windows import covering_windows
from acinus.slides.plain_image import read_image
from acinus.tables import write_table


def tissue_mm2(slides: list[Path]) -> float:
    total = 0.0
    for path in slides:
        with acinus.open_slide(path) as slide:
            total += acinus.tile_slide(slide, 250, 1, min_tissue=0).tissue_shares.sum() / 16
    return total


def time_growth(scratch: Path) -> None:
    kinds, ten, out = kinds_of_slide(), ten_slides(), scratch / "out"
    one, many = [kinds["512 px JPEG"]], repeated(ten, 10, scratch / "hundred")
    larger = {"ten cores on a slide": [kinds["Ten cores"]], "ten slides": ten}
    table("Work", "Time", "Peak memory", "Times the tissue", "Times the time", "Times the memory")

    def grown(name: str, slides: list[Path], *line: object, beside: tuple = ()) -> tuple:
        found = tissue_mm2(slides), *afresh(out, *line, *slides)
        ratios = [f"{own / other:.2f}" for own, other in zip(found, beside, strict=False)]
        row(f"`{line[0]}`: {name}", f"{found[1]:.1f} s", f"{found[2]:,.0f} MB", *ratios or [""] * 3)
        return found

    for line in (["embed", "--encoder", "resnet18"], ["grade"]):
        afresh(out, *line, *one)
        first = grown("one core", one, *line)
        *_, last = (grown(name, slides, *line, beside=first) for name, slides in larger.items())
    grown("100 slides, beside ten", many, "grade", beside=last)
    grown("100 slides, `--workers 2`", many, "grade", "--workers", 2, beside=last)
    if address := os.environ.get("RAY_ADDRESS"):
        grown("100 slides, `--ray`", many, "grade", "--ray", address, beside=last)
    print(
        f"\nThe 100 again, all reused: {seconds(lambda: run('grade', *many, '--out', out)):.1f} s"
    )


def run(*arguments: object) -> None:
    finish(command(*arguments))


def time_tile_set(name: str, out: Path) -> None:
    """The floor of `predict` is its network, and that of `check` is decoding in one thread."""
    tiles, classifier = data_folder() / name, acinus.load_model().classifier
    samples, network = acinus.read_manifest(tiles).samples, classifier.network
    side = round(len(read_image(samples[0].file)) * samples[0].mpp / network.mpp)
    windows = len(samples) * len(list(covering_windows(np.zeros((side, side, 3), "u1"), network)))
    taken, memory = afresh(out / "predictions.csv", "predict", tiles)
    report(
        f"`predict`: {len(samples):,} tiles", taken, network_seconds(classifier, windows), memory
    )
    decode = seconds(lambda: [read_image(sample.file).shape for sample in samples])
    taken, memory = afresh(out / "checked", "check", tiles)
    report(f"`check`: {len(samples):,} tiles", taken, decode, memory)


def time_cutting(slides: list[Path], copies: int, scratch: Path) -> None:
    """The floor is finding the same slides' tissue, one after the other, in a running process."""
    rows = [
        {"path": str(link), "annotations": str(link.resolve().with_suffix(".xml"))}
        for link in repeated(slides, copies, scratch / "marked")
    ]
    write_table(scratch / "marked.csv", list(rows[0]), rows)
    taken, memory = afresh(scratch / "tiles", "tiles", scratch / "marked.csv", "--exhaustive")
    floor = seconds(lambda: tissue_mm2(slides)) * copies
    report(f"`tiles`: {len(rows)} annotated slides", taken, floor, memory)


def time_short_commands(scratch: Path) -> None:
    tiles, predictions = data_folder() / "panda-tiles", scratch / "panda-tiles/predictions.csv"
    acinus.evaluate(predictions, tiles, scored := scratch / "scored")
    lines = {
        "--help": ["--help"],
        "model show": ["model", "show", "phantom"],
        "model fetch": ["model", "fetch", "phantom"],
        "model build": ["model", "build", "phantom", "--out", scratch / "made"],
        "compare, 4,984 tiles": ["compare", scored, scored, "--out", scratch / "made"],
    }

    def once(line: list[object]) -> None:
        shutil.rmtree(scratch / "made", ignore_errors=True)
        run(*line)

    times = in_turns(*(partial(once, line) for line in lines.values()))
    print("\n" + "; ".join(f"`{n}` {own:.2f} s" for n, own in zip(lines, times, strict=True)))


def main(scratch: Path) -> None:
    time_growth(scratch)
    table("Command", "Time", "Floor", "Ratio", "Peak memory")
    for name in ("zurich-tiles", "panda-tiles"):
        time_tile_set(name, scratch / name)
    for copies in (1, 10):
        time_cutting(ten_slides(), copies, scratch)
    time_short_commands(scratch)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
