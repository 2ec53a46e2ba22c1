"""One suggestion for a specimen, from the analyses of its slides."""

from collections.abc import Sequence
from dataclasses import dataclass

from acinus.analysis.measure import pool_tumour
from acinus.analysis.result import Analysis, Status, Tumour
from acinus.clinical.gleason import score_of_group


@dataclass(frozen=True)
class Verdict:
    status: Status
    gleason_score: str | None = None
    grade_group: int | None = None
    tumour: Tumour | None = None
    """Of all the slides, where the grade rests on it."""


def specimen_verdict(analyses: Sequence[Analysis], *, whole: bool = True) -> Verdict:
    """`whole` says that no slide lacks its analysis. Benign needs every slide to be."""
    tumour = pool_tumour(piece for analysis in analyses for piece in analysis.pieces)
    by_grader = max((a.grade_group or 0 for a in analyses if not a.patterns_assessed), default=0)
    if by_grader > (tumour.grade_group if tumour else 0):
        return Verdict(Status.GRADED, score_of_group(by_grader), by_grader)
    if tumour:
        return Verdict(Status.GRADED, tumour.gleason_score, tumour.grade_group, tumour)
    statuses = {analysis.status for analysis in analyses}
    if not (whole and statuses) or statuses - {Status.GRADED, Status.SUSPICIOUS}:
        return Verdict(Status.INCOMPLETE)
    if Status.SUSPICIOUS in statuses:
        return Verdict(Status.SUSPICIOUS)
    return Verdict(Status.GRADED, "benign", 0)
