"""An analysis as a row of `results.csv`."""

from typing import Any

from acinus.analysis.result import Analysis


def result_row(analysis: Analysis) -> dict[str, Any]:
    tumour, graded = analysis.tumour, analysis.tumour_mm is not None
    likely = analysis.grader.likely if analysis.grader else None
    tumours = [piece.tumour for piece in analysis.pieces if piece.tumour]
    longest = max((t.summed_mm for t in tumours), default=0.0)
    worst = max((t.grade_group for t in tumours), default=0)
    return {
        "path": analysis.path,
        "status": str(analysis.status),
        "gleason_score": analysis.gleason_score,
        "grade_group": analysis.grade_group,
        "cancer_probability": analysis.cancer_probability,
        "needs_review": analysis.needs_review,
        "pieces": len(analysis.pieces) if analysis.slide else None,
        "tissue_mm": analysis.tissue_mm,
        "tumour_mm": analysis.tumour_mm,
        "max_piece_tumour_mm": longest if graded else None,
        "highest_piece_group": worst if graded else None,
        "grader_group": analysis.grader_group,
        "percent_pattern4": tumour.percent(4) if tumour else None,
        "percent_pattern5": tumour.percent(5) if tumour else None,
        "cribriform": str(analysis.cribriform),
        "message": analysis.message,
        "folder": None,
        "grader_lowest": likely[0] if likely else None,
        "grader_highest": likely[1] if likely else None,
        "cribriform_foci": analysis.cribriform_foci,
        "cribriform_mm2": analysis.cribriform_mm2,
    }
