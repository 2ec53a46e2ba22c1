"""From tissue pieces to cores, specimens and the two grades of a case."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from acinus.clinical.gleason import Score, grade_tumour, group_of
from acinus.clinical.patterns import PATTERNS


@dataclass(frozen=True)
class Section:
    """One tissue piece, and the core and level that a pathologist confirmed it to be.

    Fragments of a broken core share a core and a level. Serial sections share only the core.
    """

    length_mm: float
    pattern_mm: Mapping[int, float] = field(default_factory=dict)
    core: str | None = None
    level: int = 1

    @property
    def tumour_mm(self) -> float:
        return sum(self.pattern_mm.values())


@dataclass(frozen=True)
class Specimen:
    """One container: a systematic site, or all the cores of one MRI target."""

    sections: Sequence[Section]

    @property
    def cores(self) -> list[list[Section]] | None:
        """Each core's one counted level, the one with most tumour; None until all are confirmed."""
        levels: dict[str, dict[int, list[Section]]] = defaultdict(lambda: defaultdict(list))
        for section in self.sections:
            if section.core is None:
                return None
            levels[section.core][section.level].append(section)
        return [max(core.values(), key=_tumour_then_length) for core in levels.values()]

    @property
    def score(self) -> Score | None:
        """A higher pattern counts even if it shows only on a level that is not the counted one."""
        counted = [section for core in self.cores or [] for section in core]
        return worst_score([pooled_score(counted), pooled_score(self.sections)])


@dataclass(frozen=True)
class CaseTotals:
    positive_cores: int
    total_cores: int
    tumour_mm: float
    tissue_mm: float
    global_score: Score | None
    """All tumour pooled by length."""


@dataclass(frozen=True)
class CaseSummary:
    highest_score: Score | None
    """The worst specimen's."""
    totals: CaseTotals | None
    """None while any piece is unconfirmed: levels of one core would be counted twice."""

    @property
    def global_exceeds_highest(self) -> bool:
        pooled = self.totals.global_score if self.totals else None
        return group_of(pooled) > group_of(self.highest_score)


def summarise_case(specimens: Sequence[Specimen]) -> CaseSummary:
    highest = worst_score(specimen.score for specimen in specimens)
    if any(specimen.cores is None for specimen in specimens):
        return CaseSummary(highest, None)
    cores = [core for specimen in specimens for core in specimen.cores or []]
    counted = [section for core in cores for section in core]
    tumour_mm, tissue_mm = _tumour_then_length(counted)
    positive = sum(any(section.tumour_mm for section in core) for core in cores)
    totals = CaseTotals(positive, len(cores), tumour_mm, tissue_mm, pooled_score(counted))
    return CaseSummary(highest, totals)


def worst_score(scores: Iterable[Score | None]) -> Score | None:
    return max(filter(None, scores), key=lambda score: score.severity, default=None)


def _tumour_then_length(sections: Sequence[Section]) -> tuple[float, float]:
    return sum(s.tumour_mm for s in sections), sum(s.length_mm for s in sections)


def pooled_score(sections: Iterable[Section]) -> Score | None:
    amounts = [section.pattern_mm for section in sections]
    grade = grade_tumour({p: sum(mm.get(p, 0) for mm in amounts) for p in PATTERNS})
    return grade.score if grade else None
