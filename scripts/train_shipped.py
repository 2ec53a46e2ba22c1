"""Rebuild a shipped model with the product's own commands.

    python scripts/train_shipped.py phantom-tiles
    python scripts/train_shipped.py phantom         # embeds with the shipped phantom-tiles
    ACINUS_TEST_DATA=... python scripts/train_shipped.py starter

The runs go to `runs/` and resume. With `--ship` the model replaces the one in the package:
do that only when it measures better.
"""

import argparse
import shutil
import subprocess
import sys
from pathlib import Path

import starter_data
import starter_trials

from acinus.datasets.phantom.cohort import write_slide_set, write_tile_set
from acinus.models.folder import CARD_FILE, SHIPPED, load_model

RUNS = Path("runs")
KEPT = RUNS / "starter-data"


def acinus(*arguments: str | Path) -> None:
    subprocess.run([sys.executable, "-m", "acinus", *arguments], check=True)


def drawn(name: str, seeds: range) -> Path:
    table = RUNS / "phantom-data" / name / "slides.csv"
    return table if table.exists() else write_slide_set(table.parent, seeds)


def phantom_tiles(run: Path) -> None:
    tiles = write_tile_set(RUNS / "phantom-data/tiles", range(1000, 1080))
    focus = "--focus-slides", drawn("slides", range(2000, 2024))
    acinus("train", "tiles", tiles, *focus, "--out", run, "--recipe", "phantom-tiles")


def phantom(run: Path) -> None:
    cohort, features = drawn("cohort", range(3000, 3400)), RUNS / "phantom-data/drawn-biopsies"
    grader, unet, cribriform = (Path(f"{run}-{part}") for part in ("grader", "unet", "cribriform"))
    acinus("embed", cohort, "--encoder", "phantom-tiles", "--out", features)
    acinus("train", "grader", features, "--out", grader, "--recipe", "phantom")
    shared = "--recipe", "phantom", "--split", grader
    acinus("train", "cribriform", cohort, "--out", cribriform, *shared)
    focus = "--focus-slides", drawn("slides", range(2000, 2024))
    acinus("train", "segmenter", cohort, "--out", unet, *shared, *focus)
    shutil.rmtree(run, ignore_errors=True)
    acinus("model", "build", unet, grader, cribriform, "--out", run)


def starter(run: Path) -> None:
    """A second run never sees Zurich, and so can be tested there."""
    tiles, without = [starter_data.panda(), starter_data.rings(KEPT)], Path(f"{run}-without-zurich")
    focus = "--focus-slides", starter_data.focus_slides(KEPT)
    recipe = "--recipe", "starter"
    acinus("train", "tiles", *tiles, starter_data.zurich(), *focus, "--out", run, *recipe)
    split = "--split", "80:20", "--set", "split.test_share=0"
    acinus("train", "tiles", *tiles, "--out", without, *recipe, *split)
    starter_trials.add_to_card(run, without, KEPT)


def main() -> None:
    makers = {"phantom-tiles": phantom_tiles, "phantom": phantom, "starter": starter}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", choices=makers)
    parser.add_argument("--ship", action="store_true")
    args = parser.parse_args()
    makers[args.name](run := RUNS / args.name)
    if args.ship:
        shutil.rmtree(SHIPPED / args.name, ignore_errors=True)
        (SHIPPED / args.name).mkdir()
        for file in (CARD_FILE, *load_model(run).card.files):
            shutil.copyfile(run / file, SHIPPED / args.name / file)


if __name__ == "__main__":
    main()
