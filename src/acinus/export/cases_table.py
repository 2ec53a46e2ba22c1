"""A case's analyses as a row of `cases.csv`.

It gives no cores and no millimetres: only a pathologist can tell cores from levels.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from acinus.analysis.result import Analysis, Status, Tumour
from acinus.analysis.specimen import Verdict, specimen_verdict
from acinus.clinical.case import Section, pooled_score
from acinus.clinical.gleason import Score, parse_score
from acinus.wording import some

_UNASSESSED = {Status.FAILED, Status.INCOMPLETE, Status.NO_TISSUE}


def case_row(case: str, specimens: Mapping[str, Sequence[Analysis]]) -> dict[str, Any]:
    """`specimens` hold the analyses of their H&E slides."""
    verdicts = {name: specimen_verdict(own) for name, own in specimens.items()}
    positive = {name: verdict for name, verdict in verdicts.items() if verdict.grade_group}
    suspicious = [name for name, own in verdicts.items() if own.status == Status.SUSPICIOUS]
    lacking = [
        name
        for name, own in specimens.items()
        if not own or any(analysis.status in _UNASSESSED for analysis in own)
    ]
    status = Status.SUSPICIOUS if suspicious and not positive else Status.GRADED
    status = Status.INCOMPLETE if lacking else status

    worst = max(positive, key=lambda name: _severity(positive[name]), default=None)
    highest: tuple[str | None, int | None] = (None, None)
    pooled = highest
    if worst:
        highest = positive[worst].gleason_score, positive[worst].grade_group
        if len(positive) == 1:
            pooled = highest
        elif score := _global_score(specimens, positive):
            pooled = str(score), score.group
    elif status == Status.GRADED:
        highest = pooled = "benign", 0
    exceeds = (pooled[1] or 0) > (highest[1] or 0)

    flagged = [name for name, own in specimens.items() if any(a.needs_review for a in own)]
    notes = {
        "Not wholly assessed, so the grades may be too low" if worst else "Not assessed": lacking,
        "Suspicious": suspicious,
        "Other reasons for review": [n for n in flagged if n not in (*lacking, *suspicious)],
    }
    said = [f"{note}: {some(names, 20)}." for note, names in notes.items() if names]
    said += ["The global grade exceeds the highest."] * exceeds
    return {
        "case": case,
        "status": str(status),
        "highest_score": highest[0],
        "highest_group": highest[1],
        "highest_specimen": worst,
        "global_score": pooled[0],
        "global_group": pooled[1],
        "positive_specimens": len(positive),
        "specimens": len(specimens),
        "slides": sum(map(len, specimens.values())),
        "needs_review": bool(said),
        "message": " ".join(said),
    }


def _severity(verdict: Verdict) -> tuple[int, ...]:
    """A grader's groups 4 and 5 have no score."""
    score = parse_score(verdict.gleason_score) if verdict.gleason_score else None
    return score.severity if score else (verdict.grade_group or 0,)


def _global_score(
    specimens: Mapping[str, Sequence[Analysis]], positive: Mapping[str, Verdict]
) -> Score | None:
    """As the workstation pools signed lengths and percentages, with every piece as a core."""
    tumours = {name: verdict.tumour for name, verdict in positive.items() if verdict.tumour}
    if len(tumours) < len(positive):
        return None
    return pooled_score(s for name, own in tumours.items() for s in _sections(specimens[name], own))


def _sections(analyses: Sequence[Analysis], pooled: Tumour) -> Iterator[Section]:
    total = sum(pooled.pattern_mm2.values())
    for piece in (piece for analysis in analyses for piece in analysis.pieces):
        tumour_mm = piece.tumour.summed_mm if piece.tumour else 0
        shares = {p: tumour_mm * area / total for p, area in pooled.pattern_mm2.items()}
        yield Section(piece.length_mm, shares)
