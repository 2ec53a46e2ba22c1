"""Mosaic slides for the benchmarks: real tiles laid out as cores of known size."""

import os
import subprocess
import sys
from pathlib import Path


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
