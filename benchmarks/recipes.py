"""Train the published recipes on the sample data, with schedules cut to fit two CPU cores.

The runs go to `runs/recipes`, and resume. Together they take about an hour.
"""

import argparse
import subprocess
from collections import defaultdict
from pathlib import Path

from mosaics import data_folder
from timing import ACINUS

import acinus
from acinus.datasets.layouts.table import write_manifest

OUT = Path("runs/recipes")
TILES_A_SLIDE = 10
OSTEOSARCOMA = "--recipe histovit --split 4-fold --set schedule.batch_size=8"
RUNS = {
    "biopsy-resnet18": ("panda-tiles", "--recipe biopsy-resnet18 --epochs 3"),
    "histovit-panda": ("subset", "--recipe histovit --epochs 5"),
    "histovit-osteosarcoma": ("osteosarcoma", OSTEOSARCOMA),
    "histovit-osteosarcoma-leaking": ("osteosarcoma", f"{OSTEOSARCOMA} --set split.by_tile=true"),
}


def write_subset() -> Path:
    """Evenly spaced tiles of every PANDA slide."""
    slides = defaultdict(list)
    for sample in acinus.read_manifest(data_folder() / "panda-tiles").samples:
        slides[sample.slide].append(sample)
    chosen = (s for own in slides.values() for s in own[:: -(-len(own) // TILES_A_SLIDE)])
    write_manifest(OUT / "panda-subset.csv", chosen)
    return OUT / "panda-subset.csv"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(RUNS), help=", ".join(RUNS))
    for name in parser.parse_args().names:
        source, options = RUNS[name]
        data = write_subset() if source == "subset" else data_folder() / source
        train = [*ACINUS, "train", "tiles", data, "--out", OUT / name]
        subprocess.run([*train, *options.split()], check=True)


if __name__ == "__main__":
    main()
