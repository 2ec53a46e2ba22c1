"""What `starter` is trained, fitted and tried on, from the folder that ACINUS_TEST_DATA names."""

import sys
from itertools import product
from pathlib import Path

import cv2

from acinus.datasets.read import read_manifest
from acinus.tables import read_table, write_table

sys.path.insert(0, str(Path(__file__).parents[1] / "benchmarks"))
from mosaics import data_folder, kept_mosaics

TEST_FOLD = 2
OTHER_FOLDS = (0, 1, 3, 4)
RINGS_MPP = 1.37
"""An estimate from the size of the nuclei: the images were resized, and state no scale."""
RINGS_TILE_PX, RINGS_STEP_PX = 182, 110


def panda() -> Path:
    return data_folder() / "panda-tiles"


def zurich() -> Path:
    return data_folder() / "zurich-tiles"


def rings(kept: Path) -> Path:
    """Benign glands from a fourth centre, and its cancer, so that its look stands for no class.

    The masks give no pattern. The tumour is model-labelled as pattern 3: it forms separate glands.
    """
    folder, rows = kept / "rings", []
    folder.mkdir(parents=True, exist_ok=True)
    for file in sorted((data_folder() / "rings/images").glob("*.jpg")):
        image = cv2.imread(str(file))
        tumour = cv2.imread(str(data_folder() / f"rings/masks/{file.stem}.png"))[..., 2] > 128
        for y, x in product(range(0, len(image) - RINGS_TILE_PX + 1, RINGS_STEP_PX), repeat=2):
            box = slice(y, y + RINGS_TILE_PX), slice(x, x + RINGS_TILE_PX)
            label = "gleason3" if tumour[box].mean() > 0.3 else None if tumour.any() else "benign"
            if label and (image[box].min(axis=2) > 225).mean() <= 0.7:
                cv2.imwrite(str(folder / (name := f"{file.stem}-{y}-{x}.png")), image[box])
                rows.append({"path": name, "label": label, "centre": "rings", "mpp": RINGS_MPP})
    write_table(folder / "tiles.csv", list(rows[0]), rows)
    return folder


def mosaics(folder: Path, fold: int, options: str) -> list[dict[str, str]]:
    """The rows of their table, with whole paths. They are made once."""
    kept_mosaics(folder.name, f"--folds {fold} {options}", folder.parent)
    rows = read_table(folder / "slides.csv")
    return [{**row.cells, "path": str(row.file("path").resolve())} for row in rows]


def focus_slides(kept: Path) -> Path:
    """Mosaics of each fold but the test fold, most with a small focus.

    Each takes the id of a slide of its fold, so that the model which never saw that fold maps it.
    """
    slides = {sample.fold: sample.slide for sample in read_manifest(panda()).samples}
    kinds = {"small": "--count 21 --extent 1 4", "large": "--count 6"}
    rows = [
        row | {"slide": slides[fold]}
        for fold, (seed, (name, options)) in product(OTHER_FOLDS, enumerate(kinds.items(), 1))
        for row in mosaics(kept / f"{name}-{fold}", fold, f"{options} --seed {fold}{seed}")
    ]
    write_table(kept / "focus.csv", list(rows[0]), rows)
    return kept / "focus.csv"
