"""What a pathologist can sign for one specimen."""

from enum import StrEnum
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, Field

from acinus.clinical.findings import Finding
from acinus.clinical.gleason import Score, parse_score
from acinus.records import Record
from acinus.workstation.fields import DECIMAL_COMMA, Id, Line, Name, Text


class Category(StrEnum):
    ADENOCARCINOMA = "adenocarcinoma"
    UNGRADED_CARCINOMA = "ungraded_carcinoma"
    INTRADUCTAL_CARCINOMA = "intraductal_carcinoma"
    INTRADUCTAL_PROLIFERATION = "atypical_intraductal_proliferation"
    ASAP = "asap"
    HIGH_GRADE_PIN = "high_grade_pin"
    BENIGN = "benign"
    INADEQUATE = "inadequate"


CATEGORY_NAMES = {
    Category.ADENOCARCINOMA: "Adenocarcinoma",
    Category.UNGRADED_CARCINOMA: "Carcinoma that cannot be graded",
    Category.INTRADUCTAL_CARCINOMA: "Isolated intraductal carcinoma (not graded)",
    Category.INTRADUCTAL_PROLIFERATION: "Atypical intraductal proliferation",
    Category.ASAP: "Atypical small acinar proliferation (ASAP)",
    Category.HIGH_GRADE_PIN: "High-grade PIN",
    Category.BENIGN: "Benign",
    Category.INADEQUATE: "Inadequate tissue",
}
"""The gravest first."""
INVASIVE = frozenset({Category.ADENOCARCINOMA, Category.UNGRADED_CARCINOMA})
CARCINOMAS = INVASIVE | {Category.INTRADUCTAL_CARCINOMA}
FINDING_NAMES = {
    "cribriform": "Cribriform morphology",
    "intraductal": "Intraductal carcinoma",
    "perineural": "Perineural invasion",
    "extraprostatic": "Extraprostatic extension",
    "seminal_vesicle": "Seminal-vesicle invasion",
    "lymphovascular": "Lymphovascular invasion",
}


def _score(text: object) -> object:
    return str(parse_score(text) or "") if isinstance(text, str) and text else text or ""


def _gravest_first(given: tuple[Category, ...]) -> tuple[Category, ...]:
    return tuple(category for category in CATEGORY_NAMES if category in given)


Percent = Annotated[float, Field(ge=0, le=100), DECIMAL_COMMA]
Millimetres = Annotated[float, Field(ge=0, le=200), DECIMAL_COMMA]
Count = Annotated[int, Field(ge=0, le=200)]


class Findings(Record):
    cribriform: Finding = Finding.NOT_ASSESSED
    intraductal: Finding = Finding.NOT_ASSESSED
    perineural: Finding = Finding.NOT_ASSESSED
    extraprostatic: Finding = Finding.NOT_ASSESSED
    seminal_vesicle: Finding = Finding.NOT_ASSESSED
    lymphovascular: Finding = Finding.NOT_ASSESSED


class CorePiece(Record):
    """Tissue that the reader has confirmed to be a core, or a fragment of one, at one level."""

    slide: Id
    piece: Id | None = None
    """Its number in the slide's analysis; None for tissue that the reader measured."""
    core: Name
    level: int = Field(default=1, ge=1, le=99)
    length_mm: Millimetres
    tumour_mm: Millimetres = 0
    """Foci summed."""
    end_to_end_mm: Millimetres | None = None


class Diagnosis(Record):
    """Its rules are in `rules.py` and are checked on entry, so that stored ones always open."""

    categories: Annotated[tuple[Category, ...], AfterValidator(_gravest_first)] = ()
    gleason_score: Annotated[str, BeforeValidator(_score)] = ""
    ungraded_reason: Line = ""
    histological_type: Line = ""
    percent_pattern4: Percent | None = None
    percent_pattern5: Percent | None = None
    findings: Findings = Findings()
    intraductal_in_grade: bool | None = None
    pieces: tuple[CorePiece, ...] = Field(default=(), max_length=500)
    """Empty while cores and levels are unconfirmed."""
    total_cores: Count | None = None
    """With `positive_cores`, for a specimen whose cores are counted and not measured."""
    positive_cores: Count | None = None
    immunostains: Text = ""
    text: Text = ""

    @property
    def score(self) -> Score | None:
        return parse_score(self.gleason_score) if self.gleason_score else None

    @property
    def group(self) -> int | None:
        """0 where no cancer is found or suspected; None for whatever has no place on the scale."""
        if score := self.score:
            return score.group
        return 0 if {Category.BENIGN, Category.HIGH_GRADE_PIN} >= set(self.categories) else None

    @property
    def percentages(self) -> dict[int, float] | None:
        """Of patterns 3, 4 and 5, where the score and what was entered settle them."""
        if (score := self.score) is None:
            return None
        given = {4: self.percent_pattern4, 5: self.percent_pattern5}
        known = {pattern: percent or 0.0 for pattern, percent in given.items()}
        blank = {p for p in (score.primary, score.secondary) if given.get(p, 0) is None}
        if blank and score.primary != score.secondary:
            return None
        rest = blank.pop() if blank else 3
        return {3: 0.0} | known | {rest: round(100 - sum(known.values()), 9)}

    @property
    def headline(self) -> str:
        names = [CATEGORY_NAMES[category] for category in self.categories]
        if score := self.score:
            names[0] += f", {score.in_full}"
        return "; ".join(names)
