"""Cohorts of phantoms, as the tables that `acinus train` takes."""

import json
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from PIL import Image

from acinus.clinical.patterns import CLASSES
from acinus.datasets.manifest import FOLDER_TABLE
from acinus.datasets.phantom.cases import random_phantom
from acinus.datasets.phantom.geometry import GROWTHS, PATTERN_OF, Phantom
from acinus.datasets.phantom.painter import Painter
from acinus.datasets.phantom.slides import write_phantom
from acinus.files import write_text
from acinus.tables import write_table
from acinus.threads import in_order

TILE_PX = 160
_TRUTH_MPP = 4


def write_tile_set(folder: Path, seeds: Iterable[int], per_slide: int = 60) -> Path:
    """Tiles at 1 µm/px, each labelled with what grows at its centre."""
    folder.mkdir(parents=True, exist_ok=True)
    rows = []
    for seed in seeds:
        phantom, rng = random_phantom(seed), np.random.default_rng(seed)
        painter, truth = Painter(phantom, 1.0), phantom.truth(_TRUTH_MPP)
        for index, (row, column) in enumerate(rng.choice(np.argwhere(truth), per_slide)):
            left, top = np.array([column, row]) * _TRUTH_MPP - TILE_PX // 2
            name = f"{seed}-{index}.jpg"
            Image.fromarray(painter.square(left, top, TILE_PX)).save(folder / name, quality=92)
            pattern = PATTERN_OF[GROWTHS[truth[row, column] - 1]]
            label = CLASSES[max(0, pattern - 2)]
            rows.append({"path": name, "label": label, "patient": f"phantom-{seed}", "mpp": 1})
    write_table(folder / FOLDER_TABLE, list(rows[0]), rows)
    return folder / FOLDER_TABLE


def write_slide_set(folder: Path, seeds: Iterable[int]) -> Path:
    return write_phantoms(folder, map(random_phantom, seeds))


def write_phantoms(folder: Path, phantoms: Iterable[Phantom]) -> Path:
    """Slides with their grades, and with the outline of all that grows in them."""

    def draw(phantom: Phantom) -> dict[str, object]:
        name = f"phantom-{phantom.seed}"
        write_text(folder / f"{name}.geojson", json.dumps(_outlines(phantom)))
        return {
            "path": write_phantom(phantom, folder / f"{name}.tiff").name,
            "annotations": f"{name}.geojson",
            "patient": name,
            "gleason_score": str(phantom.score or "benign"),
            "tumour_mm": round(phantom.tumour_mm, 3),
        }

    rows = list(in_order(draw, phantoms))
    write_table(folder / "slides.csv", list(rows[0]), rows)
    return folder / "slides.csv"


def _outlines(phantom: Phantom) -> list[dict[str, object]]:
    """As QuPath features, in pixels of 1 µm."""
    return [
        {
            "type": "Feature",
            "geometry": {
                "type": "Polygon",
                "coordinates": [placed.outline(own.start_mm, own.end_mm).round(1).tolist()],
            },
            "properties": {"classification": {"name": own.growth}},
        }
        for placed in phantom.placed
        for own in placed.core.stretches()
    ]
