"""Gleason score and ISUP grade group of a needle biopsy (ISUP 2014 and 2019)."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass

from acinus.clinical.patterns import PATTERNS

MINOR_SHARE = 0.05
"""A pattern under this share of the tumour is ignored if it is lower than the primary."""
_LETTERED = {"7a": "3+4", "3+4=7a": "3+4", "7b": "4+3", "4+3=7b": "4+3"}


@dataclass(frozen=True)
class Score:
    primary: int
    secondary: int

    def __post_init__(self) -> None:
        if self.primary not in PATTERNS or self.secondary not in PATTERNS:
            raise ValueError(f"{self} is not a score of patterns 3 to 5")

    def __str__(self) -> str:
        return f"{self.primary}+{self.secondary}"

    @property
    def group(self) -> int:
        total = self.primary + self.secondary
        if total == 7:
            return 2 if self.primary == 3 else 3
        return {6: 1, 8: 4, 9: 5, 10: 5}[total]

    @property
    def in_full(self) -> str:
        return f"Gleason {self} = {self.primary + self.secondary}, grade group {self.group}"

    @property
    def severity(self) -> tuple[int, int, int]:
        """A sort key under which the worst score is the largest."""
        return self.group, self.primary + self.secondary, self.primary


SCORES = sorted((Score(a, b) for a in PATTERNS for b in PATTERNS), key=lambda s: s.severity)


@dataclass(frozen=True)
class Grade:
    score: Score
    tie: bool
    """Two patterns are equally prevalent; the higher was taken as the primary."""
    borderline: bool
    """A pattern above the secondary was ignored as minor, as in 5+3 with 3% of pattern 4."""


def grade_tumour(amounts: Mapping[int, float]) -> Grade | None:
    """The most prevalent pattern + the highest remaining one; None where there is no tumour.

    `amounts` are areas, lengths or percentages by pattern.
    """
    if any(p not in PATTERNS or not 0 <= amount < math.inf for p, amount in amounts.items()):
        raise ValueError(f"expected amounts of patterns 3 to 5, got {dict(amounts)}")
    total = sum(amounts.values())
    # Rounded so that 0.1 + 0.2 ties with 0.3, and one part in twenty is not under 5%.
    shares = {p: round(amount / total, 9) for p, amount in amounts.items() if amount > 0}
    if not shares:
        return None
    primary = max(shares, key=lambda p: (shares[p], p))
    ignored = {p for p in shares if p < primary and shares[p] < MINOR_SHARE}
    secondary = max(shares.keys() - ignored - {primary}, default=primary)
    return Grade(
        Score(primary, secondary),
        tie=list(shares.values()).count(shares[primary]) > 1,
        borderline=any(p > secondary for p in ignored),
    )


def group_of(score: Score | None) -> int:
    """Benign has no group; tables write 0."""
    return score.group if score else 0


def parse_score(text: str) -> Score | None:
    """Read `3+4`, `3 + 4 = 7` or the German `3+4=7a`; `benign`, `negative` and `0+0` give None."""
    squeezed = re.sub(r"\s+", "", text.casefold())
    if squeezed in ("benign", "benigne", "negative", "negativ", "0+0", "0+0=0"):
        return None
    squeezed = _LETTERED.get(squeezed, squeezed)
    match = re.fullmatch(r"([345])\+([345])(?:=(\d\d?))?", squeezed)
    if not match:
        raise ValueError(f"{text!r} does not name both patterns: write a score such as 3+4")
    score = Score(int(match[1]), int(match[2]))
    if match[3] and int(match[3]) != score.primary + score.secondary:
        raise ValueError(f"{text!r} does not add up")
    return score


def score_of_group(group: int | None) -> str | None:
    """Only where the group has one score: groups 4 and 5 have three each."""
    own = [str(score) for score in SCORES if score.group == group]
    return "benign" if group == 0 else own[0] if len(own) == 1 else None


def groups_in_words(lowest: int, highest: int) -> str:
    if lowest == highest:
        return f"group {lowest}" if lowest else "benign"
    return f"groups {lowest} to {highest}" if lowest else f"benign to group {highest}"
