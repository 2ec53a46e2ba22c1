"""Fitting a model's minimum focus on validation slides of known grade."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import product
from pathlib import Path

import numpy as np

from acinus.analysis.measure import map_pieces, measure_piece, pool_tumour
from acinus.analysis.pattern_map import map_patterns
from acinus.analysis.result import Tumour
from acinus.clinical.patterns import PATTERNS
from acinus.datasets.layouts.table import graded, sample_of
from acinus.datasets.manifest import Sample
from acinus.datasets.witness import reading
from acinus.errors import SlideError, TableError
from acinus.models.classifier import Classifier
from acinus.models.patterns_part import MinimumFocus
from acinus.progress import Progress
from acinus.slides.scale import stated_mpp
from acinus.slides.slide import open_slide
from acinus.slides.tissue import find_tissue
from acinus.tables import Row, read_table
from acinus.units import Mask, area_mm2

OUTLINES = (0.5, 0.6, 0.7)
"""Never higher: tissue under this is not shown at all, and another lab's cancer scores lower."""
CONFIDENCES = (0.5, 0.6, 0.7, 0.8, 0.9, 0.95)
LEAST_DOUBT = 0.25
"""Between outlining and scoring, so that what the model is unsure of is never called cancer."""
AREAS_MM2 = (0.01, 0.025, 0.05, 0.1)
SPOT_AREAS_MM2 = (0, 0.005, 0.01, 0.02, 0.04, 0.07, 0.1)
COSTS = {
    ("cancer", "benign"): 4.0,
    ("cancer", "suspicious"): 1.0,
    ("benign", "cancer"): 3.0,
    ("benign", "suspicious"): 1.5,
}
"""By (truth, call). A wrong tumour length adds up to 1. A case has a dozen slides, so false
alarms soon stand in every case, and are then ignored."""


@dataclass(frozen=True)
class GradedSlide:
    sample: Sample
    group: int
    tumour_mm: float | None


def read_graded_slides(table: Path, mpp: float | None) -> list[GradedSlide]:
    """Opens each slide, so that a mistake shows before training and not after it."""
    slides, stated = [], stated_mpp(mpp)
    for row in read_table(table):
        own = sample_of(row)
        slides.append(GradedSlide(replace(own, mpp=own.mpp or stated), _group(row), _length(row)))
    if len({slide.group > 0 for slide in slides}) < 2:
        raise TableError(f"{table} needs both benign and cancer slides to fit a minimum focus.")
    for sample in (slide.sample for slide in slides):
        try:
            with reading(sample.file):
                open_slide(sample.file, sample.mpp).close()
        except SlideError as error:
            raise TableError(f"{sample.origin}: {error}") from error
    return slides


def fit_minimum_focus(
    slides: Sequence[GradedSlide], judges: Sequence[Classifier], progress: Progress
) -> MinimumFocus:
    """First what counts as tumour or as a spot, then what counts as a higher pattern in tumour.

    Each slide is mapped by its own judge: a classifier that did not learn from it.
    """

    def best(rules: list[MinimumFocus], among: Mask, cost: _Cost, stage: str) -> MinimumFocus:
        costs = []
        for done, row in enumerate(np.flatnonzero(among).tolist(), 1):
            calls = _calls(slides[row].sample, judges[row], rules)
            costs.append([cost(slides[row], *call) for call in calls])
            progress(stage, done, int(among.sum()))
        # Benign and cancer slides weigh the same, however many there are of each.
        weights = np.where(cancer, 1 / cancer.sum(), 1 / (~cancer).sum())[among]
        return rules[int((weights @ costs).round(9).argmin())]  # ties go to the most sensitive

    cancer, network = np.array([slide.group > 0 for slide in slides]), judges[0].network
    grid = product(OUTLINES, CONFIDENCES, AREAS_MM2, SPOT_AREAS_MM2)
    rules = [
        MinimumFocus(outline_confidence=outline, confidence=sure, area_mm2=area, spot_area_mm2=spot)
        for outline, sure, area, spot in grid
        if round(sure - outline, 2) >= LEAST_DOUBT
    ]
    rule = best(rules, np.ones_like(cancer), _finding_cost, "Fitting the minimum focus")
    # One cell must never be enough to upgrade, unless a cell is over the largest minimum allowed.
    cell_mm2 = (network.stride_px * network.scale / 1000) ** 2 * (not network.decoder)
    areas = [area for area in AREAS_MM2 if area > cell_mm2] or [max(AREAS_MM2)]
    rules = [
        rule.model_copy(update={"upgrade_confidence": confidence, "upgrade_area_mm2": area})
        for confidence, area in product(CONFIDENCES, areas)
    ]
    rule = best(rules, cancer, _grading_cost, "Fitting the minimum upgrade")
    fitted_on = f"{len(slides)} slides, {cancer.sum()} of them with cancer"
    return rule.model_copy(update={"fitted_on": fitted_on})


_Cost = Callable[[GradedSlide, Tumour | None, bool], float]


def _calls(
    sample: Sample, classifier: Classifier, rules: Sequence[MinimumFocus]
) -> Iterator[tuple[Tumour | None, bool]]:
    """Under each rule, the slide's tumour and whether it has suspicious spots."""
    try:
        with reading(sample.file), open_slide(sample.file, sample.mpp) as slide:
            patterns, tissue = map_patterns(slide, find_tissue(slide), classifier)
    except SlideError as error:
        raise TableError(f"{sample.origin}: {error}") from error
    pieces = map_pieces(tissue, patterns)

    @cache
    def called(rule: MinimumFocus) -> tuple[Tumour | None, list[float]]:
        foci = [piece.foci(rule) for piece in pieces]
        spots = [area_mm2(own.patch.mask, tissue.mpp) for found in foci for own in found.candidates]
        return pool_tumour(map(measure_piece, pieces, foci, strict=True)), spots

    for rule in rules:
        tumour, spots = called(rule.model_copy(update={"spot_area_mm2": 0}))
        yield tumour, any(area >= rule.spot_area_mm2 for area in spots)


def _finding_cost(slide: GradedSlide, tumour: Tumour | None, spots: bool) -> float:
    call = "cancer" if tumour else "suspicious" if spots else "benign"
    cost = COSTS.get(("cancer" if slide.group else "benign", call), 0)
    if tumour and slide.tumour_mm:
        cost += min(1, abs(tumour.summed_mm - slide.tumour_mm) / max(1, slide.tumour_mm))
    return cost


def _grading_cost(slide: GradedSlide, tumour: Tumour | None, spots: bool) -> float:
    return (tumour.grade_group - slide.group) ** 2 if tumour else 0


def _group(row: Row) -> int:
    group = graded(sample_of(row), row)[0].grade_group
    if group is None:
        raise row.error("it needs a gleason_score, or a grade_group from 0 to 5")
    return group


def _length(row: Row) -> float | None:
    by_pattern = sum(row.number(f"pattern{pattern}_mm") or 0 for pattern in PATTERNS)
    return row.number("tumour_mm") or by_pattern or None
