"""What a phantom holds, and where: its exact truth."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Literal

import cv2
import numpy as np

from acinus.clinical.gleason import Score, grade_tumour
from acinus.units import Bytes, Floats

type Growth = Literal["benign", "gleason3", "gleason4", "cribriform", "gleason5"]

GROWTHS: tuple[Growth, ...] = ("benign", "gleason3", "gleason4", "cribriform", "gleason5")
PATTERN_OF: dict[Growth, int] = dict(zip(GROWTHS, (0, 3, 4, 4, 5), strict=True))
MARGIN_MM = 0.6
BREAK_MM = 0.35
_STEP_MM = 0.01


@dataclass(frozen=True)
class Stretch:
    """A length of core, across its whole width."""

    start_mm: float
    end_mm: float
    growth: Growth


@dataclass(frozen=True)
class Core:
    """Positions are millimetres along the core's centre line, and angles are degrees."""

    length_mm: float = 8.0
    width_mm: float = 0.75
    tumour: Sequence[Stretch] = ()
    slant: float = 0.0
    bend: float = 0.0
    """How far it turns from end to end."""
    wave: float = 0.0
    """How far it swings either way, in an S."""
    breaks_mm: Sequence[float] = ()
    """Where gaps of BREAK_MM start."""
    blur_mm: tuple[float, float] | None = None
    pen_mm: float | None = None
    fold_mm: float | None = None
    stain: float = 1.0
    """Under 1 is paler."""

    def __post_init__(self) -> None:
        edges = [0, *(mm for s in self.tumour for mm in (s.start_mm, s.end_mm)), self.length_mm]
        if edges != sorted(edges):
            raise ValueError("tumour must lie within the core, in order and without overlap")

    @property
    def fragments_mm(self) -> list[tuple[float, float]]:
        starts = [0.0, *(start + BREAK_MM for start in self.breaks_mm)]
        return list(zip(starts, [*self.breaks_mm, self.length_mm], strict=True))

    def stretches(self) -> Iterator[Stretch]:
        """All of its tissue, benign included, from end to end."""
        cuts = {mm for s in self.tumour for mm in (s.start_mm, s.end_mm)}
        for first, last in self.fragments_mm:
            for start, end in pairwise([first, *sorted(c for c in cuts if first < c < last), last]):
                inside = (s.growth for s in self.tumour if s.start_mm <= start < s.end_mm)
                yield Stretch(start, end, next(inside, "benign"))


class PlacedCore:
    """A core on the glass. Points are (x, y) in micrometres."""

    def __init__(self, core: Core, top_mm: float, seed: Sequence[int]) -> None:
        self.core = core
        self._along = np.linspace(0, core.length_mm, round(core.length_mm / _STEP_MM) + 1)
        share = self._along / core.length_mm
        self._heading = np.radians(
            core.slant + core.bend * (share - 0.5) + core.wave * np.sin(2 * np.pi * share)
        )
        steps = np.column_stack([np.cos(self._heading), np.sin(self._heading)]) * self._along[1]
        self._centre = steps.cumsum(axis=0)
        self._centre += (0, top_mm) - self._centre.min(axis=0) + MARGIN_MM + core.width_mm / 2
        self.far_corner_mm = self._centre.max(axis=0) + MARGIN_MM + core.width_mm / 2
        self._phases = np.random.default_rng(seed).uniform(0, 2 * np.pi, (2, 4))

    def heading(self, along: Floats) -> Floats:
        return np.interp(along, self._along, self._heading)

    def point(self, along: Floats, aside: Floats) -> Floats:
        centre = np.column_stack([np.interp(along, self._along, v) for v in self._centre.T])
        heading = self.heading(along)
        return 1000 * (centre + aside[:, None] * np.c_[-np.sin(heading), np.cos(heading)])

    def outline(self, start: float, end: float) -> Floats:
        along = np.linspace(start, end, 2 + int((end - start) / _STEP_MM))
        to_end = np.abs(along[:, None] - np.ravel(self.core.fragments_mm)).min(axis=1)
        rounded = 0.7 + 0.3 * np.sqrt(1 - (1 - np.minimum(to_end / 0.2, 1)) ** 2)
        ripples = np.sin(along[:, None, None] * (3.1, 8.3, 21, 53) + self._phases)
        half = self.core.width_mm / 2 * rounded[:, None] * (1 + ripples @ (0.05, 0.03, 0.02, 0.01))
        return np.vstack([self.point(along, half[:, 0]), self.point(along, -half[:, 1])[::-1]])


@dataclass(frozen=True)
class Phantom:
    cores: Sequence[Core] = (Core(),)
    seed: int = 0

    @cached_property
    def placed(self) -> list[PlacedCore]:
        placed: list[PlacedCore] = []
        for index, core in enumerate(self.cores):
            top = placed[-1].far_corner_mm[1] - MARGIN_MM if placed else 0.0
            placed.append(PlacedCore(core, top, [self.seed, index]))
        return placed

    def size_px(self, mpp: float) -> tuple[int, int]:
        corners = np.array([(2.0, 2.0), *(placed.far_corner_mm for placed in self.placed)])
        width, height = np.ceil(1000 * corners.max(axis=0) / mpp)
        return int(width), int(height)

    @property
    def piece_lengths_mm(self) -> list[float]:
        return [end - start for core in self.cores for start, end in core.fragments_mm]

    @property
    def pattern_mm(self) -> dict[int, float]:
        lengths = {0: 0.0, 3: 0.0, 4: 0.0, 5: 0.0}
        for stretch in (stretch for core in self.cores for stretch in core.stretches()):
            lengths[PATTERN_OF[stretch.growth]] += stretch.end_mm - stretch.start_mm
        del lengths[0]
        return lengths

    @property
    def tumour_mm(self) -> float:
        return sum(self.pattern_mm.values())

    @property
    def score(self) -> Score | None:
        grade = grade_tumour(self.pattern_mm)
        return grade.score if grade else None

    def truth(self, mpp: float) -> Bytes:
        """For each pixel, 0 for glass, else 1 + the position of its growth in GROWTHS."""
        truth = np.zeros(self.size_px(mpp)[::-1], np.uint8)
        for placed in self.placed:
            for stretch in placed.core.stretches():
                outline = placed.outline(stretch.start_mm, stretch.end_mm) / mpp - 0.5
                points = np.rint(outline * 16).astype(np.int32)
                cv2.fillPoly(truth, [points], 1 + GROWTHS.index(stretch.growth), shift=4)
        return truth
