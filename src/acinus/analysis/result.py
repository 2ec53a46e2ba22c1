"""`Analysis`: the one result that the command line, Python and every export use.

Points are (x, y) in pixels of the slide's finest level, from the corner of the scanned area.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, InstanceOf, computed_field, model_validator

from acinus.clinical.findings import Finding
from acinus.clinical.gleason import score_of_group
from acinus.errors import UsageError
from acinus.files import write_text
from acinus.models.folder import Model
from acinus.records import Record, read_versioned
from acinus.units import Mpp, Rgb

type Point = tuple[float, float]
type Polygon = tuple[tuple[Point, ...], ...]
"""Closed rings: the outside, then any holes."""


class Status(StrEnum):
    GRADED = "graded"
    SUSPICIOUS = "suspicious"
    INCOMPLETE = "incomplete"
    NO_TISSUE = "no_tissue"
    FAILED = "failed"


class SlideFacts(Record):
    format: str
    width: int
    height: int
    mpp: float
    file_mpp: float | None
    """What the file records, where that is believable. `mpp` differs if the user stated one."""
    origin: tuple[int, int]
    """The corner of the scanned area in OpenSlide's coordinates."""
    upsampling: float
    """How many times the slide was enlarged for the model."""


class ModelFacts(Record):
    name: str
    sha256: str
    synthetic: bool
    limits: tuple[str, ...]

    @property
    def label(self) -> str:
        return f"{self.name} ({self.sha256[:12]}{', synthetic' * self.synthetic})"

    @classmethod
    def of(cls, model: Model) -> Self:
        about = model.card.about
        return cls(
            name=about.name, sha256=model.sha256, synthetic=about.synthetic, limits=about.limits
        )


class Tumour(Record):
    """The scored tumour of a piece or of a slide."""

    gleason_score: str
    grade_group: int
    tie: bool
    borderline: bool
    pattern_mm2: Mapping[int, float]
    """Only of the patterns that the model knows."""
    summed_mm: float
    end_to_end_mm: float
    """Foci with the benign gaps between them; for a slide, added up over its pieces."""

    def percent(self, pattern: int) -> float | None:
        area = self.pattern_mm2.get(pattern)
        return None if area is None else round(100 * area / sum(self.pattern_mm2.values()), 1)


class Focus(Record):
    start_mm: float
    end_mm: float
    area_mm2: float


class Piece(Record):
    """Connected tissue. It may be a core, a fragment of one, or one level among several."""

    number: int
    length_mm: float
    width_mm: float
    area_mm2: float
    core_shaped: bool
    """False where it is branched, doubled or too wide for its length to mean a core's length."""
    axis: tuple[Point, ...]
    tumour: Tumour | None
    percent_involved: float
    foci: tuple[Focus, ...]


class Spot(Record):
    """Under the model's minimum focus, so not scored, but worth a look."""

    rank: int
    piece: int
    centre: Point
    pattern: int
    confidence: float
    area_mm2: float
    raises_group: bool
    """Its piece or the slide would be in a higher group if it were scored."""
    polygons: tuple[Polygon, ...]


class Region(Record):
    kind: Literal[
        "tissue",
        "gleason3",
        "gleason4",
        "gleason5",
        "cribriform",
        "pen",
        "fold",
        "blur",
        "unread",
        "mark",
        "black",
    ]
    piece: int | None
    area_mm2: float
    polygons: tuple[Polygon, ...]


class Reason(Record):
    """Why a person should look more closely."""

    code: str
    text: str


class Cells(Record):
    """The pattern map as the model gave it, before any rule. A U-Net's is coarsened."""

    size_px: float
    scored: tuple[tuple[int, int, float, float, float, float], ...]
    """Column, row, then the probabilities of benign and of patterns 3, 4 and 5."""


class Heat(Record):
    """One value for some cells of a grid from the slide's corner."""

    size_px: float
    cells: tuple[tuple[int, int, float], ...]
    """Column, row and value."""


class Grading(Record):
    """The slide-level grader's opinion, which owes nothing to the pattern map."""

    probabilities: tuple[float, ...]
    """Of benign, and of groups 1 to 5."""
    calibrated: bool
    likely: tuple[int, int] | None
    """The lowest and highest group of the conformal set."""
    coverage: float | None
    """How often such a set holds the true group, in `cohort` and not necessarily elsewhere."""
    cohort: str | None
    tiles: int
    gated: int


class Unfamiliar(Record):
    """How much is unlike the model's training tissue. Of tissue like it, about 5% is."""

    share: float
    pieces: tuple[int, ...]
    """Those that mostly are."""


@dataclass(frozen=True, eq=False)
class Picture:
    """The whole slide, small."""

    pixels: Rgb
    mpp: Mpp


class Analysis(Record):
    """A model's suggestion for one slide."""

    format_version: int = 3
    acinus_version: str
    path: str
    status: Status
    model: ModelFacts
    error: str | None = None
    slide: SlideFacts | None = None
    patterns_assessed: bool = True
    """Where False, the grade is the grader's, and tumour is neither outlined nor measured."""
    tumour: Tumour | None = None
    cancer_probability: float | None = None
    """The highest mean over any patch of tissue the size of the minimum focus, which is not
    calibrated. Without a pattern map, the grader's."""
    grader_group: int | None = None
    grader: Grading | None = None
    cribriform: Finding = Finding.NOT_ASSESSED
    cribriform_mm2: float | None = None
    cribriform_foci: int | None = None
    reasons: tuple[Reason, ...] = ()
    tissue_mm2: float | None = None
    excluded_mm2: Mapping[str, float] = {}
    """Tissue that was not scored, by cause."""
    sharpness: float | None = None
    """The median over the scored tissue. Sharp scans give 0.8 to 1.2."""
    unfamiliar: Unfamiliar | None = None
    """None where the model has no familiarity check, or nothing was scored."""
    pieces: tuple[Piece, ...] = Field(default=(), repr=False)
    spots: tuple[Spot, ...] = Field(default=(), repr=False)
    regions: tuple[Region, ...] = Field(default=(), repr=False)
    cells: Cells | None = Field(default=None, repr=False)
    attention: Heat | None = Field(default=None, repr=False)
    """The grader's. It sums to 1 on every slide, so it is no probability of cancer."""
    cribriform_map: Heat | None = Field(default=None, repr=False)
    """The probability that the pattern 4 in a tile is cribriform."""
    unfamiliar_map: Heat | None = Field(default=None, repr=False)
    """The unfamiliar cells, each with its distance from the training tissue: over 1."""
    picture: InstanceOf[Picture] | None = Field(default=None, repr=False, exclude=True)
    """Kept from the analysis so that an overlay needs no second read. It is not saved."""

    @model_validator(mode="before")
    @classmethod
    def _drop_derived(cls, fields: Any) -> Any:
        """The file spells out the properties below for other programs; here they are derived."""
        if not isinstance(fields, dict):
            return fields
        return {name: v for name, v in fields.items() if name not in cls.model_computed_fields}

    @computed_field  # type: ignore[prop-decorator]
    @property
    def gleason_score(self) -> str | None:
        if self.status != Status.GRADED:
            return None
        if not self.patterns_assessed:
            return score_of_group(self.grader_group)
        return self.tumour.gleason_score if self.tumour else "benign"

    @computed_field  # type: ignore[prop-decorator]
    @property
    def grade_group(self) -> int | None:
        if self.status != Status.GRADED:
            return None
        if not self.patterns_assessed:
            return self.grader_group
        return self.tumour.grade_group if self.tumour else 0

    @computed_field  # type: ignore[prop-decorator]
    @property
    def needs_review(self) -> bool:
        return self.status != Status.GRADED or bool(self.reasons)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def message(self) -> str:
        return self.error or " ".join(reason.text for reason in self.reasons)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def tissue_mm(self) -> float | None:
        return round(sum(piece.length_mm for piece in self.pieces), 3) if self.slide else None

    @computed_field  # type: ignore[prop-decorator]
    @property
    def tumour_mm(self) -> float | None:
        """None unless graded, so that a slide in doubt never reads as 0 mm."""
        if self.status != Status.GRADED or not self.patterns_assessed:
            return None
        return self.tumour.summed_mm if self.tumour else 0.0

    def save(self, path: str | Path) -> None:
        write_text(Path(path), self.model_dump_json() + "\n")

    @classmethod
    def load(cls, path: str | Path) -> Self:
        return read_versioned(Path(path), cls, UsageError)
