"""Pretrain and probe on the sample data, at sizes that fit two CPU cores.

The runs go to `runs/pretraining`, and resume. Together they take under an hour.
"""

import argparse
import subprocess
from pathlib import Path

from mosaics import data_folder, make_mosaics
from timing import ACINUS, time_once

import acinus
from acinus.datasets.layouts.table import write_manifest

OUT = Path("runs/pretraining")
TILES = data_folder() / "panda-tiles"
FOLDS = "--set split.validation_fold=3 --set split.test_fold=2"
SMALL = {"small": "", "small-haar": "--set network.haar_levels=1"}


def run(line: str) -> None:
    print(f"\n$ acinus {line}", flush=True)
    process = subprocess.Popen([*ACINUS, *line.split()], cwd=OUT)
    taken, memory = time_once(process, every_s=0.2)
    print(f"It took {taken:,.0f} s, in {memory / 1000:.1f} GB.", flush=True)


def small() -> None:
    for name, options in SMALL.items():
        run(f"train dino {TILES} {FOLDS} {options} --out {name}")


def probes() -> None:
    """Only the test fold is scored. Each table compares with the first of its encoders."""
    samples = acinus.read_manifest(TILES).samples
    write_manifest(OUT / "karolinska.csv", [own for own in samples if own.centre == "karolinska"])
    for data in (TILES, Path("karolinska.csv")):
        for name, others in (("small", "small-haar resnet18"), ("small-haar", "")):
            encoders = f"random:{name} {name} {others}"
            run(f"probe {data} --split small --encoder {encoders} --out {data.stem}-{name}")


def decoders() -> None:
    classes = "--set classes=any --map black=background --map green=gland --map red=tumour"
    sizes = "--set network.mpp=fit --set schedule.batch_size=4 --epochs 25 --split 3-fold"
    for name in ("small", "resnet18.a1_in1k"):
        options = f"--recipe frozen --backbone {name} {classes} {sizes}"
        run(f"train segmenter {data_folder() / 'rings'} {options} --out decoder-{name}")


def full() -> None:
    """The published networks and views, for twelve steps on a few tiles of one slide."""
    [slide] = make_mosaics(OUT / "slide", "--count 1 --seed 3")
    tiles = acinus.make_tiles(slide, OUT / "tiles", size=224, tile_mpp=0.5, unlabelled=True)
    write_manifest(OUT / "few.csv", tiles.samples[:32])
    for recipe in ("bony", "bonywave"):
        short = "--epochs 3 --set schedule.batch_size=8"
        run(f"train dino few.csv --recipe {recipe} {short} --out {recipe}")
        print((OUT / recipe / "history.csv").read_text(encoding="utf-8"))


def main() -> None:
    parts = {part.__name__: part for part in (small, probes, decoders, full)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(parts), help=", ".join(parts))
    OUT.mkdir(parents=True, exist_ok=True)
    for name in parser.parse_args().names:
        parts[name]()


if __name__ == "__main__":
    main()
