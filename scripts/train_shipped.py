"""Rebuild a shipped model with the product's own command.

    python scripts/train_shipped.py phantom
    ACINUS_TEST_DATA=... python scripts/train_shipped.py starter

The run goes to `runs/NAME` and resumes. With `--ship` its model replaces the one in the package:
do that only when it measures better.
"""

import argparse
import os
import shutil
import subprocess
import sys
from pathlib import Path

from acinus.datasets.phantom.cohort import write_slide_set, write_tile_set
from acinus.models.folder import CARD_FILE, PATTERNS_FILE, SHIPPED
from acinus.tables import read_table, write_table


def phantom_data(folder: Path) -> list[str | Path]:
    tiles = write_tile_set(folder / "tiles", range(1000, 1080))
    return [tiles, "--focus-slides", write_slide_set(folder / "slides", range(2000, 2024))]


def starter_data(folder: Path) -> list[str | Path]:
    """The minimum focus is fitted on mosaics of the validation fold, most with a small focus."""
    data = Path(os.environ["ACINUS_TEST_DATA"])
    mosaic = [sys.executable, data.parent / "tools/mosaic.py", data / "panda-tiles/tiles.csv"]
    rows = []
    for name, options in {
        "small": "--folds 3 --seed 1 --count 36 --extent 1 4",
        "large": "--folds 3 --seed 2 --count 12",
    }.items():
        subprocess.run([*mosaic, folder / name, *options.split()], check=True)
        for row in read_table(folder / name / "slides.csv"):
            rows.append({**row.cells, "path": f"{name}/{row.cells['path']}"})
    write_table(folder / "slides.csv", list(rows[0]), rows)
    return [data / "panda-tiles", data / "zurich-tiles", "--focus-slides", folder / "slides.csv"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", choices=["phantom", "starter"])
    parser.add_argument("--ship", action="store_true")
    args = parser.parse_args()
    run = Path("runs", args.name)
    data = {"phantom": phantom_data, "starter": starter_data}[args.name](Path(f"{run}-data"))
    train = [sys.executable, "-m", "acinus", "train", "tiles"]
    subprocess.run([*train, *data, "--out", run, "--recipe", args.name], check=True)
    if args.ship:
        (SHIPPED / args.name).mkdir(parents=True, exist_ok=True)
        for file in (CARD_FILE, PATTERNS_FILE):
            shutil.copyfile(run / file, SHIPPED / args.name / file)


if __name__ == "__main__":
    main()
