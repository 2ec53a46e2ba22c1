"""Lengths and scores on slides whose truth is known. These prove plumbing, never accuracy."""

import sys
import tempfile
from pathlib import Path

import numpy as np
from mosaics import make_mosaics
from timing import row, table

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from made_slides import read_csv
from truth import assess_true_map, mosaic_channels, phantom_channels

import acinus
from acinus.datasets.phantom.cases import random_phantom

MOSAICS = {
    "mosaics": "--count 24 --seed 81",
    "mosaics with one focus of 0.25 to 1 mm": "--count 36 --seed 82 --extent 1 4",
}
PHANTOMS = range(5000, 5030)


def report_geometry(name: str, cases: list[tuple[acinus.Analysis, float, float, str]]) -> None:
    """Each case is the analysis of the true map, then the true lengths and score."""
    cores = [abs(found.tissue_mm / length - 1) for found, length, _, _ in cases]
    tumours = [abs(found.tumour_mm / tumour - 1) for found, _, tumour, _ in cases if tumour]
    right = sum(found.gleason_score == score for found, *_, score in cases)
    errors = [f"{np.median(values):.1%}, {max(values):.1%}" for values in (cores, tumours)]
    row(f"{len(cases)} {name}", *errors, f"{right} of {len(cases)}")


def main() -> None:
    table("Slides", "Core length: median, worst error", "Tumour length", "Score right")
    with tempfile.TemporaryDirectory() as folder:
        for name, options in MOSAICS.items():
            slides, cases = make_mosaics(Path(folder, name), options), []
            for slide, truth in zip(
                slides, read_csv(Path(folder, name, "slides.csv")), strict=True
            ):
                tumour = sum(float(truth[f"pattern{pattern}_mm"]) for pattern in (3, 4, 5))
                score = truth["gleason_score"].replace("0+0", "benign")
                measured = assess_true_map(slide, mosaic_channels(slide))
                cases.append((measured, float(truth["tissue_mm"]), tumour, score))
            report_geometry(name, cases)
        cases = []
        for phantom in map(random_phantom, PHANTOMS):
            slide = acinus.write_phantom(phantom, Path(folder, "phantom.tiff"))
            truth = sum(phantom.piece_lengths_mm), phantom.tumour_mm, str(phantom.score or "benign")
            cases.append((assess_true_map(slide, phantom_channels(phantom)), *truth))
        report_geometry("curved phantoms", cases)


if __name__ == "__main__":
    main()
